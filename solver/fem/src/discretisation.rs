//! A problem on this rank's subdomain, at one order: its nodes, its load and its integrals.

use std::rc::Rc;

use comm::{ExactSum, World};
use kernels::forms::Bilinear;
use kernels::simd::{Arithmetic, Lanes, dot};
use kernels::{each, on_lanes};
use mesh::{Basis, RangeSet, Subdomain};
use protocol::case::{Case, HaloMethod};

use crate::cells::{CellLoop, Combine, Geometry, Quadrature, chunks};
use crate::layout::{Layout, Network};
use crate::problem::Problem;
use crate::threads::{self, take};
use crate::vector::Vector;

pub struct Discretisation<'w> {
    pub network: Network<'w>,
    pub problem: Problem,
    pub bilinear: Bilinear,
    /// Gauss points a direction.
    pub points: usize,
    pub subdomain: Subdomain,
    pub layout: Rc<Layout>,
    pub geometry: Rc<Geometry>,
}

/// The solution before a time step.
pub struct Previous<'a> {
    pub step: u64,
    pub solution: &'a [f64],
}

/// Integrals over the mesh. Those of errors are zero without an exact solution.
pub struct Integrals {
    /// Of the sum of the components.
    pub solution: f64,
    pub l2_error: f64,
    /// How far the interpolant is from the exact solution, in the operator's own norm.
    pub interpolation_error: f64,
}

impl<'w> Discretisation<'w> {
    pub fn new(world: &'w World, case: &Case, problem: Problem, subdomain: Subdomain) -> Self {
        let network = Network {
            world,
            method: case.halo.unwrap_or(HaloMethod::Nonblocking),
        };
        let (basis, points) = (
            Basis {
                order: case.order(),
                cuts: subdomain.mesh().cuts(),
            },
            case.quadrature(),
        );
        let geometry = Rc::new(Geometry::new(&Layout::new(&subdomain, 1), &problem));
        let layout = if basis.steps() == 1 {
            geometry.layout.clone()
        } else {
            Layout::with_basis(&subdomain, basis)
        };
        let bilinear = Bilinear {
            form: problem.form,
            mass: if case.steps.is_some() {
                problem.rate()
            } else {
                0.0
            },
        };
        Self {
            network,
            problem,
            bilinear,
            points,
            subdomain,
            layout,
            geometry,
        }
    }

    pub fn order(&self) -> usize {
        self.layout.space.order()
    }

    pub fn vector(&self) -> Vector<f64> {
        Vector::new(self.problem.components * self.layout.nodes())
    }

    pub fn cell_loop(&self) -> CellLoop<'w, f64> {
        CellLoop::new(self.network, &self.layout, self.problem.components)
    }

    pub fn quadrature(&self, points: usize) -> Quadrature<'_> {
        Quadrature::new(
            &self.geometry.layout.space,
            &self.geometry.positions,
            &self.geometry.materials,
            self.layout.space.basis,
            points,
        )
    }

    /// Gauss points a direction that integrate the basis functions themselves exactly.
    fn points_for_basis(&self) -> usize {
        match self.subdomain.mesh().is_simplicial() {
            true => self.order() / 2 + 1,
            false => self.order() + 1,
        }
    }

    pub fn diagonal(&self, diagonal: &mut [f64]) {
        crate::cells::diagonal(
            &mut self.cell_loop(),
            &self.quadrature(self.points),
            self.bilinear,
            diagonal,
        );
    }

    /// Lends the position of each node, as a vector with three components.
    pub fn with_positions<R>(&self, work: impl FnOnce(&dyn Fn(usize) -> [f64; 3]) -> R) -> R {
        self.geometry.at_nodes(self.network, &self.layout, work)
    }

    /// The problem's known values at the nodes, component after component.
    pub fn known_values(&self, nodes: &RangeSet) -> Vector<f64> {
        let mut values = Vector::new(self.problem.components * nodes.len());
        if let Some(user) = &self.problem.user {
            let space = &self.layout.space;
            for (index, node) in nodes.spans().flatten().enumerate() {
                let condition = space.numbering.fixed_by(space.nodes.member(node));
                for (c, value) in values
                    .iter_mut()
                    .skip(index)
                    .step_by(nodes.len())
                    .enumerate()
                {
                    *value = condition.map_or(0.0, |condition| user.fixed[condition][c]);
                }
            }
            return values;
        }
        self.with_positions(|position| {
            for (c, values) in values.chunks_mut(nodes.len().max(1)).enumerate() {
                let mut positions = nodes.spans().flatten().map(position);
                for values in values.chunks_mut(256) {
                    self.problem.known_values(
                        c,
                        &positions.by_ref().take(values.len()).collect::<Vec<_>>(),
                        values,
                    );
                }
            }
        });
        values
    }

    /// The right-hand side before boundary values: of the steady problem, or of an implicit Euler step.
    ///
    /// A manufactured source takes the step's own difference quotient, so time adds no error.
    pub fn load(&self, previous: Option<Previous>, load: &mut [f64]) {
        let (problem, space, rate) = (&self.problem, &self.layout.space, self.bilinear.mass);
        let [before, now] = previous.as_ref().map_or([1.0; 2], |previous| {
            [previous.step, previous.step + 1].map(Problem::amplitude)
        });
        let points = match previous {
            None if !problem.has_exact_solution() && space.basis.cuts > 1 => {
                self.points_for_basis()
            }
            _ => self.points,
        };
        let (quadrature, components) = (self.quadrature(points), problem.components);
        let constant = problem.constant_source();
        self.cell_loop().run(
            load,
            Combine::Sum,
            quadrature.spare_rows(components)
                + if previous.is_some() {
                    components * space.width
                } else {
                    0
                },
            |chunk, rows, mut spare| {
                let nodal = previous.as_ref().map(|previous| {
                    let nodal = take(&mut spare, rows.len());
                    chunk.gather(space, previous.solution, nodal);
                    &*nodal
                });
                rows.fill(0.0);
                quadrature.for_each_cell(chunk, spare, |mut points| {
                    let x = problem.has_exact_solution().then(|| points.positions());
                    let mut fields = match nodal {
                        None => points.fields(components),
                        Some(nodal) => points.evaluate(0, nodal),
                    };
                    on_lanes!(|zero: f64| for (point, _, at) in points.each(zero) {
                        let (jacobian, weight) = points.jacobian(zero, point, at);
                        let [u, f] = match &x {
                            Some(x) => problem
                                .solution_and_source(each!(i in 0..3 => zero.load(&x[i][at..]))),
                            None => [[zero; 3], each!(c in 0..3 => zero.splat(constant[c]))],
                        };
                        for (c, field) in fields.iter_mut().enumerate() {
                            let mut source = zero.splat(now) * f[c];
                            if previous.is_some() {
                                source = u[c]
                                    .fma(zero.splat(now - before), zero.load(&field[at..]))
                                    .fma(zero.splat(rate), source);
                            }
                            (source * weight * jacobian.volume).store(&mut field[at..]);
                        }
                    });
                    for (field, rows) in fields
                        .iter()
                        .zip(rows.chunks_exact_mut(rows.len() / components))
                    {
                        points.integrate(0, field, rows);
                    }
                });
            },
        );
        if let Some(user) = &problem.user {
            crate::surface_loads::add(space, &user.loads, now, self.points, load);
        }
    }

    /// `interpolant` is that of the exact solution, which is `amplitude` times the problem's.
    pub fn integrals(
        &self,
        solution: &[f64],
        interpolant: Option<&[f64]>,
        amplitude: f64,
    ) -> Integrals {
        const WIDTH: usize = 32;
        let (problem, space, bilinear) = (&self.problem, &self.layout.space, self.bilinear);
        let components = problem.components;
        // An error is one degree past what the operator's rule integrates.
        let quadrature =
            self.quadrature(interpolant.map_or(self.points_for_basis(), |_| self.order() + 2));
        let parts = threads::run(threads::parts(space.cells.len(), space.width), |part| {
            let mut spare = Vector::new(
                (quadrature.spare_rows(6 * components) + 2 * components * space.width + 3) * WIDTH,
            );
            let mut sums = [ExactSum::default(); 3];
            for chunk in &chunks(space, [part], WIDTH) {
                let mut spare = &mut spare[..];
                let [nodal, near] = [Some(solution), interpolant].map(|vector| {
                    let rows = take(&mut spare, components * space.nodes_of(chunk.shape) * WIDTH);
                    vector.inspect(|vector| chunk.gather(space, vector, rows));
                    &*rows
                });
                let cell_sums = take(&mut spare, 3 * WIDTH);
                cell_sums.fill(0.0);
                quadrature.for_each_cell(chunk, spare, |mut points| {
                let values = points.evaluate(0, nodal);
                let exact = interpolant.map(|_| {
                    (
                        points.positions(),
                        (0..=points.dimension())
                            .map(|what| points.evaluate(what, near))
                            .collect::<Vec<_>>(),
                    )
                });
                on_lanes!(|zero: f64| for (point, lane, at) in points.each(zero) {
                    let (jacobian, weight) = points.jacobian(zero, point, at);
                    let (mut terms, mut miss) = ([zero; 3], [[zero; 3]; 3]);
                    for c in 0..components {
                        let value = zero.load(&values[c][at..]);
                        terms[0] = terms[0] + value;
                        let Some((x, near)) = &exact else { continue };
                        let (u, amplitude) = (
                            problem.exact(c, each!(i in 0..3 => zero.load(&x[i][at..]))),
                            zero.splat(amplitude),
                        );
                        let gradient = jacobian.gradient(each!(d in 0..3 => if d + 1 < near.len() { zero.load(&near[d + 1][c][at..]) } else { zero }));
                        let (error, gap, inverse) = (
                            value - amplitude * u.value,
                            zero.load(&near[0][c][at..]) - amplitude * u.value,
                            zero.splat(1.0) / jacobian.volume,
                        );
                        miss[c] =
                            each!(i in 0..3 => gradient[i] * inverse - amplitude * u.gradient[i]);
                        terms[1] = error.fma(error, terms[1]);
                        terms[2] = (gap * gap).fma(zero.splat(bilinear.mass), terms[2]);
                    }
                    let flux = bilinear.form.flux(miss);
                    terms[2] = terms[2]
                        + dot(flux[0], miss[0])
                        + dot(flux[1], miss[1])
                        + dot(flux[2], miss[2]);
                    for (term, sums) in terms.into_iter().zip(cell_sums.chunks_exact_mut(WIDTH)) {
                        term.fma(weight * jacobian.volume, zero.load(&sums[lane..]))
                            .store(&mut sums[lane..]);
                    }
                });
                });
                for (sum, cell_sums) in sums
                    .iter_mut()
                    .zip(cell_sums.chunks_exact(WIDTH))
                    .take(if interpolant.is_some() { 3 } else { 1 })
                {
                    cell_sums[..chunk.cells]
                        .iter()
                        .for_each(|&term| sum.add(term));
                }
                telemetry::status::progress();
            }
            sums
        });
        let sums = [0, 1, 2].map(|what| {
            parts
                .iter()
                .fold(ExactSum::default(), |sum, part| sum.merge(part[what]))
        });
        let sums = self.network.world.sums(&sums);
        Integrals {
            solution: sums[0],
            l2_error: sums[1].sqrt(),
            interpolation_error: sums[2].abs().sqrt(),
        }
    }
}
