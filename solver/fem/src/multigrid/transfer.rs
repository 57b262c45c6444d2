//! Between two levels: interpolation up, and its transpose down.

use std::rc::Rc;

use comm::{Halo, Link};
use kernels::simd::Real;
use mesh::handover::{Handover, Parcel};
use mesh::{Shape, Share};

use crate::buffer::{Buffer, take};
use crate::cells::{CellLoop, Combine, Table, interpolation};
use crate::layout::{Layout, Network};
use crate::team::{self, entrywise};

/// A table applied to each cell, from one order to another on the same cells.
pub struct Interpolation<'w, T> {
    from: Rc<Layout>,
    cell_loop: CellLoop<'w, T>,
    tables: Vec<(Shape, Table<T>)>,
    combine: Combine,
}

impl<'w, T: Real> Interpolation<'w, T> {
    /// Going down in order, it is the transpose of going up, with shared nodes counted in every cell.
    pub fn new(
        network: Network<'w>,
        from: &Rc<Layout>,
        to: &Rc<Layout>,
        components: usize,
    ) -> Self {
        let (a, b) = (from.space.order(), to.space.order());
        let table = |shape| {
            if a < b {
                Table::new(&interpolation(shape, a, b))
            } else {
                Table::transposed(&interpolation(shape, b, a))
            }
        };
        let tables = to
            .space
            .shapes
            .iter()
            .map(|&(shape, _)| (shape, table(shape)))
            .collect();
        Self {
            from: from.clone(),
            cell_loop: CellLoop::new(network, to, components),
            tables,
            combine: if a < b { Combine::Last } else { Combine::Sum },
        }
    }

    pub fn apply(&mut self, input: &[T], output: &mut [T]) {
        let (from, tables, components) =
            (&self.from.space, &self.tables, self.cell_loop.components);
        let spare_rows = components * from.width
            + tables
                .iter()
                .map(|(_, table)| table.spare_rows())
                .max()
                .unwrap_or(0);
        self.cell_loop.run(
            output,
            self.combine,
            spare_rows,
            |chunk, rows, mut spare| {
                let (_, table) = tables
                    .iter()
                    .find(|(shape, _)| *shape == chunk.shape)
                    .expect("a table for each shape");
                let nodal = take(&mut spare, components * table.inputs() * chunk.width);
                chunk.gather(from, input, nodal);
                table.apply(chunk.width, nodal, rows, spare);
            },
        );
    }
}

pub struct Transfer<'w, T> {
    up: Interpolation<'w, T>,
    down: Interpolation<'w, T>,
    /// One over the number of cells at each of the higher order's nodes, or zero at a node that is
    /// no vertex of the fine mesh.
    weights: Buffer<T>,
    /// Present where the meshes differ.
    relay: Option<Relay<'w, T>>,
}

impl<'w, T: Real> Transfer<'w, T> {
    pub fn in_order(
        network: Network<'w>,
        high: &Rc<Layout>,
        low: &Rc<Layout>,
        components: usize,
    ) -> Self {
        let (mut up, mut weights) = (
            Interpolation::new(network, low, high, components),
            Buffer::new(components * high.nodes()),
        );
        up.cell_loop
            .run(&mut weights, Combine::Sum, 0, |_, rows, _| {
                rows.fill(T::of(1.0))
            });
        entrywise!(weights | => *weights = T::of(1.0) / *weights);
        Self {
            up,
            down: Interpolation::new(network, high, low, components),
            weights,
            relay: None,
        }
    }

    /// Both layouts are of first order. `spare` is a fine vector.
    pub fn in_space(
        network: Network<'w>,
        shares: [&Share; 2],
        [fine, coarse]: [&Rc<Layout>; 2],
        components: usize,
        spare: &mut [T],
    ) -> Self {
        let halves = Layout::new(shares[1], 2);
        let mut transfer = Self::in_order(network, &halves, coarse, components);
        let mut relay = Relay::new(
            network,
            Handover::new(shares, [&fine.space, &halves.space]),
            [fine.nodes(), halves.nodes()],
            components,
        );
        let (weights, mut is_vertex) = (
            &mut transfer.weights,
            Buffer::new(components * halves.nodes()),
        );
        spare.fill(T::of(1.0));
        relay.copy::<0, 1>(spare, &mut is_vertex);
        entrywise!(weights | is_vertex => *weights = *weights * is_vertex);
        Self {
            relay: Some(relay),
            ..transfer
        }
    }

    /// The length that `spare` must have.
    pub fn spare(&self) -> usize {
        self.weights.len()
    }

    /// Spoils `fine`.
    pub fn restrict(&mut self, fine: &mut [T], coarse: &mut [T], spare: &mut [T]) {
        let weights = &self.weights;
        let high = match &mut self.relay {
            None => fine,
            Some(relay) => {
                relay.copy::<0, 1>(fine, &mut spare[..weights.len()]);
                &mut spare[..weights.len()]
            }
        };
        entrywise!(high | weights => *high = *high * weights);
        self.down.apply(high, coarse);
    }

    pub fn prolong(&mut self, coarse: &[T], fine: &mut [T], spare: &mut [T]) {
        let Some(relay) = &mut self.relay else {
            return self.up.apply(coarse, fine);
        };
        let halves = &mut spare[..self.weights.len()];
        self.up.apply(coarse, halves);
        relay.copy::<1, 0>(halves, fine);
    }
}

/// Carries out a handover. Side 0 is the fine vector, and side 1 the second-order coarse one.
struct Relay<'w, T> {
    handover: Handover,
    nodes: [usize; 2],
    components: usize,
    /// By the side that sends.
    halos: [Halo<'w, T>; 2],
    outgoing: Vec<T>,
}

impl<'w, T: Real> Relay<'w, T> {
    fn new(network: Network<'w>, handover: Handover, nodes: [usize; 2], components: usize) -> Self {
        let halos = [0, 1].map(|side| {
            let mut end = 0;
            network.halo(handover.remote.iter().map(|(&rank, parcels)| {
                let start = end;
                end += components * parcels[side].len;
                Link {
                    rank,
                    sends: std::iter::once(start..end).collect(),
                    receives: components * parcels[1 - side].len,
                }
            }))
        });
        Self {
            handover,
            nodes,
            components,
            halos,
            outgoing: Vec::new(),
        }
    }

    fn copy<const FROM: usize, const TO: usize>(&mut self, from: &[T], to: &mut [T]) {
        let Self {
            handover,
            nodes,
            components,
            halos,
            outgoing,
        } = self;
        outgoing.clear();
        for (parcels, c) in itertools::iproduct!(handover.remote.values(), 0..*components) {
            let start = outgoing.len();
            outgoing.resize(start + parcels[FROM].len, T::default());
            copy::<T, FROM, TO>(
                &parcels[FROM],
                &from[c * nodes[FROM]..],
                &mut outgoing[start..],
                0,
            );
        }
        halos[FROM].exchange(outgoing, || {
            let (parts, local) = (team::parts(nodes[TO], 1), &handover.local);
            for (from, to) in from
                .chunks(nodes[FROM].max(1))
                .zip(to.chunks_mut(nodes[TO].max(1)))
            {
                team::run(parts.iter().zip(team::cut(to, &parts)), |(part, to)| {
                    copy::<T, FROM, TO>(local, from, to, part.start)
                });
            }
        });
        for ((link, parcels), c) in
            itertools::iproduct!(handover.remote.values().enumerate(), 0..*components)
        {
            copy::<T, FROM, TO>(
                &parcels[TO],
                &halos[FROM].received(link)[c * parcels[TO].len..],
                &mut to[c * nodes[TO]..],
                0,
            );
        }
    }
}

/// Copies the values that land in `to`, which starts at position `first`.
fn copy<T: Real, const FROM: usize, const TO: usize>(
    parcel: &Parcel,
    from: &[T],
    to: &mut [T],
    first: usize,
) {
    kernels::on_lanes!(|_: T| for stride in &parcel.strides {
        let ([source, target], [step, pace]) = (
            [FROM, TO].map(|side| stride.starts[side] as usize),
            [FROM, TO].map(|side| usize::from(stride.steps[side])),
        );
        // Steps are 1 or 2.
        let before = |limit: usize| {
            ((limit.saturating_sub(target) + pace - 1) >> (pace - 1)).min(stride.len as usize)
        };
        let (start, end) = (before(first), before(first + to.len()));
        if start < end {
            let (from, to) = (
                &from[source + start * step..],
                &mut to[target + start * pace - first..],
            );
            match (step, pace) {
                (2, 1) => strided::<T, 2, 1>(from, to, end - start),
                (1, 2) => strided::<T, 1, 2>(from, to, end - start),
                (1, _) => strided::<T, 1, 1>(from, to, end - start),
                _ => strided::<T, 2, 2>(from, to, end - start),
            }
        }
    });
}

#[inline(always)]
fn strided<T: Copy, const STEP: usize, const PACE: usize>(from: &[T], to: &mut [T], len: usize) {
    let last = len - 1;
    for (from, to) in from[..last * STEP]
        .as_chunks::<STEP>()
        .0
        .iter()
        .zip(to[..last * PACE].as_chunks_mut::<PACE>().0)
    {
        to[0] = from[0];
    }
    to[last * PACE] = from[last * STEP];
}
