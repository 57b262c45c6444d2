//! How a vector lies on this rank: component after component, each with every node of the rank's
//! cells. Ranks that share a node hold equal copies of its value, and the lowest owns it.

use std::rc::Rc;

use bytemuck::Pod;
use comm::{ExactSum, Halo, Link, World};
use kernels::simd::Real;
use mesh::{Basis, Interface, RangeSet, Space, Subdomain};
use protocol::case::HaloMethod;

use crate::products::exact_products;
use crate::threads;
use crate::vector::Vector;

/// The ranks, and how they exchange halos.
#[derive(Clone, Copy)]
pub struct Network<'w> {
    pub world: &'w World,
    pub method: HaloMethod,
}

impl<'w> Network<'w> {
    pub fn halo<T: Pod>(self, links: impl IntoIterator<Item = Link>) -> Halo<'w, T> {
        Halo::new(self.world, self.method, links)
    }
}

pub struct Layout {
    pub space: Space,
    pub interface: Interface,
}

/// The positions of `nodes` in a vector with these components and this many nodes.
pub fn in_each_component(
    nodes: &RangeSet,
    components: usize,
    len: usize,
) -> impl Iterator<Item = std::ops::Range<usize>> + '_ {
    (0..components).flat_map(move |c| {
        nodes
            .spans()
            .map(move |span| c * len + span.start..c * len + span.end)
    })
}

impl Layout {
    pub fn new(subdomain: &Subdomain, order: usize) -> Rc<Self> {
        Self::with_basis(subdomain, Basis::of_order(order))
    }

    pub fn with_basis(subdomain: &Subdomain, basis: Basis) -> Rc<Self> {
        let space = Space::with_basis(subdomain.mesh(), &subdomain.cells, basis);
        Rc::new(Self {
            interface: Interface::new(subdomain, &space),
            space,
        })
    }

    pub fn nodes(&self) -> usize {
        self.space.nodes.len()
    }

    pub fn all_nodes(&self) -> RangeSet {
        std::iter::once(0..self.nodes() as u64).collect()
    }

    /// The positions of `nodes` in every component of `vector`.
    pub fn spans<'a, T>(
        &self,
        nodes: &'a RangeSet,
        vector: &[T],
    ) -> impl Iterator<Item = std::ops::Range<usize>> + use<'a, T> {
        in_each_component(nodes, vector.len() / self.nodes().max(1), self.nodes())
    }

    pub fn clear_boundary<T: Real>(&self, vector: &mut [T]) {
        for span in self.spans(&self.space.boundary, vector) {
            vector[span].fill(T::default());
        }
    }

    /// This rank's part of a dot product: every entry, less those that another rank owns.
    pub fn products<T: Real>(&self, x: &[T], y: &[T]) -> ExactSum {
        let parts = threads::run(threads::parts(x.len(), 1), |part| {
            exact_products(&x[part.clone()], &y[part], 1.0)
        });
        let copies =
            self.spans(&self.interface.copies, x)
                .fold(ExactSum::default(), |mut sum, span| {
                    if span.len() >= 64 {
                        return sum.merge(exact_products(&x[span.clone()], &y[span], -1.0));
                    }
                    span.for_each(|index| sum.add(-(x[index].wide() * y[index].wide())));
                    sum
                });
        parts.into_iter().fold(copies, ExactSum::merge)
    }

    pub fn dot<T: Real>(&self, world: &World, x: &[T], y: &[T]) -> f64 {
        world.sum(self.products(x, y))
    }

    /// Calls `visit` with each position in a vector and a number that names it on every rank.
    #[inline(always)]
    pub fn for_each_unknown(
        &self,
        nodes: &RangeSet,
        components: usize,
        mut visit: impl FnMut(usize, u64),
    ) {
        for (c, span) in itertools::iproduct!(0..components, nodes.spans()) {
            let globals =
                self.space.nodes.member(span.start)..self.space.nodes.member(span.end - 1) + 1;
            for (globals, first) in self.space.nodes.within(globals) {
                for (global, local) in globals.zip(first..) {
                    visit(c * self.nodes() + local, 4 * global + c as u64);
                }
            }
        }
    }

    /// Values in (-1, 1) that look random and depend on the unknown alone.
    pub fn noise<T: Real>(&self, vector: &mut [T]) {
        self.for_each_unknown(
            &self.all_nodes(),
            vector.len() / self.nodes().max(1),
            |at, name| {
                vector[at] = T::of(f64::from((mix(name + 1) >> 32) as i32) / f64::from(i32::MAX));
            },
        );
    }

    /// A hash of a vector. Being a sum over the unknowns, it does not see who owns them.
    pub fn fingerprint(&self, world: &World, vector: &[f64]) -> u64 {
        let mut sum = [0u64];
        self.for_each_unknown(
            &self.interface.owned(&self.space),
            vector.len() / self.nodes().max(1),
            |at, name| {
                sum[0] = sum[0].wrapping_add(mix(mix(name + 1) ^ vector[at].to_bits()));
            },
        );
        world.add_words(&mut sum);
        sum[0]
    }

    /// Gives each copy of a node its owner's value.
    pub fn spread_from_owners<T: Pod>(&self, network: Network, values: &mut [T]) {
        let neighbours = &self.interface.neighbours;
        let mut halo = network.halo(neighbours.iter().map(|other| {
            let sends: Vec<_> = self.spans(&other.shared, values).collect();
            Link {
                rank: other.rank,
                receives: sends.iter().map(|span| span.len()).sum(),
                sends,
            }
        }));
        halo.exchange(values, || ());
        for (link, other) in neighbours
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, other)| other.rank < network.world.rank())
        {
            for (at, &value) in self
                .spans(&other.shared, values)
                .flatten()
                .zip(halo.received(link))
            {
                values[at] = value;
            }
        }
    }

    /// Numbers the nodes rank by rank, as PETSc and output files want them.
    pub fn numbers_by_rank(&self, network: Network) -> Vector<u64> {
        let owned = self.interface.owned(&self.space);
        let mut numbers = Vector::new(self.nodes());
        for (node, number) in owned
            .spans()
            .flatten()
            .zip(network.world.count_below(owned.len() as u64)..)
        {
            numbers[node] = number;
        }
        self.spread_from_owners(network, &mut numbers);
        numbers
    }
}

/// SplitMix64's finaliser: a bijection in which every bit in moves half the bits out.
#[inline(always)]
pub fn mix(mut word: u64) -> u64 {
    word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}
