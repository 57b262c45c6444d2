//! Triangles and tetrahedra in barycentric coordinates: their nodes, and the cells of a macro cell.
//!
//! A refined simplex holds only a few shapes of cell. So a mesh of them can be handled in *macro cells*:
//! the cells of a coarser mesh, each standing for all that it is refined into.

use itertools::iproduct;

use crate::coarse::Shape;

/// Each corner's weight in a point, in steps of the lattice. A triangle's fourth is zero.
pub type Barycentric = [u32; 4];

/// The edges that carry the second-order nodes of a simplex, in XDMF's order.
const EDGES: [[usize; 2]; 6] = [[0, 1], [1, 2], [2, 0], [0, 3], [1, 3], [2, 3]];

/// The functions on a cell: polynomials of this order on each of the cells that it stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Basis {
    pub order: usize,
    /// The pieces of each edge: more than one only for a macro cell.
    pub cuts: usize,
}

impl Basis {
    pub fn of_order(order: usize) -> Self {
        Self { order, cuts: 1 }
    }

    /// The steps from node to node along an edge.
    #[inline]
    pub fn steps(self) -> usize {
        self.order * self.cuts
    }
}

/// The nodes of a simplex with this many steps an edge. With one or two, the corners come first.
pub fn nodes(shape: Shape, steps: usize) -> Vec<Barycentric> {
    let (corners, steps) = (shape.corners(), steps as u32);
    if steps <= 2 {
        let ends = (0..corners).map(|corner| [corner; 2]).chain(EDGES);
        let weights = |[a, b]: [usize; 2]| {
            std::array::from_fn(|i| steps * (u32::from(i == a) + u32::from(i == b)) / 2)
        };
        return ends
            .take(shape.nodes(steps as usize))
            .map(weights)
            .collect();
    }
    let depth = if corners == 4 { steps } else { 0 };
    let points = iproduct!(0..=steps, 0..=steps, 0..=depth).filter(|&(x, y, z)| x >= y && y >= z);
    points
        .map(|point| barycentric(point.into(), steps))
        .collect()
}

/// The corners of each cell of a macro cell.
pub fn subcells(shape: Shape, cuts: usize) -> Vec<Vec<Barycentric>> {
    let cuts = cuts as u32;
    let depth = if shape.dimension() == 3 { cuts } else { 1 };
    let cubes = iproduct!(0..cuts, 0..cuts, 0..depth).map(<[u32; 3]>::from);
    let cells = cubes.flat_map(|cube| {
        shape.kinds_in(cube).map(move |kind| {
            let corners = shape.kinds()[kind].corners();
            corners
                .map(|corner| barycentric([0, 1, 2].map(|axis| cube[axis] + corner[axis]), cuts))
                .collect()
        })
    });
    cells.collect()
}

/// The point with these `weights` between some corners.
pub fn between<const N: usize>(corners: &[[u32; N]], weights: Barycentric) -> [u32; N] {
    std::array::from_fn(|axis| {
        corners
            .iter()
            .zip(weights)
            .map(|(corner, weight)| weight * corner[axis])
            .sum()
    })
}

/// Of a point in the part x ≥ y ≥ z of a cube.
fn barycentric([x, y, z]: [u32; 3], steps: u32) -> Barycentric {
    [steps - x, x - y, y - z, z]
}
