//! A mesh as a file gives it, before refinement and partitioning.

/// The shape of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Shape {
    Triangle,
    Quadrilateral,
    Tetrahedron,
    Hexahedron,
    Prism,
    Pyramid,
}

impl Shape {
    pub const fn corners(self) -> usize {
        match self {
            Self::Triangle => 3,
            Self::Quadrilateral | Self::Tetrahedron => 4,
            Self::Pyramid => 5,
            Self::Prism => 6,
            Self::Hexahedron => 8,
        }
    }

    pub const fn dimension(self) -> usize {
        match self {
            Self::Triangle | Self::Quadrilateral => 2,
            _ => 3,
        }
    }

    /// The corners of each face, anticlockwise as seen from outside. The faces of a 2D cell are its edges.
    #[rustfmt::skip]
    pub const fn faces(self) -> &'static [&'static [usize]] {
        match self {
            Self::Triangle => &[&[0, 1], &[1, 2], &[2, 0]],
            Self::Quadrilateral => &[&[0, 1], &[1, 2], &[2, 3], &[3, 0]],
            Self::Tetrahedron => &[&[0, 2, 1], &[0, 1, 3], &[0, 3, 2], &[1, 2, 3]],
            Self::Pyramid => &[&[0, 3, 2, 1], &[0, 1, 4], &[1, 2, 4], &[2, 3, 4], &[3, 0, 4]],
            Self::Prism => &[&[0, 2, 1], &[3, 4, 5], &[0, 1, 4, 3], &[1, 2, 5, 4], &[2, 0, 3, 5]],
            Self::Hexahedron => &[
                &[0, 3, 2, 1], &[4, 5, 6, 7], &[0, 1, 5, 4], &[1, 2, 6, 5], &[2, 3, 7, 6], &[3, 0, 4, 7],
            ],
        }
    }
}

/// A positively oriented cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    pub shape: Shape,
    /// Indices of points, in Gmsh's corner order. Unused slots hold `u32::MAX`.
    pub corners: [u32; 8],
}

impl Cell {
    /// The corners without the unused slots.
    pub fn used_corners(&self) -> &[u32] {
        &self.corners[..self.shape.corners()]
    }
}

/// Cells of one dimension and their corners. A 2D mesh lies in the plane z = 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CoarseMesh {
    pub points: Vec<[f64; 3]>,
    pub cells: Vec<Cell>,
    pub groups: Vec<PhysicalGroup>,
    pub simplified: Simplified,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PhysicalGroup {
    pub name: Option<String>,
    pub tag: i64,
    pub dimension: usize,
    /// The corners of each element, as in `Cell`.
    pub elements: Vec<[u32; 8]>,
}

/// What the file held and the mesh does not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Simplified {
    pub was_high_order: bool,
    pub was_periodic: bool,
}

/// The lowest and highest corner of a box around the points.
pub(crate) fn bounds(points: impl Iterator<Item = [f64; 3]>) -> [[f64; 3]; 2] {
    points.fold(
        [[f64::INFINITY; 3], [f64::NEG_INFINITY; 3]],
        |[low, high], point| {
            [
                [0, 1, 2].map(|axis| low[axis].min(point[axis])),
                [0, 1, 2].map(|axis| high[axis].max(point[axis])),
            ]
        },
    )
}
