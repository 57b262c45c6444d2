//! Reference elements: basis functions and their derivatives at quadrature points.

use itertools::iproduct;
use kernels::polynomials::{gauss, lagrange, nodes};
use mesh::{Basis, Shape, simplex};
use ndarray::Array2;

use super::small_matrix::{Factors, multiplied_out};

pub struct Element {
    pub weights: Vec<f64>,
    /// From nodes to points: the value, then the derivative along each reference axis.
    pub tables: Vec<Factors>,
}

impl Element {
    pub fn new(shape: Shape, order: usize, points: usize) -> Self {
        let dimension = shape.dimension();
        // A simplex is a collapsed cube, and Gauss-Jacobi rules take in the collapse.
        let powers = match shape {
            Shape::Triangle | Shape::Prism => [0, 1, 0],
            Shape::Tetrahedron => [0, 1, 2],
            _ => [0; 3],
        };
        let [xs, ys, zs] = [0, 1, 2].map(|axis| {
            if axis < dimension {
                gauss(points, powers[axis])
            } else {
                vec![(0.0, 1.0)]
            }
        });
        let (places, weights): (Vec<[f64; 3]>, _) = iproduct!(&zs, &ys, &xs)
            .map(|(z, y, x)| ([x.0, y.0, z.0], x.1 * y.1 * z.1))
            .unzip();
        let tables = (0..=dimension).map(|what| match shape.is_tensor() {
            true => (1..=dimension)
                .map(|axis| line(order, xs.iter().map(|x| x.0), usize::from(what == axis)))
                .collect(),
            false => vec![matrix(places.iter().map(|&place| {
                basis(shape, order, place)
                    .iter()
                    .map(|function| function[what])
                    .collect()
            }))],
        });
        Self {
            weights,
            tables: tables.collect(),
        }
    }

    /// The tables with their factors multiplied out.
    pub fn dense(&self) -> Vec<Array2<f64>> {
        self.tables
            .iter()
            .map(|factors| multiplied_out(factors))
            .collect()
    }
}

/// From the nodes of one basis to those of a richer one. On a simplex the first must be of order 1.
pub fn interpolation(shape: Shape, from: Basis, to: Basis) -> Factors {
    if shape.is_tensor() {
        return vec![line(from.order, nodes(to.order).into_iter(), 0); shape.dimension()];
    }
    // In the lattice x ≥ y ≥ z, a hat function falls by the range of 0 and the offsets from its node.
    let in_lattice = |[_, a, b, c]: simplex::Barycentric, scale: usize| {
        [a + b + c, b + c, c].map(|x| i64::from(x) * scale as i64)
    };
    let (coarse, unit) = (simplex::nodes(shape, from.steps()), to.steps() as i64);
    vec![matrix(simplex::nodes(shape, to.steps()).into_iter().map(
        |point| {
            let hat = |&node: &simplex::Barycentric| {
                let [point, node] = [
                    in_lattice(point, from.steps()),
                    in_lattice(node, to.steps()),
                ];
                let offsets = [0, 1, 2].map(|axis| point[axis] - node[axis]).into_iter();
                let range = offsets.clone().fold(0, i64::max) - offsets.fold(0, i64::min);
                (unit - range).max(0) as f64 / unit as f64
            };
            coarse.iter().map(hat).collect()
        },
    ))]
}

fn line(order: usize, points: impl Iterator<Item = f64>, derivative: usize) -> Array2<f64> {
    let nodes = nodes(order);
    matrix(points.map(|t| {
        lagrange(&nodes, t)
            .iter()
            .map(|function| function[derivative])
            .collect()
    }))
}

fn matrix(rows: impl Iterator<Item = Vec<f64>>) -> Array2<f64> {
    let rows: Vec<_> = rows.collect();
    Array2::from_shape_fn((rows.len(), rows[0].len()), |(row, column)| {
        rows[row][column]
    })
}

/// A function's value and its three derivatives.
type Jet = [f64; 4];

fn times(a: Jet, b: Jet) -> Jet {
    std::array::from_fn(|i| {
        if i == 0 {
            a[0] * b[0]
        } else {
            a[0] * b[i] + a[i] * b[0]
        }
    })
}

fn one_minus(terms: &[Jet]) -> Jet {
    std::array::from_fn(|i| f64::from(i == 0) - terms.iter().map(|term| term[i]).sum::<f64>())
}

/// The basis of a shape that is not a tensor product, at a point of the uncollapsed cube.
fn basis(shape: Shape, order: usize, [u, v, w]: [f64; 3]) -> Vec<Jet> {
    let [x, y, z] = match shape {
        Shape::Pyramid => [u, v, w],
        Shape::Tetrahedron => [u * (1.0 - v) * (1.0 - w), v * (1.0 - w), w],
        _ => [u * (1.0 - v), v, w],
    };
    let [x, y, z] = [[x, 1.0, 0.0, 0.0], [y, 0.0, 1.0, 0.0], [z, 0.0, 0.0, 1.0]];
    let below = one_minus(&[z]);
    let linear = match shape {
        Shape::Tetrahedron => vec![one_minus(&[x, y, z]), x, y, z],
        Shape::Prism => iproduct!([below, z], [one_minus(&[x, y]), x, y])
            .map(|(layer, corner)| times(layer, corner))
            .collect(),
        // The usual rational basis, which is polynomial on the cube.
        Shape::Pyramid => {
            let (left, front) = (one_minus(&[x]), one_minus(&[y]));
            [[left, front], [x, front], [x, y], [left, y]]
                .map(|[a, b]| times(times(a, b), below))
                .into_iter()
                .chain([z])
                .collect()
        }
        _ => vec![one_minus(&[x, y]), x, y],
    };
    if order == 1 {
        return linear;
    }
    // Lagrange's function for a node is a product of planes, each through the nodes that it must miss.
    let plane = |corner: Jet, k: u32| -> Jet {
        std::array::from_fn(|i| {
            (order as f64 * corner[i] - if i == 0 { k.into() } else { 0.0 }) / f64::from(k + 1)
        })
    };
    let function = |weights: simplex::Barycentric| {
        let planes = linear
            .iter()
            .zip(weights)
            .flat_map(|(&corner, weight)| (0..weight).map(move |k| plane(corner, k)));
        planes.reduce(times).expect("a node has a weight")
    };
    simplex::nodes(shape, order)
        .into_iter()
        .map(function)
        .collect()
}
