//! What the recorder knows of datatypes, and of the buffers that they describe.

use std::ops::Range;

use calls::element::{Class, ELEMENTS};
use calls::layout::{Entry, mix};

use crate::abi::{Abi, Handle};
use crate::library::{self, Extents};
use crate::map::Table;

/// Deeper types are not examined.
const DEEPEST: u32 = 32;

#[derive(Clone, Copy, Default)]
pub struct Datatype {
    pub handle: Handle,
    pub extents: Extents,
    /// A place in `ELEMENTS`, and the size of one, if all its elements are alike.
    pub element: u8,
    pub element_size: u32,
    /// The sum of its elements' hashes, where none of them is untyped.
    pub signature: Option<u64>,
    /// Its bytes lie in order, with no gaps.
    pub is_dense: bool,
    /// It was made without addresses, so all its data lies in one variable.
    pub is_in_one_variable: bool,
    /// All bytes of its elements travel, as those of a `long double` need not.
    pub has_no_padding: bool,
    pub is_committed: bool,
}

#[derive(Default)]
pub struct Datatypes(Table<Datatype>);

impl Datatypes {
    /// A null handle, which the library will object to, has no size.
    #[inline(always)]
    pub fn get(&mut self, abi: &Abi, handle: Handle) -> &mut Datatype {
        if self.0.get(handle).is_none() {
            self.learn(abi, handle);
        }
        self.0.get(handle).expect("it has been learnt")
    }

    #[cold]
    fn learn(&mut self, abi: &Abi, handle: Handle) {
        self.0
            .insert(handle, examine(abi, handle, 0).unwrap_or_default());
    }

    pub fn remove(&mut self, handle: Handle) {
        self.0.remove(handle);
    }
}

#[cold]
fn examine(abi: &Abi, handle: Handle, depth: u32) -> Option<Datatype> {
    if handle == 0 || handle == abi.datatype_null {
        return None;
    }
    let extents = library::extents(handle)?;
    let opaque = Datatype {
        handle,
        extents,
        ..Datatype::default()
    };
    let Some(envelope) = library::envelope(handle).filter(|_| depth < DEEPEST) else {
        return Some(opaque);
    };
    if envelope.combiner == abi.combiner_named {
        return Some(predefined(opaque));
    }
    if envelope.datatypes == 0 {
        return Some(opaque);
    }
    let (integers, _, handles) = library::contents(abi, handle, envelope)?;
    let examine_part = |&part: &Handle| {
        let examined = examine(abi, part, depth + 1).unwrap_or_default();
        if library::envelope(part).is_none_or(|envelope| envelope.datatypes > 0) {
            library::free_datatype(part);
        }
        examined
    };
    let parts: Vec<Datatype> = handles.iter().map(examine_part).collect();
    // Only a structure has several parts. Its integers are their number and then their counts.
    let count = |at: usize| match &parts[..] {
        [only] => extents.size.checked_div(only.extents.size).unwrap_or(0) as u64,
        _ => integers.get(at + 1).map_or(0, |&count| count as u64),
    };
    let used = || {
        (0..parts.len())
            .map(|at| (count(at), &parts[at]))
            .filter(|&(count, part)| count > 0 && part.extents.size > 0)
    };
    let first = used().next().map_or(opaque, |(_, part)| *part);
    let is_uniform = used().all(|(_, part)| part.element == first.element);
    let is_repetition = (1..=2).contains(&(envelope.combiner - abi.combiner_named));
    Some(Datatype {
        element: if is_uniform { first.element } else { 0 },
        element_size: if is_uniform { first.element_size } else { 0 },
        signature: used().try_fold(0u64, |sum, (count, part)| {
            Some(sum.wrapping_add(part.signature?.wrapping_mul(count)))
        }),
        is_dense: is_repetition && first.is_dense,
        is_in_one_variable: envelope.addresses == 0 && first.is_in_one_variable,
        has_no_padding: used().all(|(_, part)| part.has_no_padding),
        ..opaque
    })
}

fn predefined(opaque: Datatype) -> Datatype {
    let name = library::datatype_name(opaque.handle).unwrap_or_default();
    let element = ELEMENTS
        .iter()
        .position(|element| element.name == name)
        .unwrap_or(0);
    let size = opaque.extents.size as u64;
    let signature = match ELEMENTS[element].class {
        Class::Untyped => None,
        Class::Complex => Some(mix(Class::Real as u64, size / 2).wrapping_mul(2)),
        class => Some(mix(class as u64, size)),
    };
    Datatype {
        element: element as u8,
        element_size: size as u32,
        signature,
        is_dense: opaque.extents.size == opaque.extents.extent,
        is_in_one_variable: true,
        has_no_padding: !["LONG_DOUBLE", "REAL16", "COMPLEX32"]
            .iter()
            .any(|wide| name.contains(wide)),
        is_committed: true,
        ..opaque
    }
}

/// The first `bytes` of the data that `datatype` lays out from `address`.
#[derive(Clone, Copy, Default)]
pub struct Buffer {
    pub address: usize,
    pub bytes: u64,
    pub datatype: Datatype,
}

impl Buffer {
    #[inline(always)]
    pub fn new(address: usize, count: i64, datatype: &Datatype) -> Self {
        let bytes = (count.max(0) as u64).saturating_mul(datatype.extents.size as u64);
        Self {
            address,
            bytes,
            datatype: *datatype,
        }
    }

    /// How many of the datatype it reaches into.
    pub fn count(&self) -> u64 {
        self.bytes
            .div_ceil(self.datatype.extents.size.max(1) as u64)
    }

    /// From its lowest byte to its highest; `None` if it is empty.
    pub fn span(&self) -> Option<Range<usize>> {
        let Extents {
            extent,
            true_start,
            true_extent,
            ..
        } = self.datatype.extents;
        let reach = i64::try_from(self.count().checked_sub(1)?)
            .ok()?
            .checked_mul(extent)?;
        let start = self
            .address
            .checked_add_signed(true_start.checked_add(reach.min(0))? as isize)?;
        let length = match self.datatype.is_dense {
            true => self.bytes,
            false => reach.unsigned_abs().checked_add(true_extent as u64)?,
        };
        Some(start..start.checked_add(length as usize)?)
    }

    /// Whether the call touches every byte of the span.
    pub fn fills_span(&self) -> bool {
        self.span()
            .is_some_and(|span| span.len() as u64 == self.bytes)
    }

    /// `None` also where it ends within a type of mixed elements.
    pub fn signature(&self) -> Option<u64> {
        let Datatype {
            signature,
            extents,
            element,
            element_size,
            ..
        } = self.datatype;
        if self.bytes == 0 {
            return Some(0);
        }
        let (signature, size) = (signature?, extents.size as u64);
        if self.bytes.is_multiple_of(size) {
            return Some(signature.wrapping_mul(self.bytes / size));
        }
        let class = ELEMENTS[usize::from(element)].class;
        let size = u64::from(element_size) / if class == Class::Complex { 2 } else { 1 };
        let class = if class == Class::Complex {
            Class::Real
        } else {
            class
        };
        (element != 0).then(|| mix(class as u64, size).wrapping_mul(self.bytes / size))
    }

    #[inline(always)]
    pub fn describe(&self, entry: &mut Entry) {
        entry.bytes = self.bytes;
        (entry.element, entry.element_size) = (self.datatype.element, self.datatype.element_size);
    }
}
