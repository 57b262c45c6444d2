//! Reference elements: basis functions and their derivatives at quadrature points.

use itertools::iproduct;
use kernels::polynomials::{gauss, lagrange, nodes};
use mesh::{SIMPLEX_EDGES, Shape};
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

/// From the nodes of one order to those of a higher one.
pub fn interpolation(shape: Shape, from: usize, to: usize) -> Factors {
    if shape.is_tensor() {
        return vec![line(from, nodes(to).into_iter(), 0); shape.dimension()];
    }
    let corners = shape.corners();
    let ends = (0..corners)
        .map(|corner| [corner; 2])
        .chain(SIMPLEX_EDGES)
        .take(shape.nodes(to));
    vec![matrix(ends.map(|ends| {
        (0..corners)
            .map(|corner| ends.iter().filter(|&&end| end == corner).count() as f64 / 2.0)
            .collect()
    }))]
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
    let corners = linear
        .iter()
        .map(|&corner| times(corner, one_minus(&[corner, corner]).map(|x| -x)));
    let edges = SIMPLEX_EDGES
        .iter()
        .map_while(|&[a, b]| Some(times(*linear.get(a)?, *linear.get(b)?).map(|x| 4.0 * x)));
    corners.chain(edges).collect()
}
