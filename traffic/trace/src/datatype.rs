//! Datatypes, and the bytes that they cover. The bytes are worked out here and not by the library,
//! so that a library which gets them wrong is caught.

use std::ops::Range;

use calls::call::Role;
use calls::table::CallId;
use itertools::Itertools;

use crate::event::Event;

/// Limits on one datatype: its separate pieces, and their distance from the buffer's start.
const MOST_PIECES: usize = 1 << 22;
const FARTHEST: i64 = 1 << 36;

/// The `order` of a subarray; the other value is for Fortran.
pub const ORDER_C: i64 = 0;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Such as "MPI_DOUBLE".
    Predefined(String),
    /// A constructor, whose datatypes stand earlier in the trace.
    Derived(Event),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Datatype {
    pub origin: Origin,
    pub size: i64,
    pub extent: i64,
    /// In the order in which they travel.
    pieces: Vec<Range<i64>>,
}

impl Datatype {
    pub fn byte() -> Self {
        Self::new(Origin::Predefined("MPI_BYTE".into()), 1, 1, &[]).expect("a byte is valid")
    }

    /// `None` if it cannot be replayed: it is too large, covers a byte twice, or is of an unknown kind.
    pub fn new(origin: Origin, size: i64, extent: i64, earlier: &[Self]) -> Option<Self> {
        let pieces = match &origin {
            Origin::Predefined(name) => predefined_pieces(name, size)?,
            Origin::Derived(constructor) => derived_pieces(constructor, earlier)?,
        };
        let is_near = |offset: i64| (-FARTHEST..FARTHEST).contains(&offset);
        let sorted = pieces.iter().sorted_by_key(|piece| piece.start);
        let is_valid = is_near(extent)
            && pieces
                .iter()
                .all(|piece| is_near(piece.start) && is_near(piece.end))
            && pieces.iter().map(length).sum::<i64>() == size
            && sorted
                .tuple_windows()
                .all(|(first, next)| first.end <= next.start);
        is_valid.then_some(Self {
            origin,
            size,
            extent,
            pieces,
        })
    }

    pub fn name(&self) -> Option<&str> {
        match &self.origin {
            Origin::Predefined(name) => Some(name),
            Origin::Derived(_) => None,
        }
    }

    /// Whether a row of these has no gaps and lies in order.
    pub fn is_dense(&self) -> bool {
        self.pieces.len() == 1 && self.pieces[0] == (0..self.extent)
    }

    /// Where `bytes` of data lie in a row of these, after the first `skipped` bytes of data.
    pub fn ranges(&self, skipped: i64, bytes: i64) -> Vec<Range<i64>> {
        let mut ranges = Vec::new();
        if self.is_dense() || self.size == 0 {
            append(&mut ranges, skipped..skipped + bytes * self.size.signum());
            return ranges;
        }
        let mut position = skipped - skipped % self.size;
        for element in skipped / self.size.. {
            for piece in &self.pieces {
                if position >= skipped + bytes {
                    return ranges;
                }
                let from = (skipped - position).max(0);
                let to = (skipped + bytes - position).min(length(piece));
                let start = element * self.extent + piece.start;
                append(&mut ranges, start + from..start + to);
                position += length(piece);
            }
        }
        ranges
    }

    /// From the lowest byte to the highest of a row of `count` of these.
    pub fn span(&self, count: i64) -> Range<i64> {
        let ends = self
            .pieces
            .iter()
            .flat_map(|piece| [piece.start, piece.end]);
        let Some((low, high)) = ends.minmax().into_option().filter(|_| count > 0) else {
            return 0..0;
        };
        let last = (count - 1).saturating_mul(self.extent);
        low.saturating_add(last.min(0))..high.saturating_add(last.max(0))
    }
}

pub fn length(range: &Range<i64>) -> i64 {
    range.end - range.start
}

/// Joins `range` to the last one if it follows on directly.
pub fn append(ranges: &mut Vec<Range<i64>>, range: Range<i64>) {
    match ranges.last_mut() {
        _ if range.is_empty() => {}
        Some(last) if last.end == range.start => last.end = range.end,
        _ => ranges.push(range),
    }
}

fn predefined_pieces(name: &str, size: i64) -> Option<Vec<Range<i64>>> {
    // The name will stand in C code.
    let is_plain =
        |letter: char| letter.is_ascii_uppercase() || letter.is_ascii_digit() || letter == '_';
    let is_known =
        name.starts_with("MPI_") && name.chars().all(is_plain) && (1..=64).contains(&size);
    is_known.then(|| match name {
        "MPI_SHORT_INT" => vec![0..2, 4..8],
        _ => std::iter::once(0..size).collect(),
    })
}

fn derived_pieces(constructor: &Event, earlier: &[Datatype]) -> Option<Vec<Range<i64>>> {
    let arguments = constructor.arguments();
    let types = [Role::Type, Role::Types]
        .map(|role| constructor.list(role))
        .concat();
    let types: Vec<_> = types
        .iter()
        .map(|&at| earlier.get(at as usize))
        .collect::<Option<_>>()?;
    let item = |argument: usize, at: usize| arguments.get(argument)?.get(at).copied();
    let (count, old) = (item(0, 0)?, *types.first()?);
    let mut pieces = Vec::new();
    // Adds `count` elements of a datatype at an offset in bytes.
    let mut add = |datatype: &Datatype, count: i64, offset: i64| {
        let more = if datatype.is_dense() {
            1
        } else {
            count.checked_mul(datatype.pieces.len() as i64)?
        };
        let fits = count >= 0
            && more as usize + pieces.len() <= MOST_PIECES
            && offset.unsigned_abs() < 1 << 60;
        let bytes = count
            .checked_mul(datatype.size)
            .filter(|&bytes| fits && bytes < FARTHEST)?;
        for range in datatype.ranges(0, bytes) {
            append(&mut pieces, offset + range.start..offset + range.end);
        }
        Some(())
    };
    let is = |id| constructor.is(id);
    if is(CallId::Type_dup) || is(CallId::Type_create_resized) {
        add(old, 1, 0)?;
    } else if is(CallId::Type_contiguous) {
        add(old, count, 0)?;
    } else if is(CallId::Type_create_subarray) {
        let (rows, width) = subarray_rows(arguments)?;
        rows.into_iter()
            .try_for_each(|first| add(old, width, first.checked_mul(old.extent)?))?;
    } else if constructor.call.has(Role::NewType)
        && arguments.len() == 5
        && count as usize <= MOST_PIECES
    {
        // All others take a count, block lengths, and a stride or offsets. Those in bytes are `MPI_Aint`.
        let [_, lengths, places, ..] = *constructor.call.arguments else {
            return None;
        };
        let unit = if matches!(places, Role::Int | Role::Ints) {
            old.extent
        } else {
            1
        };
        for block in 0..count as usize {
            let place = match places {
                Role::Int | Role::Aint => item(2, 0)?.checked_mul(block as i64)?,
                _ => item(2, block)?,
            };
            let datatype = types.get(if constructor.call.has(Role::Types) {
                block
            } else {
                0
            })?;
            add(
                datatype,
                item(1, if lengths == Role::Ints { block } else { 0 })?,
                place.checked_mul(unit)?,
            )?;
        }
    } else {
        return None;
    }
    Some(pieces)
}

/// The first element of each row of a subarray, and the length of a row.
fn subarray_rows(arguments: &[Vec<i64>]) -> Option<(Vec<i64>, i64)> {
    let [_, sizes, parts, starts, order, ..] = arguments else {
        return None;
    };
    let mut axes = itertools::izip!(sizes, parts, starts).collect_vec();
    if *order != [ORDER_C] {
        axes.reverse();
    }
    let (mut rows, last) = (vec![0i64], axes.len().checked_sub(1)?);
    for (axis, &(&size, &part, &start)) in axes.iter().enumerate() {
        let steps = if axis == last { 1 } else { part };
        rows.len()
            .checked_mul(steps as usize)
            .filter(|&rows| rows <= MOST_PIECES)?;
        let places = rows.iter().cartesian_product(0..steps);
        let place =
            |(row, step): (&i64, i64)| row.checked_mul(size)?.checked_add(start)?.checked_add(step);
        rows = places.map(place).collect::<Option<_>>()?;
    }
    Some((rows, *axes[last].1))
}
