//! The levels that follow from the mesh: lower orders, larger cells within macro cells, coarser meshes.

use std::rc::Rc;

use kernels::forms::Bilinear;
use kernels::hexahedra::Precision;
use mesh::{Basis, Partition, Subdomain};

use super::algebraic::Algebraic;
use super::centred::Centred;
use super::cycle::{CoarseSolver, Cycle};
use super::level::Level;
use super::transfer::GridTransfer;
use crate::cells::{CellLoop, Corners, Geometry, Quadrature, diagonal};
use crate::discretisation::Discretisation;
use crate::layout::Layout;
use crate::operators::{Assembly, Bricks, MatrixFree, Operator, Simplices};
use crate::vector::{Vector, entrywise};

/// A coarse mesh leaves ranks idle rather than give them fewer cells than this.
const FEWEST_CELLS: u64 = 512;
const LANCZOS_STEPS: usize = 8;
/// Lanczos's estimate of the largest eigenvalue is from below.
const MARGIN: f64 = 1.15;

/// One mesh of the hierarchy, while its levels are made. Positions are made only if asked for.
pub struct Grid<'a, 'w> {
    discretisation: &'a Discretisation<'w>,
    subdomain: &'a Subdomain,
    /// On the mesh of unit size.
    bilinear: Bilinear,
    vertices: Rc<Layout>,
    geometry: Option<Rc<Geometry>>,
}

impl<'a, 'w> Grid<'a, 'w> {
    pub fn finest(discretisation: &'a Discretisation<'w>) -> Self {
        let (bilinear, size) = (discretisation.bilinear, discretisation.problem.size);
        Self {
            discretisation,
            subdomain: &discretisation.subdomain,
            bilinear: Bilinear {
                mass: bilinear.mass * size * size,
                ..bilinear
            },
            vertices: discretisation.geometry.layout.clone(),
            geometry: Some(discretisation.geometry.clone()),
        }
    }

    /// The cycle from `layout` down. `assembly` is that layout's, if it was made.
    pub fn cycle<T: Precision>(
        mut self,
        layout: &Rc<Layout>,
        assembly: Option<Assembly>,
    ) -> Box<dyn CoarseSolver<T> + 'w> {
        let Discretisation {
            network, problem, ..
        } = self.discretisation;
        let (world, mesh) = (network.world, self.subdomain.mesh());
        if let Some(basis) = self.lower_basis(layout.space.basis) {
            drop(assembly);
            let low = match basis.steps() {
                1 => self.vertices.clone(),
                _ => Layout::with_basis(self.subdomain, basis),
            };
            let mut level = self.smoother(layout);
            let transfer = GridTransfer::in_order(
                *network,
                layout,
                &low,
                problem.components,
                &mut level.product,
            );
            Cycle::boxed(level, transfer, self.cycle(&low, None))
        } else if let Some(coarse) = mesh.coarsened().filter(|_| self.has_hexahedral_kernel()) {
            drop(assembly);
            let subdomain = Subdomain::new(
                Partition::gathered(&coarse, world.size(), FEWEST_CELLS),
                world.rank(),
            );
            let (mut level, vertices) = (self.smoother(layout), Layout::new(&subdomain, 1));
            let subdomains = [self.subdomain, &subdomain];
            let transfer = GridTransfer::in_space(
                *network,
                subdomains,
                &mut level,
                [layout, &vertices],
                problem.components,
            );
            let grid = Grid {
                subdomain: &subdomain,
                vertices: vertices.clone(),
                geometry: None,
                ..self
            };
            Cycle::boxed(level, transfer, grid.cycle(&vertices, None))
        } else if mesh.is_from_file() {
            let assembly = assembly.unwrap_or_else(|| Assembly::new(self.discretisation, layout));
            Box::new(Algebraic::new(
                self.discretisation,
                layout,
                &self.geometry(),
                assembly,
            ))
        } else {
            let mut level = self.level(layout);
            let spectrum = level.spectrum(world, layout, 10_000);
            Box::new(level.solving(spectrum.start / MARGIN..spectrum.end * MARGIN))
        }
    }

    fn has_hexahedral_kernel(&self) -> bool {
        self.subdomain.mesh().is_hexahedral() && !self.discretisation.problem.has_materials()
    }

    /// The next basis on the same cells, where there is a kernel to smooth this one with.
    fn lower_basis(&self, Basis { order, cuts }: Basis) -> Option<Basis> {
        let mesh = self.subdomain.mesh();
        match (order, cuts) {
            (1, 1) => None,
            (1, _) => Some(Basis {
                order,
                cuts: cuts / 2,
            }),
            _ => (self.has_hexahedral_kernel() || mesh.is_simplicial()).then_some(Basis {
                order: order / 2,
                cuts,
            }),
        }
    }

    /// Degrees and spreads are tuned for the time to solution.
    fn smoother<T: Precision>(&mut self, layout: &Rc<Layout>) -> Level<'w, T> {
        let Discretisation {
            network, problem, ..
        } = self.discretisation;
        let (mut level, space) = (self.level(layout), &layout.space);
        let is_finest = Rc::ptr_eq(layout, &self.discretisation.layout);
        if space.mesh().is_simplicial() {
            return level.damping(3, 1.0, 14.0);
        }
        let known = Bricks::<T>::suits(space, self.bilinear)
            .then(|| Bricks::<T>::largest_eigenvalue(space, self.bilinear));
        let largest = known
            .flatten()
            .unwrap_or_else(|| MARGIN * level.spectrum(network.world, layout, LANCZOS_STEPS).end);
        let (degree, spread) = match (space.order(), is_finest, known.is_some()) {
            (1, true, true) => (1, 2.5),
            (1, true, false) if problem.components == 1 => (1, 4.0),
            (1, _, true) => (2, 3.5),
            (1..=2, ..) => (2, 5.0),
            _ => (3, 10.0),
        };
        level.damping(degree, largest, spread)
    }

    fn geometry(&mut self) -> Rc<Geometry> {
        self.geometry
            .get_or_insert_with(|| {
                Rc::new(Geometry::new(&self.vertices, &self.discretisation.problem))
            })
            .clone()
    }

    fn level<T: Precision>(&mut self, layout: &Rc<Layout>) -> Level<'w, T> {
        let mut diagonal = Vector::new(self.discretisation.problem.components * layout.nodes());
        let operator = self.operator(layout, &mut diagonal);
        layout.clear_boundary(&mut diagonal);
        Level::new(operator, diagonal)
    }

    /// Also fills the diagonal that its smoother divides by.
    fn operator<T: Precision>(
        &mut self,
        layout: &Rc<Layout>,
        entries: &mut [T],
    ) -> Box<dyn Operator<T> + 'w> {
        let Discretisation {
            network, problem, ..
        } = self.discretisation;
        let (space, components) = (&layout.space, problem.components);
        let wide_loop = || CellLoop::wide(*network, layout, components);
        if Bricks::<T>::suits(space, self.bilinear) {
            let mut bricks = Bricks::new(wide_loop(), self.bilinear);
            bricks.diagonal(entries);
            return Box::new(bricks);
        }
        let geometry = self.geometry();
        let corners = Corners {
            geometry: geometry.clone(),
            scaling: Some((problem.origin, 1.0 / problem.size)),
        };
        if space.mesh().is_simplicial() {
            let mut simplices = Simplices::new(
                CellLoop::new(*network, layout, components),
                corners,
                self.bilinear,
            );
            simplices.l1_diagonal(entries);
            return Box::new(simplices);
        } else if Centred::<T>::suits(space, self.bilinear) {
            let mut centred = Centred::new(wide_loop(), corners, self.bilinear);
            centred.diagonal(entries);
            return Box::new(centred);
        }
        let points = space.order() + 1;
        let quadrature = Quadrature::new(
            &self.vertices.space,
            &geometry.positions,
            &[],
            space.basis,
            points,
        );
        let (mut wide, scale) = (Vector::new(entries.len()), 1.0 / problem.size);
        diagonal(
            &mut CellLoop::new(*network, layout, components),
            &quadrature,
            self.discretisation.bilinear,
            &mut wide,
        );
        entrywise!(entries | wide => *entries = T::of(scale * wide));
        Box::new(MatrixFree::new(wide_loop(), corners, self.bilinear, points))
    }
}
