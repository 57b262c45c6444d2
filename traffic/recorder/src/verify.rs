//! The checks of buffers under `--verify`: their bounds, their overlaps and their hashes.

use std::ops::Range;

use bytemuck::Zeroable;
use calls::layout::{Access, Misuse, MisuseKind, Record, VariableUse};

use crate::abi::Abi;
use crate::datatypes::Buffer;
use crate::map::Map;
use crate::operations::SlotId;
use crate::sites::Sites;
use crate::{library, loader, memory, stack};

/// Scattered data is packed to be hashed, up to this many bytes.
const MOST_PACKED: u64 = 1 << 26;
const MOST_CHECKED_BUFFERS: usize = 1 << 14;

/// Notes a misuse, once for each place.
#[cold]
pub fn note(
    record: &mut Record,
    kind: MisuseKind,
    [site, other_site]: [u16; 2],
    [given, allowed]: [i64; 2],
) {
    let kind = kind as u8;
    let is_same = |known: &Misuse| (known.kind, known.site) == (kind, site);
    if !record.misuses.as_slice().iter().any(is_same) {
        record.misuses.push(Misuse {
            given,
            allowed,
            site,
            other_site,
            kind,
            ..Misuse::zeroed()
        });
    }
}

/// A buffer that an operation under way may read or write.
struct Hold {
    slot: SlotId,
    site: u16,
    span: Range<usize>,
    fills_span: bool,
    access: Access,
}

/// What verifying keeps of an operation.
#[derive(Clone, Copy, Default)]
pub struct Tracked {
    pub buffer: Buffer,
    pub log_place: Option<usize>,
}

#[derive(Default)]
pub struct Verifier {
    pub tracked: Map<SlotId, Tracked>,
    holds: Vec<Hold>,
    /// The most bytes for which a buffer outside the heap has been located, by site, access and address.
    located: Map<(usize, usize), usize>,
    packed: Vec<u8>,
}

impl Verifier {
    /// The hash of the data in the order in which it travels. `None` where it cannot be had safely.
    pub fn hash(&mut self, abi: &Abi, buffer: &Buffer) -> Option<u64> {
        let datatype = &buffer.datatype;
        if buffer.bytes == 0 {
            return Some(0);
        }
        let span = buffer
            .span()
            .filter(|_| datatype.has_no_padding && buffer.address != 0)?;
        if datatype.is_dense {
            return memory::hash(&span);
        }
        let size = buffer.count().checked_mul(datatype.extents.size as u64)?;
        if !datatype.is_committed || size > MOST_PACKED || !memory::is_readable(&span) {
            return None;
        }
        self.packed.resize(self.packed.len().max(size as usize), 0);
        library::pack(
            abi,
            buffer.address,
            buffer.count(),
            datatype.handle,
            &mut self.packed[..size as usize],
        )?;
        Some(xxhash_rust::xxh3::xxh3_64(
            &self.packed[..buffer.bytes as usize],
        ))
    }

    /// Judges a buffer in the heap now. Any other is noted for the guard, which has the debugging information.
    pub fn check_bounds(
        &mut self,
        record: &mut Record,
        sites: &mut Sites,
        site: u16,
        buffer: &Buffer,
        access: Access,
    ) {
        let (datatype, Some(span)) = (&buffer.datatype, buffer.span()) else {
            return;
        };
        if access != Access::Read && datatype.extents.size > datatype.extents.true_extent {
            note(record, MisuseKind::SelfOverlap, [site; 2], [0; 2]);
        }
        let ends_with_whole_item = buffer.bytes.is_multiple_of(datatype.extents.size as u64);
        if !(buffer.fills_span() || (datatype.is_in_one_variable && ends_with_whole_item)) {
            return;
        }
        if let Some(block) = memory::heap_block(span.start) {
            if span.end > block.end {
                let sizes = [span.len(), block.end - span.start].map(|size| size as i64);
                note(record, access.overrun(), [site; 2], sizes);
            }
            return;
        }
        if self.located.len() >= MOST_CHECKED_BUFFERS {
            self.located.clear();
        }
        let most = self
            .located
            .entry((usize::from(site) << 8 | access as usize, span.start))
            .or_default();
        if span.len() > *most {
            *most = span.len();
            note_variable(record, sites, site, span, access);
        }
    }

    /// Notes certain overlaps with the operations under way. Gives those that may overlap, whose
    /// hashes therefore prove nothing.
    pub fn check_overlaps(
        &self,
        record: &mut Record,
        site: u16,
        buffer: &Buffer,
        access: Access,
    ) -> Vec<SlotId> {
        let Some(span) = buffer.span() else {
            return Vec::new();
        };
        let conflicts = |hold: &&Hold| {
            hold.span.start < span.end
                && span.start < hold.span.end
                && (access, hold.access) != (Access::Read, Access::Read)
        };
        let report = |hold: &Hold| {
            if hold.fills_span && buffer.fills_span() {
                note(record, MisuseKind::Overlap, [site, hold.site], [0; 2]);
            }
            hold.slot
        };
        self.holds.iter().filter(conflicts).map(report).collect()
    }

    pub fn hold(&mut self, slot: SlotId, site: u16, buffer: &Buffer, access: Access) {
        let fills_span = buffer.fills_span();
        self.holds.extend(buffer.span().map(|span| Hold {
            slot,
            site,
            span,
            fills_span,
            access,
        }));
    }

    #[cold]
    pub fn forget(&mut self, slot: SlotId) {
        self.release(slot);
        self.tracked.remove(&slot);
    }

    #[cold]
    pub fn release(&mut self, slot: SlotId) {
        self.holds.retain(|hold| hold.slot != slot);
    }
}

fn note_variable(
    record: &mut Record,
    sites: &mut Sites,
    site: u16,
    span: Range<usize>,
    access: Access,
) -> Option<()> {
    let (module, address, offset) = match loader::module_of(span.start) {
        Some(module) => (module, span.start, 0),
        None => {
            let (frame, outer) = stack::frame_around(span.start)?;
            let offset = span.start as i64 - outer.stack_pointer as i64;
            (
                loader::module_of(frame.return_address)?,
                frame.return_address - 1,
                offset,
            )
        }
    };
    let (module, address) = sites.locate(record, &module, address)?;
    let is_same = |known: &VariableUse| {
        (known.module, known.address, known.offset, known.site) == (module, address, offset, site)
    };
    let known = record.variables.as_slice().iter().position(is_same);
    let new = VariableUse {
        address,
        offset,
        module,
        site,
        ..VariableUse::zeroed()
    };
    let place = known.or_else(|| record.variables.push(new))?;
    let most = &mut record.variables[place].bytes[access as usize];
    *most = (span.len() as u64).max(*most);
    Some(())
}
