//! Algebraic multigrid for the levels that a mesh cannot give: smoothed aggregation, made so that it
//! gives the same bits on any ranks. Its cost follows the rank's own rows.

mod aggregation;
mod direct;
mod hierarchy;
mod import;
mod matrix;
mod product;

use std::rc::Rc;

use itertools::Itertools;
use kernels::simd::Real;

use super::cycle::CoarseSolver;
use crate::cells::Geometry;
use crate::discretisation::Discretisation;
use crate::layout::Layout;
use crate::operators::Assembly;
use crate::vector::Vector;
use hierarchy::System;
use import::{Fetcher, Import, Node};
use matrix::{Matrix, Rows};

/// The algebraic cycle on the vectors of a layout. It knows only free nodes, each on its owner alone.
pub struct Algebraic<'w, T> {
    cycle: Box<dyn CoarseSolver<T> + 'w>,
    components: usize,
    /// The layout's free nodes, and those of them that this rank owns.
    free: Vec<usize>,
    owned: Vec<usize>,
    /// Brings the solution to all of `free`.
    fetcher: Fetcher<'w, T>,
    right: Vector<T>,
    solution: Vector<T>,
}

impl<'w, T: Real> Algebraic<'w, T> {
    pub fn new(
        discretisation: &Discretisation<'w>,
        layout: &Rc<Layout>,
        geometry: &Geometry,
        assembly: Assembly,
    ) -> Self {
        let (network, problem) = (discretisation.network, &discretisation.problem);
        let (rank, components) = (network.world.rank(), problem.components);
        let mut owners = vec![u64::from(rank); layout.nodes()];
        layout.spread_from_owners(network, &mut owners);
        let numbers = layout.space.nodes.ranges().flatten().collect_vec();
        let free = layout
            .all_nodes()
            .without(&layout.space.boundary)
            .spans()
            .flatten()
            .collect_vec();
        let owned = free
            .iter()
            .copied()
            .filter(|&node| owners[node] == u64::from(rank))
            .collect_vec();
        let wanted = free
            .iter()
            .map(|&node| Node {
                number: numbers[node],
                owner: owners[node] as u32,
            })
            .collect_vec();
        let numbers = owned.iter().map(|&node| numbers[node]).collect_vec();
        let fetcher = Import::new(network.world, &numbers, &wanted).fetcher(network, components);
        let positions = geometry.at_nodes(network, layout, |position| {
            let at_unit_size =
                |x: [f64; 3]| [0, 1, 2].map(|axis| (x[axis] - problem.origin[axis]) / problem.size);
            owned
                .iter()
                .map(|&node| at_unit_size(position(node)))
                .collect()
        });
        let finest = Finest {
            owners: assembly.with_ghosts(network, &owners),
            scale: 1.0 / problem.operator_scale(),
            owned: &owned,
            assembly,
            numbers,
            positions,
        };
        let cycle = match components {
            1 => hierarchy::cycle::<T, 1, 1>(network, finest.system(), components),
            2 => hierarchy::cycle::<T, 2, 3>(network, finest.system(), components),
            _ => hierarchy::cycle::<T, 3, 6>(network, finest.system(), components),
        };
        let [right, solution] = [(); 2].map(|()| Vector::new(components * layout.nodes()));
        Self {
            cycle,
            components,
            free,
            owned,
            fetcher,
            right,
            solution,
        }
    }
}

impl<T: Real> CoarseSolver<T> for Algebraic<'_, T> {
    fn right(&mut self) -> &mut [T] {
        &mut self.right
    }

    fn solve(&mut self) -> &[T] {
        let (components, nodes) = (self.components, self.right.len() / self.components);
        let (right, inner) = (&self.right[..], self.cycle.right());
        for c in 0..components {
            for (index, node) in self.owned.iter().enumerate() {
                inner[components * index + c] = right[c * nodes + node];
            }
        }
        let (inner, solution) = (
            self.fetcher.fetch(self.cycle.solve()),
            &mut self.solution[..],
        );
        for c in 0..components {
            for (index, node) in self.free.iter().enumerate() {
                solution[c * nodes + node] = inner[components * index + c];
            }
        }
        solution
    }
}

/// What the first algebraic level is made from.
struct Finest<'a> {
    assembly: Assembly,
    /// Of the nodes of the assembly's overlapping space.
    owners: Vec<u64>,
    scale: f64,
    owned: &'a [usize],
    numbers: Vec<u64>,
    positions: Vec<[f64; 3]>,
}

impl Finest<'_> {
    fn system<const B: usize>(self) -> System<B> {
        let (assembly, space) = (&self.assembly, &self.assembly.overlap.space);
        let (mut columns, mut places) = (Vec::new(), vec![None; space.nodes.len()]);
        let mut boundary = space.boundary.spans().flatten().peekable();
        for (node, number) in space.nodes.ranges().flatten().enumerate() {
            if boundary.next_if_eq(&node).is_none() {
                places[node] = Some(columns.len() as u32);
                columns.push(Node {
                    number,
                    owner: self.owners[node] as u32,
                });
            }
        }
        let in_overlap = assembly.own.spans().flatten().collect_vec();
        let rows = Rows::build(self.owned.len(), |part, rows| {
            for &node in &self.owned[part] {
                // Each component's row holds the same nodes, once for each component.
                let scalar_rows: [_; B] =
                    std::array::from_fn(|c| assembly.row(c * places.len() + in_overlap[node]));
                let len = scalar_rows[0].0.len() / B;
                let block = |entry: usize| {
                    scalar_rows.map(|(_, values)| {
                        std::array::from_fn(|c| self.scale * values[c * len + entry])
                    })
                };
                let others = scalar_rows[0].0[..len].iter().enumerate();
                rows.push(others.filter_map(|(entry, &other)| {
                    Some((places[other as usize]? as usize, block(entry)))
                }));
            }
        });
        System {
            matrix: Matrix {
                numbers: self.numbers,
                columns,
                rows,
            },
            positions: self.positions,
        }
    }
}
