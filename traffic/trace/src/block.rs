//! Where one member's data lies in a call's buffer.

use std::ops::Range;

use crate::datatype::Datatype;
use crate::event::{Event, Side};

pub struct Layout<'a> {
    pub datatype: &'a Datatype,
    pub count: i64,
    /// In bytes, from where the argument points.
    pub start: i64,
}

impl<'a> Layout<'a> {
    /// `types` are the trace's.
    pub fn of(types: &'a [Datatype], event: &Event, side: &Side, member: usize) -> Self {
        let (offset, count) = event.block(side, member);
        // `MPI_Alltoallw` has a datatype for each member, and so counts its offsets in bytes.
        if event.call.has(side.datatypes) {
            let datatype = &types[event
                .list(side.datatypes)
                .get(member)
                .map_or(0, |&at| at as usize)];
            return Self {
                datatype,
                count,
                start: offset,
            };
        }
        let datatype = &types[event.index(side.datatype)];
        Self {
            datatype,
            count,
            start: offset.saturating_mul(datatype.extent),
        }
    }

    pub fn bytes(&self) -> i64 {
        self.count.saturating_mul(self.datatype.size)
    }

    /// From its lowest byte to its highest.
    pub fn span(&self) -> Range<i64> {
        match self.datatype.span(self.count) {
            span if span.is_empty() => 0..0,
            span => span.start.saturating_add(self.start)..span.end.saturating_add(self.start),
        }
    }

    /// Where `bytes` of its data lie, after the first `skipped`.
    pub fn ranges(&self, skipped: i64, bytes: i64) -> impl Iterator<Item = Range<i64>> + use<> {
        let (start, ranges) = (self.start, self.datatype.ranges(skipped, bytes));
        ranges
            .into_iter()
            .map(move |range| start + range.start..start + range.end)
    }
}
