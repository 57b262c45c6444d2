//! Matrix-free multigrid: down in order, then in space, with Chebyshev smoothing.
//!
//! Coarse meshes are partitioned afresh onto fewer ranks. A cycle has no reduction, and all its sums
//! are those of `CellLoop`, so it gives the same bits on any ranks.

mod centred;
mod level;
mod transfer;

use std::rc::Rc;

use kernels::forms::Bilinear;
use kernels::hexahedra::Precision;
use mesh::{Partition, Subdomain};

use crate::cells::{CellLoop, Corners, Geometry, Quadrature, diagonal};
use crate::discretisation::Discretisation;
use crate::layout::Layout;
use crate::operators::{Bricks, MatrixFree};
use crate::preconditioner::Preconditioner;
use crate::vector::Vector;
use crate::vector::entrywise;
use centred::Centred;
use level::Level;
use transfer::Transfer;

/// A coarse level leaves ranks idle rather than give them fewer cells than this.
const FEWEST_CELLS: u64 = 512;
const LANCZOS_STEPS: usize = 8;
/// Lanczos's estimate of the largest eigenvalue is from below.
const MARGIN: f64 = 1.15;

pub struct Multigrid<'w, T> {
    levels: Vec<Level<'w, T>>,
    /// From each level to the next.
    transfers: Vec<Transfer<'w, T>>,
    /// The levels work on a mesh of unit size, so that single precision has the range.
    unit: f64,
}

impl<'w, T: Precision> Multigrid<'w, T> {
    pub fn new(discretisation: &Discretisation<'w>) -> Self {
        let Discretisation {
            network,
            problem,
            subdomain,
            ..
        } = discretisation;
        let (world, components) = (network.world, problem.components);
        let mut grid = Grid::new(discretisation, discretisation.geometry.clone());
        let (mut levels, mut transfers) =
            (vec![grid.level::<T>(&discretisation.layout)], Vec::new());
        while let Some(high) = levels
            .last()
            .map(|level| level.layout.clone())
            .filter(|layout| layout.space.order() > 1)
        {
            let low = match high.space.order() / 2 {
                1 => grid.vertices.clone(),
                order => Layout::new(subdomain, order),
            };
            let spare = &mut levels.last_mut().expect("the finest level").product;
            transfers.push(Transfer::in_order(*network, &high, &low, components, spare));
            levels.push(grid.level(&low));
        }
        let mut coarse_subdomain = None;
        while let Some(mesh) = grid.vertices.space.mesh().coarsened() {
            let coarse = Subdomain::new(
                Partition::gathered(&mesh, world.size(), FEWEST_CELLS),
                world.rank(),
            );
            grid = Grid::coarse(discretisation, Layout::new(&coarse, 1));
            let fine = levels.last_mut().expect("the finest level");
            let subdomains = [coarse_subdomain.as_ref().unwrap_or(subdomain), &coarse];
            transfers.push(Transfer::in_space(
                *network,
                subdomains,
                fine,
                &grid.vertices,
                components,
            ));
            levels.push(grid.level(&grid.vertices.clone()));
            coarse_subdomain = Some(coarse);
        }
        let (coarsest, finer) = levels.split_last_mut().expect("the finest level");
        for (depth, level) in finer.iter_mut().enumerate() {
            let space = &level.layout.space;
            let (order, known) = (
                space.order(),
                Bricks::<T>::suits(space, grid.bilinear)
                    .then(|| Bricks::<T>::largest_eigenvalue(space, grid.bilinear)),
            );
            let largest = known
                .flatten()
                .unwrap_or_else(|| MARGIN * level.spectrum(world, LANCZOS_STEPS).end);
            // The degree, and the largest eigenvalue to damp over the smallest, as tuned for time to solution.
            let (degree, spread) = match (order, depth, known.is_some()) {
                (1, 0, true) => (1, 2.5),
                (1, 0, false) if components == 1 => (1, 4.0),
                (1, _, true) => (2, 3.5),
                (1..=2, ..) => (2, 5.0),
                _ => (3, 10.0),
            };
            (level.degree, level.band) = (degree, largest / spread..largest);
        }
        // On the coarsest level the polynomial spans the whole spectrum, and takes 95% off the error.
        let spectrum = coarsest.spectrum(world, 10_000);
        coarsest.band = spectrum.start / MARGIN..spectrum.end * MARGIN;
        coarsest.degree = (1.85 * (coarsest.band.end / coarsest.band.start).sqrt()).ceil() as usize;
        Self {
            levels,
            transfers,
            unit: problem.size,
        }
    }
}

impl<T: Precision> Preconditioner for Multigrid<'_, T> {
    fn release_workspace(&mut self) {
        let Level { product, step, .. } = &mut self.levels[0];
        (*product, *step) = (Vector::new(product.len()), Vector::new(step.len()));
    }

    fn apply(&mut self, residual: &[f64], size: f64, correction: &mut [f64]) {
        let (right, scale) = (&mut self.levels[0].right, 1.0 / size);
        entrywise!(right | residual => *right = T::of(scale * residual));
        cycle(&mut self.levels, &mut self.transfers);
        let (solution, scale) = (&self.levels[0].solution, size / self.unit);
        entrywise!(correction | solution => *correction = scale * solution.wide());
    }
}

fn cycle<T: Precision>(levels: &mut [Level<T>], transfers: &mut [Transfer<T>]) {
    let [level, coarser @ ..] = levels else {
        return;
    };
    level.smooth::<true>();
    let [transfer, transfers @ ..] = transfers else {
        return;
    };
    level.residual();
    transfer.restrict(&mut level.product, &mut coarser[0].right, &mut level.step);
    cycle(coarser, transfers);
    let Level {
        solution,
        product,
        step,
        ..
    } = level;
    transfer.prolong(&coarser[0].solution, product, step);
    entrywise!(solution | product => *solution = *solution + product);
    level.smooth::<false>();
}

/// One mesh of the hierarchy, while its levels are made. Positions are made only if asked for.
struct Grid<'a, 'w> {
    discretisation: &'a Discretisation<'w>,
    /// On the mesh of unit size.
    bilinear: Bilinear,
    vertices: Rc<Layout>,
    geometry: Option<Rc<Geometry>>,
}

impl<'a, 'w> Grid<'a, 'w> {
    fn new(discretisation: &'a Discretisation<'w>, geometry: Rc<Geometry>) -> Self {
        Self {
            geometry: Some(geometry.clone()),
            ..Self::coarse(discretisation, geometry.layout.clone())
        }
    }

    fn coarse(discretisation: &'a Discretisation<'w>, vertices: Rc<Layout>) -> Self {
        let (bilinear, size) = (discretisation.bilinear, discretisation.problem.size);
        Self {
            discretisation,
            bilinear: Bilinear {
                mass: bilinear.mass * size * size,
                ..bilinear
            },
            vertices,
            geometry: None,
        }
    }

    fn level<T: Precision>(&mut self, layout: &Rc<Layout>) -> Level<'w, T> {
        let Discretisation {
            network, problem, ..
        } = self.discretisation;
        let (cell_loop, order) = (
            CellLoop::wide(*network, layout, problem.components),
            layout.space.order(),
        );
        let mut entries = Vector::new(problem.components * layout.nodes());
        if Bricks::<T>::suits(&layout.space, self.bilinear) {
            let mut bricks = Bricks::new(cell_loop, self.bilinear);
            bricks.diagonal(&mut entries);
            return Level::new(layout, Box::new(bricks), entries);
        }
        let geometry = self
            .geometry
            .get_or_insert_with(|| Rc::new(Geometry::new(&self.vertices)));
        let corners = Corners {
            geometry: geometry.clone(),
            scaling: Some((problem.origin, 1.0 / problem.size)),
        };
        if Centred::<T>::suits(&layout.space, self.bilinear) {
            let mut centred = Centred::new(cell_loop, corners, self.bilinear);
            centred.diagonal(&mut entries);
            return Level::new(layout, Box::new(centred), entries);
        }
        let quadrature =
            Quadrature::new(&self.vertices.space, &geometry.positions, order, order + 1);
        let (mut wide, scale) = (Vector::new(entries.len()), 1.0 / problem.size);
        diagonal(
            &mut CellLoop::new(*network, layout, problem.components),
            &quadrature,
            self.discretisation.bilinear,
            &mut wide,
        );
        entrywise!(entries | wide => *entries = T::of(scale * wide));
        Level::new(
            layout,
            Box::new(MatrixFree::new(
                cell_loop,
                corners,
                self.bilinear,
                order + 1,
            )),
            entries,
        )
    }
}
