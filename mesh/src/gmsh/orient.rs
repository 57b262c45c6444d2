//! Gives a cell positive volume, or says why it can have none.

use std::array::from_fn;

use itertools::{Itertools, iproduct};

use crate::coarse::{Cell, Shape};

type Vector = [f64; 3];

/// A volume this small beside the product of its edges' lengths is rounding error.
const FLAT: f64 = 1e-12;

/// Turns `cell` over if it is inside out. The error completes "element 7 is ...".
pub fn orient(cell: &mut Cell, points: &[Vector]) -> Result<(), &'static str> {
    if !cell
        .used_corners()
        .iter()
        .tuple_combinations()
        .all(|(a, b)| a != b)
    {
        return Err("flat: it uses one node twice");
    }
    let corner = |i: usize| points[cell.corners[i] as usize];
    let edge = |i| from_fn(|axis| corner(i)[axis] - corner(0)[axis]);
    // Every other shape is a hexahedron that is collapsed, or extruded from the plane.
    let sign = match cell.shape {
        Shape::Triangle => volume_sign([edge(1), edge(2), [0.0, 0.0, 1.0]]),
        Shape::Tetrahedron => volume_sign([edge(1), edge(2), edge(3)]),
        Shape::Quadrilateral => trilinear_sign(from_fn(|i| {
            let [x, y, _] = edge(i % 4);
            [x, y, (i / 4) as f64]
        }))?,
        Shape::Hexahedron => trilinear_sign(from_fn(edge))?,
        Shape::Prism => trilinear_sign([0, 1, 2, 2, 3, 4, 5, 5].map(edge))?,
        Shape::Pyramid => trilinear_sign([0, 1, 2, 3, 4, 4, 4, 4].map(edge))?,
    };
    let mirror: &[(usize, usize)] = match (sign, cell.shape) {
        (0, _) => return Err("flat: it encloses nothing"),
        (1, _) => &[],
        (_, Shape::Triangle | Shape::Tetrahedron) => &[(1, 2)],
        (_, Shape::Quadrilateral | Shape::Pyramid) => &[(1, 3)],
        (_, Shape::Prism) => &[(1, 2), (4, 5)],
        (_, Shape::Hexahedron) => &[(1, 3), (5, 7)],
    };
    for &(a, b) in mirror {
        cell.corners.swap(a, b);
    }
    Ok(())
}

/// The sign of the Jacobian at the centre, which it must not oppose at any corner, edge or face.
fn trilinear_sign(corners: [Vector; 8]) -> Result<i8, &'static str> {
    const EDGES: [[(usize, usize); 4]; 3] = [
        [(0, 1), (3, 2), (4, 5), (7, 6)],
        [(0, 3), (1, 2), (4, 7), (5, 6)],
        [(0, 4), (1, 5), (3, 7), (2, 6)],
    ];
    let halves = |a: Vector, b: Vector| [a, from_fn(|axis| 0.5 * (a[axis] + b[axis])), b];
    // The derivative along each direction, at 0, 1/2 and 1 of the two others.
    let [du, dv, dw] = EDGES.map(|edges| {
        let [a, b, c, d] =
            edges.map(|(from, to)| from_fn(|axis| corners[to][axis] - corners[from][axis]));
        let (near, far) = (halves(a, b), halves(c, d));
        from_fn::<_, 3, _>(|i| halves(near[i], far[i]))
    });
    let sign_at = |u: usize, v: usize, w: usize| volume_sign([du[v][w], dv[u][w], dw[u][v]]);
    let centre = sign_at(1, 1, 1);
    if iproduct!(0..3, 0..3, 0..3).all(|(u, v, w)| [0, centre].contains(&sign_at(u, v, w))) {
        Ok(centre)
    } else {
        Err("tangled: part of it is inside out")
    }
}

fn volume_sign(edges: [Vector; 3]) -> i8 {
    let [a, b, c] = edges;
    let volume = a[0] * (b[1] * c[2] - b[2] * c[1])
        + a[1] * (b[2] * c[0] - b[0] * c[2])
        + a[2] * (b[0] * c[1] - b[1] * c[0]);
    let squared_lengths: f64 = edges
        .iter()
        .map(|[x, y, z]| x * x + y * y + z * z)
        .product();
    if volume * volume <= FLAT * FLAT * squared_lengths {
        0
    } else {
        volume.signum() as i8
    }
}
