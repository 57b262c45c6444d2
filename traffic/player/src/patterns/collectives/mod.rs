//! The collectives, as a table. A row says who sends what to whom; its forms follow from that.

mod calls;

use protocol::traffic::Form;

use crate::payload::Payload;
use crate::plan::{Blocks, Call, Pattern, Plan, Route, Shape, Traits};
use calls::Arguments;
pub use calls::Barrier;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Who {
    Root,
    All,
}

/// What a sender has for the receivers.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Data {
    /// One block for them all.
    Same,
    /// A block for each.
    Own,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Equal,
    /// Takes counts and displacements.
    Varying,
    Summed,
}

pub struct Collective {
    /// Blocking and non-blocking.
    names: [&'static str; 2],
    from: Who,
    to: Who,
    data: Data,
    kind: Kind,
    make: fn(&Arguments),
}

macro_rules! table {
    ($($row:ident: $from:ident -> $to:ident, $data:ident, $kind:ident, $name:literal, $make:ident;)*) => {
        impl Collective {$(
            pub const $row: Self = Self {
                names: [concat!("MPI_", $name), concat!("MPI_I", stringify!($make))],
                from: Who::$from,
                to: Who::$to,
                data: Data::$data,
                kind: Kind::$kind,
                make: calls::$make,
            };
        )*}
    };
}

table! {
    BCAST:          Root -> All,  Same, Equal,   "Bcast",          bcast;
    GATHER:         All  -> Root, Same, Equal,   "Gather",         gather;
    GATHERV:        All  -> Root, Same, Varying, "Gatherv",        gatherv;
    SCATTER:        Root -> All,  Own,  Equal,   "Scatter",        scatter;
    SCATTERV:       Root -> All,  Own,  Varying, "Scatterv",       scatterv;
    ALLGATHER:      All  -> All,  Same, Equal,   "Allgather",      allgather;
    ALLGATHERV:     All  -> All,  Same, Varying, "Allgatherv",     allgatherv;
    ALLTOALL:       All  -> All,  Own,  Equal,   "Alltoall",       alltoall;
    ALLTOALLV:      All  -> All,  Own,  Varying, "Alltoallv",      alltoallv;
    REDUCE:         All  -> Root, Same, Summed,  "Reduce",         reduce;
    ALLREDUCE:      All  -> All,  Same, Summed,  "Allreduce",      allreduce;
    REDUCE_SCATTER: All  -> All,  Own,  Summed,  "Reduce_scatter", reduce_scatter;
}

impl Who {
    fn ranks(self, shape: &Shape) -> std::ops::Range<u32> {
        match self {
            Self::Root => shape.root..shape.root + 1,
            Self::All => 0..shape.ranks,
        }
    }
}

impl Collective {
    /// Bcast has one buffer, so nothing to put in place and nothing that is ignored.
    fn is_bcast(&self) -> bool {
        self.from == Who::Root && self.data == Data::Same
    }

    /// Lays out the blocks of some routes. Uneven blocks are shorter or empty, with gaps between
    /// them, and in falling order. A length stays the same when the ends swap, as in place needs.
    fn blocks(&self, shape: &Shape, routes: Vec<Route>) -> Blocks {
        let mut blocks = Blocks::default();
        let uneven = self.kind == Kind::Varying && shape.style.uneven;
        // With empty blocks, Open MPI 4.1's MPI_Ialltoallv in place receives over what it is sending.
        let has_empty = shape.style.strict || !(shape.style.in_place && shape.style.nonblocking);
        let last = routes.len().saturating_sub(1);
        for (index, route) in routes.into_iter().enumerate() {
            if uneven {
                let ends = route.source
                    + if self.data == Data::Own {
                        route.destination
                    } else {
                        0
                    };
                let quarters = [3, 4, usize::from(!has_empty), 1, 2][ends as usize % 5];
                let start = (last - index) * (shape.bytes + 1);
                blocks.place(route, start..start + (shape.bytes * quarters).div_ceil(4));
            } else {
                blocks.push(route, shape.bytes);
            }
        }
        blocks
    }
}

impl Pattern for Collective {
    fn traits(&self) -> Traits {
        let rooted = self.from != self.to;
        let two_buffers = !self.is_bcast();
        let forms = [
            (Form::Uneven, self.kind == Kind::Varying),
            (Form::InPlace, two_buffers),
            (Form::Nonblocking, true),
            (Form::InPlaceNonblocking, two_buffers),
            (Form::MovingRoot, rooted),
            (Form::MixedTypes, self.kind == Kind::Equal),
            (Form::Unaligned, true),
            (Form::NullIgnored, rooted && two_buffers),
            (Form::Burst, true),
            (Form::Huge, self.kind == Kind::Equal && two_buffers),
        ];
        let forms: Vec<_> = (forms.iter())
            .filter_map(|&(form, legal)| legal.then_some(form))
            .collect();
        Traits {
            unit: if self.kind == Kind::Summed {
                size_of::<f32>()
            } else {
                1
            },
            int_offsets: self.kind != Kind::Equal,
            // In an allreduce no rank can run ahead, and the buffers do not grow with the ranks.
            streams: !rooted && self.kind == Kind::Summed && self.data == Data::Same,
            ..Traits::new(self.names[0], &forms)
        }
    }

    fn plan(&self, shape: &Shape) -> Plan {
        let (rank, sums) = (shape.rank, self.kind == Kind::Summed);
        let (sources, destinations) = (self.from.ranks(shape), self.to.ranks(shape));
        let sends = sources.contains(&rank);
        let receives = destinations.contains(&rank) && !(sends && self.is_bcast());
        let in_place = shape.style.in_place && sends && receives;
        let shared = self.data == Data::Same && self.to == Who::All;
        let route = |source, to| Route::new(source, if shared { Payload::ALL } else { to });

        let blocks_out = if self.data == Data::Own {
            destinations.len()
        } else {
            1
        };
        let out = destinations.take(blocks_out * usize::from(sends));
        let blocks_in = if sums { 1 } else { sources.len() };
        let back = sources.take(blocks_in * usize::from(receives));
        let mut plan = Plan {
            sends: self.blocks(shape, out.map(|to| route(rank, to)).collect()),
            receives: self.blocks(shape, back.map(|source| route(source, rank)).collect()),
            sums,
            ..Plan::default()
        };
        if shape.style.mixed_types {
            // Open MPI 4.1 cuts a broadcast up by elements, and waits for an empty one in a gather.
            let is_fragile = self.is_bcast() || shape.bytes == 0;
            plan.element = Some(if is_fragile && !shape.style.strict {
                1
            } else {
                shape.bytes
            });
        }
        if in_place && self.from == Who::Root {
            // The root of a scatter leaves its own block where it is.
            plan.receives = Blocks::default();
        } else if in_place {
            plan.in_place = true;
            if self.data == Data::Same && !sums {
                plan.sends.list[0].range = plan.receives.list[rank as usize].range.clone();
            }
        }
        plan
    }

    fn call(&self, call: Call) -> Result<(), String> {
        let name = self.names[usize::from(call.shape.style.nonblocking)];
        let _call = telemetry::status::call(name, None);
        (self.make)(&Arguments::new(call));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::forms::Style;

    /// A plan that left a block out would leave it unchecked.
    #[test]
    fn every_rank_expects_each_block_that_is_meant_for_it() {
        let rows = [
            (Collective::GATHERV, 1),
            (Collective::SCATTERV, 1),
            (Collective::ALLGATHERV, 2),
            (Collective::ALLTOALLV, 2),
        ];
        for ((row, power), ranks) in itertools::iproduct!(rows.iter(), 1..12) {
            let style = Style::of(Form::Uneven, true);
            let shape = |rank| Shape {
                rank,
                ranks,
                root: ranks / 2,
                bytes: 37,
                style,
            };
            let plans: Vec<_> = (0..ranks).map(|rank| row.plan(&shape(rank))).collect();
            let sends = plans.iter().flat_map(|plan| &plan.sends.list);
            let sent: BTreeMap<_, _> = sends
                .map(|block| (block.route, block.range.len()))
                .collect();
            let received: Vec<_> = plans.iter().flat_map(|plan| &plan.receives.list).collect();
            assert_eq!(received.len() as u32, ranks.pow(*power));
            assert!(
                received
                    .iter()
                    .all(|block| sent[&block.route] == block.range.len())
            );
        }
    }
}
