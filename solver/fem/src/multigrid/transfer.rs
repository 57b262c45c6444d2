//! Between two levels: interpolation up, and its transpose down.

use std::rc::Rc;

use comm::{Halo, Link};
use kernels::simd::Real;
use mesh::Subdomain;
use mesh::redistribution::{Message, Redistribution};

use super::cycle::Transfer;
use super::level::Level;
use crate::cells::{Combine, Interpolation};
use crate::layout::{Layout, Network};
use crate::threads;
use crate::vector::Vector;
use crate::vector::entrywise;

pub struct GridTransfer<'w, T> {
    up: Interpolation<'w, T>,
    down: Interpolation<'w, T>,
    /// The number of cells at each of the higher order's nodes, or zero at a node that is no vertex
    /// of the fine mesh.
    counts: Vector<u16>,
    /// Present where the meshes differ.
    redistributor: Option<Redistributor<'w, T>>,
}

impl<'w, T: Real> GridTransfer<'w, T> {
    pub fn in_order(
        network: Network<'w>,
        high: &Rc<Layout>,
        low: &Rc<Layout>,
        components: usize,
        spare: &mut [T],
    ) -> Self {
        let (mut up, mut counts) = (
            Interpolation::new(network, low, high, components),
            Vector::new(components * high.nodes()),
        );
        let spare = &mut spare[..counts.len()];
        up.cell_loop
            .run(spare, Combine::Sum, 0, |_, rows, _| rows.fill(T::of(1.0)));
        entrywise!(counts | spare => *counts = spare.wide() as u16);
        Self {
            up,
            down: Interpolation::new(network, high, low, components),
            counts,
            redistributor: None,
        }
    }

    /// Both layouts are of first order. This uses the fine level's work vectors, and lengthens one.
    pub fn in_space(
        network: Network<'w>,
        subdomains: [&Subdomain; 2],
        fine: &mut Level<T>,
        [vertices, coarse]: [&Rc<Layout>; 2],
        components: usize,
    ) -> Self {
        let halves = Layout::new(subdomains[1], 2);
        fine.step.grow(components * halves.nodes());
        let mut transfer = Self::in_order(network, &halves, coarse, components, &mut fine.step);
        let redistribution = Redistribution::new(subdomains, [&vertices.space, &halves.space]);
        let mut redistributor = Redistributor::new(
            network,
            redistribution,
            [vertices.nodes(), halves.nodes()],
            components,
        );
        let (counts, is_vertex) = (
            &mut transfer.counts,
            &mut fine.step[..components * halves.nodes()],
        );
        fine.product.fill(T::of(1.0));
        is_vertex.fill(T::default());
        redistributor.copy::<0, 1>(&fine.product, is_vertex);
        entrywise!(counts | is_vertex => *counts *= u16::from(is_vertex != T::default()));
        Self {
            redistributor: Some(redistributor),
            ..transfer
        }
    }
}

impl<T: Real> Transfer<T> for GridTransfer<'_, T> {
    fn restrict(&mut self, fine: &mut [T], coarse: &mut [T], spare: &mut [T]) {
        let counts = &self.counts;
        let high = match &mut self.redistributor {
            None => fine,
            Some(redistributor) => {
                redistributor.copy::<0, 1>(fine, &mut spare[..counts.len()]);
                &mut spare[..counts.len()]
            }
        };
        entrywise!(high | counts => *high = if counts == 0 { T::default() } else { *high / T::of(counts.into()) });
        self.down.apply(high, coarse);
    }

    fn prolong(&mut self, coarse: &[T], fine: &mut [T], spare: &mut [T]) {
        let Some(redistributor) = &mut self.redistributor else {
            return self.up.apply(coarse, fine);
        };
        let halves = &mut spare[..self.counts.len()];
        self.up.apply(coarse, halves);
        redistributor.copy::<1, 0>(halves, fine);
    }
}

/// Carries out a redistribution. Side 0 is the fine vector, and side 1 the second-order coarse one.
struct Redistributor<'w, T> {
    redistribution: Redistribution,
    nodes: [usize; 2],
    components: usize,
    /// By the side that sends.
    halos: [Halo<'w, T>; 2],
    outgoing: Vec<T>,
}

impl<'w, T: Real> Redistributor<'w, T> {
    fn new(
        network: Network<'w>,
        redistribution: Redistribution,
        nodes: [usize; 2],
        components: usize,
    ) -> Self {
        let halos = [0, 1].map(|side| {
            let mut end = 0;
            network.halo(redistribution.remote.iter().map(|(&rank, messages)| {
                let start = end;
                end += components * messages[side].len;
                Link {
                    rank,
                    sends: std::iter::once(start..end).collect(),
                    receives: components * messages[1 - side].len,
                }
            }))
        });
        Self {
            redistribution,
            nodes,
            components,
            halos,
            outgoing: Vec::new(),
        }
    }

    fn copy<const FROM: usize, const TO: usize>(&mut self, from: &[T], to: &mut [T]) {
        let Self {
            redistribution,
            nodes,
            components,
            halos,
            outgoing,
        } = self;
        outgoing.clear();
        for (messages, c) in itertools::iproduct!(redistribution.remote.values(), 0..*components) {
            let start = outgoing.len();
            outgoing.resize(start + messages[FROM].len, T::default());
            copy::<T, FROM, TO>(
                &messages[FROM],
                &from[c * nodes[FROM]..],
                &mut outgoing[start..],
                0,
            );
        }
        halos[FROM].exchange(outgoing, || {
            let (parts, local) = (threads::parts(nodes[TO], 1), &redistribution.local);
            for (from, to) in from
                .chunks(nodes[FROM].max(1))
                .zip(to.chunks_mut(nodes[TO].max(1)))
            {
                threads::run(parts.iter().zip(threads::cut(to, &parts)), |(part, to)| {
                    copy::<T, FROM, TO>(local, from, to, part.start)
                });
            }
        });
        for ((link, messages), c) in
            itertools::iproduct!(redistribution.remote.values().enumerate(), 0..*components)
        {
            copy::<T, FROM, TO>(
                &messages[TO],
                &halos[FROM].received(link)[c * messages[TO].len..],
                &mut to[c * nodes[TO]..],
                0,
            );
        }
    }
}

/// Copies the values that land in `to`, which starts at position `first`.
fn copy<T: Real, const FROM: usize, const TO: usize>(
    message: &Message,
    from: &[T],
    to: &mut [T],
    first: usize,
) {
    kernels::on_lanes!(|_: T| for stride in &message.strides {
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
