//! Sparse rows for every node that a rank holds.
//!
//! A rank also assembles the layer of ghost cells around its own, in cell order. Its rows are then
//! whole without a message, and have the same bits as on any other rank that holds them.

use comm::{Halo, Link};
use itertools::{Itertools, iproduct};
use kernels::forms::{Bilinear, Form};
use kernels::simd::Lanes;
use kernels::{each, on_lanes};
use mesh::{Overlap, RangeSet, Space};
use ndarray::Array2;
use sprs::CsMatI;

use super::pattern::Pattern;
use crate::cells::{Geometry, Points, Quadrature, chunks};
use crate::discretisation::Discretisation;
use crate::layout::{Layout, Network, in_each_component};
use crate::vector::Vector;

/// Cells in a chunk.
const WIDTH: usize = 16;

pub struct Assembly {
    pub overlap: Overlap,
    /// Rows and columns are the unknowns of the overlapping space. Rows of ghost nodes are empty.
    pub matrix: CsMatI<f64, u32, usize>,
    /// The rank's own nodes, in the overlapping space.
    pub own: RangeSet,
    pub components: usize,
}

impl Assembly {
    /// On `layout`, which may be coarser than the discretisation's own.
    pub fn new(discretisation: &Discretisation, layout: &Layout) -> Self {
        let components = discretisation.problem.components;
        let points = discretisation.points - (discretisation.order() - layout.space.order());
        let overlap = Overlap::new(&layout.space, &layout.interface);
        let (space, own) = (
            &overlap.space,
            overlap.space.nodes.indices_of(&layout.space.nodes),
        );
        let vertices = (space.order() > 1).then(|| Space::new(space.mesh(), &space.cells, 1));
        let vertices = vertices.as_ref().unwrap_or(space);
        let positions = Geometry::positions(vertices);
        let materials = discretisation.problem.materials(vertices);
        let quadrature = Quadrature::new(vertices, &positions, &materials, space.basis, points);
        let bases = quadrature
            .rules()
            .iter()
            .map(|(_, rule)| rule.element.dense())
            .collect_vec();

        let pattern = Pattern::new(space, &own);
        let mut values = vec![0.0; components * components * pattern.entries()];
        let mut spare = Vector::new(quadrature.spare_rows(4 * components) * WIDTH);
        let mut cell_matrices = Vector::new((components * space.width).pow(2) * WIDTH);
        for chunk in chunks(space, std::iter::once(0..space.cells.len()), WIDTH) {
            quadrature.for_each_cell(&chunk, &mut spare, |points| {
                integrate(
                    points,
                    &bases,
                    discretisation.bilinear,
                    components,
                    &mut cell_matrices,
                )
            });
            pattern.add(space, components, &chunk, &cell_matrices, &mut values);
            telemetry::status::progress();
        }
        let matrix = pattern.into_matrix(components, values);
        Self {
            overlap,
            matrix,
            own,
            components,
        }
    }

    /// The exchange that brings the ghost nodes' values, link by link as in `ghosts`.
    pub fn halo<'w, T: bytemuck::Pod>(
        &self,
        network: Network<'w>,
        components: usize,
    ) -> Halo<'w, T> {
        network.halo(self.overlap.links.iter().map(|link| Link {
            rank: link.rank,
            sends: in_each_component(&link.sends, components, self.own.len()).collect(),
            receives: components * link.receives.len(),
        }))
    }

    /// Extends a value for each of the rank's nodes to the overlapping space. Collective.
    pub fn with_ghosts(&self, network: Network, own: &[u64]) -> Vec<u64> {
        let (mut all, mut halo) = (
            vec![0; self.overlap.space.nodes.len()],
            self.halo(network, 1),
        );
        self.own
            .spans()
            .flatten()
            .zip(own)
            .for_each(|(node, &value)| all[node] = value);
        halo.exchange(own, || ());
        for (link, ghosts) in self.ghosts(1).enumerate() {
            ghosts
                .zip(halo.received(link))
                .for_each(|(node, &value)| all[node] = value);
        }
        all
    }

    /// The columns that the values of each link belong to.
    pub fn ghosts(&self, components: usize) -> impl Iterator<Item = impl Iterator<Item = usize>> {
        self.overlap.links.iter().map(move |link| {
            in_each_component(&link.receives, components, self.overlap.space.nodes.len()).flatten()
        })
    }

    /// The matrix's row for each entry of one of the rank's vectors.
    pub fn own_rows(&self) -> impl Iterator<Item = usize> {
        in_each_component(&self.own, self.components, self.overlap.space.nodes.len()).flatten()
    }

    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        self.matrix
            .outer_view(row)
            .expect("a row of the matrix")
            .into_raw_storage()
    }
}

/// Fills the cells' matrices, column after column.
fn integrate(
    mut points: Points,
    bases: &[Vec<Array2<f64>>],
    bilinear: Bilinear,
    components: usize,
    matrices: &mut [f64],
) {
    let (basis, dimension) = (&bases[points.rule_index], points.dimension());
    let (nodes, mut fields) = (basis[0].ncols(), points.fields(4 * components));
    for ((trial, node), column) in iproduct!(0..components, 0..nodes)
        .zip(matrices.chunks_exact_mut(components * nodes * WIDTH))
    {
        on_lanes!(|zero: f64| for (point, lane, at) in points.each(zero) {
            let (jacobian, weight) = points.jacobian(zero, point, at);
            let derivatives = each!(d in 0..3 => zero.splat(basis.get(d + 1).map_or(0.0, |table| table[(point, node)])));
            let material = points.material(zero, lane);
            let tested = match bilinear.form {
                Form::Diffusion => {
                    [jacobian.weak_form_in(Form::Diffusion, material, weight, [derivatives])[0]; 3]
                }
                form => jacobian.weak_form_in(
                    form,
                    material,
                    weight,
                    each!(c in 0..3 => if c == trial { derivatives } else { [zero; 3] }),
                ),
            };
            (weight * jacobian.volume * zero.splat(bilinear.mass * basis[0][(point, node)]))
                .store(&mut fields[4 * trial][at..]);
            for (fields, tested) in fields.chunks_exact_mut(4).zip(tested) {
                for (field, tested) in fields[1..].iter_mut().zip(tested) {
                    tested.store(&mut field[at..]);
                }
            }
        });
        column.fill(0.0);
        for (c, rows) in column.chunks_exact_mut(nodes * WIDTH).enumerate() {
            for what in usize::from(c != trial || bilinear.mass == 0.0)..=dimension {
                points.integrate(what, fields[4 * c + what], rows);
            }
        }
    }
}
