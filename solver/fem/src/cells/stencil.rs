//! The matrix of a simplex or a macro cell, as far as it is known on the reference cell.
//!
//! The cell's map is affine, so each entry is a sum of ten reference integrals, each times a coefficient
//! of the cell. Many entries have the same ten: a macro cell's few thousand have a hundred or so.

use std::collections::{BTreeMap, HashMap};

use itertools::iproduct;
use kernels::forms::Form;
use kernels::simd::{Real, cross, dot};
use mesh::{Basis, Shape};

use super::element::Element;
use super::subcell::{Subcell, subcells};

/// ∫ ∂ₐφᵢ ∂ᵦφⱼ at `3 a + b`, and last ∫ φᵢ φⱼ.
type Integrals<T> = [T; 10];

pub struct Stencil<T> {
    pub distinct: Vec<Integrals<T>>,
    /// For each node, the columns of its row, each with the place of its integrals in `distinct`.
    pub rows: Vec<Vec<[u16; 2]>>,
}

impl<T: Real> Stencil<T> {
    pub fn new(shape: Shape, basis: Basis, form: Form) -> Self {
        let element = Element::new(shape, basis.order, basis.order + 1);
        let (mut by_tangents, mut entries) = (HashMap::new(), BTreeMap::<_, Integrals<f64>>::new());
        for subcell in subcells(shape, basis) {
            let tangents = tangents(&subcell);
            let matrix = by_tangents
                .entry(tangents.map(|tangent| tangent.map(f64::to_bits)))
                .or_insert_with(|| integrate(&element, tangents));
            for (pair, integrals) in
                iproduct!(subcell.nodes.iter().copied(), subcell.nodes.iter().copied()).zip(matrix)
            {
                let sums = entries.entry(pair).or_default();
                sums.iter_mut()
                    .zip(integrals)
                    .for_each(|(sum, term)| *sum += *term);
            }
        }
        let mut stencil = Self {
            distinct: Vec::new(),
            rows: vec![Vec::new(); shape.nodes(basis.steps())],
        };
        let mut places = HashMap::new();
        for ((row, column), mut integrals) in entries {
            if form == Form::Diffusion {
                // Its coefficients are symmetric in a and b, so more entries can be made equal.
                for (a, b) in [(0, 1), (0, 2), (1, 2)] {
                    let mean = f64::midpoint(integrals[3 * a + b], integrals[3 * b + a]);
                    (integrals[3 * a + b], integrals[3 * b + a]) = (mean, mean);
                }
            }
            // Equal but for rounding. The integrals are fractions with small denominators.
            let place = *places
                .entry(integrals.map(|x| (x * 1e12).round() as i64))
                .or_insert_with(|| {
                    stencil.distinct.push(integrals.map(T::of));
                    stencil.distinct.len() - 1
                });
            stencil.rows[row].push([column as u16, place as u16]);
        }
        stencil
    }
}

/// In the macro cell's reference coordinates. A triangle's third stands across its plane.
fn tangents(Subcell { corners, .. }: &Subcell) -> [[f64; 3]; 3] {
    [1, 2, 3].map(|k| match corners.get(k) {
        Some(corner) => [1, 2, 3].map(|axis| corner[axis] - corners[0][axis]),
        None => [0.0, 0.0, 1.0],
    })
}

/// Over one subcell, row after row.
fn integrate(element: &Element, tangents: [[f64; 3]; 3]) -> Vec<Integrals<f64>> {
    let cofactors = [0, 1, 2].map(|d| cross(tangents[(d + 1) % 3], tangents[(d + 2) % 3]));
    let (volume, tables) = (dot(tangents[0], cofactors[0]), element.dense());
    let nodes = tables[0].ncols();
    let mut matrix = vec![[0.0; 10]; nodes * nodes];
    for (point, weight) in element.weights.iter().enumerate() {
        let gradient = |node| {
            let derivatives =
                [1, 2, 3].map(|d| tables.get(d).map_or(0.0, |table| table[(point, node)]));
            [0, 1, 2]
                .map(|axis| dot(derivatives, cofactors.map(|cofactor| cofactor[axis])) / volume)
        };
        let gradients: Vec<_> = (0..nodes).map(gradient).collect();
        for ((i, j), integrals) in iproduct!(0..nodes, 0..nodes).zip(&mut matrix) {
            for (a, b) in iproduct!(0..3, 0..3) {
                integrals[3 * a + b] += weight * volume * gradients[i][a] * gradients[j][b];
            }
            integrals[9] += weight * volume * tables[0][(point, i)] * tables[0][(point, j)];
        }
    }
    matrix
}
