//! The diagonal of the operator, without its matrix.

use itertools::Itertools;
use kernels::forms::{Bilinear, Form};
use kernels::simd::{Lanes, dot};
use kernels::{each, on_lanes};

use super::cell_loop::{CellLoop, Combine};
use super::points::Quadrature;
use super::small_matrix::SmallMatrix;

/// An entry is a sum of products of two derivatives of one basis function, and such a product
/// factorises as the derivatives do. The pair (0, 0) stands for the values, in the mass term.
pub fn diagonal(
    cell_loop: &mut CellLoop<f64>,
    quadrature: &Quadrature,
    bilinear: Bilinear,
    diagonal: &mut [f64],
) {
    let (components, dimension) = (
        cell_loop.components,
        cell_loop.layout.space.mesh().dimension(),
    );
    let derivatives = (1..=dimension).flat_map(|d| (d..=dimension).map(move |e| (d, e)));
    let pairs = derivatives
        .chain((bilinear.mass != 0.0).then_some((0, 0)))
        .collect_vec();
    let tables = quadrature.rules().iter().map(|(_, rule)| {
        let tables = &rule.element.tables;
        pairs
            .iter()
            .map(|&(d, e)| {
                SmallMatrix::transposed(
                    &tables[d]
                        .iter()
                        .zip(&tables[e])
                        .map(|(a, b)| a * b)
                        .collect_vec(),
                )
            })
            .collect_vec()
    });
    let tables = tables.collect_vec();
    cell_loop.run(
        diagonal,
        Combine::Sum,
        quadrature.spare_rows(pairs.len()),
        |chunk, rows, spare| {
            rows.fill(0.0);
            quadrature.for_each_cell(chunk, spare, |mut points| {
                let mut fields = points.fields(pairs.len());
                for (c, rows) in rows.chunks_exact_mut(rows.len() / components).enumerate() {
                    on_lanes!(|zero: f64| for (point, lane, at) in points.each(zero) {
                        let (jacobian, weight) = points.jacobian(zero, point, at);
                        let scale = weight / jacobian.volume;
                        let fluxes =
                            each!(e in 0..3 => own_flux(bilinear.form, points.material(zero, lane), c, jacobian.cofactors[e]));
                        for (&(d, e), field) in pairs.iter().zip(&mut fields) {
                            let value = match d {
                                0 => weight * jacobian.volume * zero.splat(bilinear.mass),
                                _ => {
                                    scale
                                        * zero.splat(if d == e { 1.0 } else { 2.0 })
                                        * dot(jacobian.cofactors[d - 1], fluxes[e - 1])
                                }
                            };
                            value.store(&mut field[at..]);
                        }
                    });
                    for (table, field) in tables[points.rule_index].iter().zip(&fields) {
                        points.contract(table, field, rows);
                    }
                }
            });
        },
    );
}

/// The flux of one component when that component alone has a gradient.
#[inline(always)]
fn own_flux<V: Lanes>(form: Form, material: [V; 2], component: usize, gradient: [V; 3]) -> [V; 3] {
    let none = [gradient[0].constant(0.0); 3];
    match component {
        0 => form.flux_in(material, [gradient, none, none])[0],
        1 => form.flux_in(material, [none, gradient, none])[1],
        _ => form.flux_in(material, [none, none, gradient])[2],
    }
}
