//! How each shape sits in a lattice of cubes, which is how it is refined.
//!
//! A patch refined `n` times along an edge fills all or part of an `n`-cube: a tetrahedron the part
//! x ≥ y ≥ z, a triangle or prism x ≥ y, a pyramid x, y ≥ z. Each small cube is cut into the same
//! few *kinds* of cell, and those that lie inside the patch are its cells.

use crate::coarse::Shape;

/// A lattice point, or the cube whose lowest corner it is.
pub type Point = [u32; 3];

/// The most kinds of cell in one cube.
pub(crate) const KINDS: usize = 6;

/// A cell in the unit cube. Corners are in Gmsh's order, with bits 1, 2 and 4 for x, y and z.
pub(crate) struct Kind {
    pub shape: Shape,
    corners: &'static [u8],
}

impl Kind {
    pub fn corners(&self) -> impl Iterator<Item = Point> + '_ {
        self.corners
            .iter()
            .map(|&bits| [0, 1, 2].map(|axis| u32::from(bits >> axis & 1)))
    }
}

pub(crate) fn add(a: Point, b: Point) -> Point {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

impl Shape {
    pub const ALL: [Self; 6] = [
        Self::Triangle,
        Self::Quadrilateral,
        Self::Tetrahedron,
        Self::Hexahedron,
        Self::Prism,
        Self::Pyramid,
    ];

    pub const fn is_tensor(self) -> bool {
        matches!(self, Self::Quadrilateral | Self::Hexahedron)
    }

    pub const fn is_simplex(self) -> bool {
        matches!(self, Self::Triangle | Self::Tetrahedron)
    }

    pub const fn highest_order(self) -> usize {
        match self {
            Self::Quadrilateral | Self::Hexahedron => 8,
            Self::Triangle | Self::Tetrahedron => 3,
            Self::Prism | Self::Pyramid => 1,
        }
    }

    /// With this many steps from node to node along an edge.
    #[inline]
    pub const fn nodes(self, steps: usize) -> usize {
        let line = steps + 1;
        match self {
            Self::Hexahedron => line * line * line,
            Self::Quadrilateral => line * line,
            Self::Tetrahedron => line * (line + 1) * (line + 2) / 6,
            Self::Triangle => line * (line + 1) / 2,
            Self::Prism | Self::Pyramid => self.corners(),
        }
    }

    /// The first kind is the patch itself.
    pub(crate) fn kinds(self) -> &'static [Kind] {
        macro_rules! kinds {
            ($($shape:ident $corners:expr),*) => { &[$(Kind { shape: Shape::$shape, corners: &$corners }),*] };
        }
        match self {
            Self::Triangle => kinds![Triangle [0, 1, 3], Triangle [0, 3, 2]],
            Self::Quadrilateral => kinds![Quadrilateral [0, 1, 3, 2]],
            Self::Hexahedron => kinds![Hexahedron [0, 1, 3, 2, 4, 5, 7, 6]],
            Self::Prism => kinds![Prism [0, 1, 3, 4, 5, 7], Prism [0, 3, 2, 4, 7, 6]],
            Self::Tetrahedron => kinds![
                Tetrahedron [0, 1, 3, 7], Tetrahedron [0, 2, 6, 7], Tetrahedron [0, 4, 5, 7],
                Tetrahedron [0, 5, 1, 7], Tetrahedron [0, 3, 2, 7], Tetrahedron [0, 6, 4, 7]
            ],
            Self::Pyramid => kinds![
                Pyramid [0, 1, 3, 2, 7], Pyramid [4, 6, 7, 5, 0], Tetrahedron [0, 5, 1, 7], Tetrahedron [0, 2, 6, 7]
            ],
        }
    }

    /// The lowest x at which the row of cubes (y, z) holds a cell of this kind, if it ever does.
    pub(crate) fn row_start(self, kind: &Kind, y: u32, z: u32) -> Option<u32> {
        if self.is_tensor() {
            return Some(0);
        }
        let mut start = 0;
        for [x, y, z] in kind.corners().map(|corner| add(corner, [0, y, z])) {
            if y < z && matches!(self, Self::Tetrahedron | Self::Pyramid) {
                return None;
            }
            start = start.max(if self == Self::Pyramid { z } else { y }.saturating_sub(x));
        }
        Some(start)
    }

    /// The kinds of cell that the patch has in this cube, by number.
    pub(crate) fn kinds_in(self, [x, y, z]: Point) -> impl Iterator<Item = usize> {
        let kinds = self.kinds();
        (0..kinds.len()).filter(move |&kind| {
            self.row_start(&kinds[kind], y, z)
                .is_some_and(|start| start <= x)
        })
    }

    /// The cells that one cell becomes when each edge is cut in `n`.
    pub(crate) fn descendants(self, n: u64) -> u64 {
        match self {
            Self::Pyramid => (4 * n.pow(3) - n) / 3,
            _ => n.pow(self.dimension() as u32),
        }
    }

    /// The corners' shares in a point of a lattice with `steps` steps an edge. They are exact
    /// where `steps` is a power of two, and a share of zero is always exact.
    pub(crate) fn weights(self, point: Point, steps: u32) -> [f64; 8] {
        let [x, y, z] = point.map(|x| f64::from(x) / f64::from(steps));
        let square = |x: f64, y: f64, side: f64| {
            [
                (side - x) * (side - y),
                x * (side - y),
                x * y,
                (side - x) * y,
            ]
        };
        let triangle = [1.0 - x, x - y, y, 0.0];
        let (base, top) = match self {
            Self::Triangle | Self::Prism => (triangle, 3),
            Self::Quadrilateral | Self::Hexahedron => (square(x, y, 1.0), 4),
            Self::Tetrahedron => return [1.0 - x, x - y, y - z, z, 0.0, 0.0, 0.0, 0.0],
            Self::Pyramid => {
                let [a, b, c, d] =
                    square(x - z, y - z, 1.0 - z).map(|w| if w == 0.0 { w } else { w / (1.0 - z) });
                return [a, b, c, d, z, 0.0, 0.0, 0.0];
            }
        };
        let mut weights = [0.0; 8];
        for corner in 0..top {
            weights[corner] = base[corner] * (1.0 - z);
            weights[corner + top] = base[corner] * z;
        }
        weights
    }

    /// Whether a point of the shape's lattice lies strictly inside it.
    pub(crate) fn holds_inside(self, [x, y, z]: Point, steps: u32) -> bool {
        let is_inner = |t: u32| 0 < t && t < steps;
        let is_in_base = match self {
            Self::Quadrilateral | Self::Hexahedron => true,
            Self::Triangle | Self::Prism => y < x,
            Self::Tetrahedron => y < x && z < y,
            Self::Pyramid => z < x.min(y),
        };
        is_in_base && is_inner(x) && is_inner(y) && (self.dimension() == 2 || is_inner(z))
    }

    /// How many lattice points lie strictly inside.
    pub(crate) fn inner_points(self, steps: u32) -> u64 {
        let m = u64::from(steps) - 1;
        match self {
            Self::Triangle => choose2(m),
            Self::Quadrilateral => m * m,
            Self::Tetrahedron => choose3(m),
            Self::Hexahedron => m * m * m,
            Self::Prism => m * choose2(m),
            Self::Pyramid => squares_below(m),
        }
    }

    /// Numbers the inner points. On tensor shapes the same node of neighbouring cells along x gets
    /// consecutive numbers, so that a vector load fetches it for several cells.
    pub(crate) fn inner_index(self, point: Point, steps: u32, order: u32) -> u64 {
        let m = u64::from(steps) - 1;
        let [x, y, z] = point.map(|x| u64::from(x.saturating_sub(1)));
        let along = u64::from(point[0] % order * (steps / order) + point[0] / order) - 1;
        match self {
            Self::Triangle => choose2(x) + y,
            Self::Quadrilateral | Self::Hexahedron => (z * m + y) * m + along,
            Self::Tetrahedron => choose3(x) + choose2(y) + z,
            Self::Prism => z * choose2(m) + choose2(x) + y,
            Self::Pyramid => {
                let side = m - z - 1;
                squares_below(side) + (y - z - 1) * side + (x - z - 1)
            }
        }
    }
}

fn choose2(n: u64) -> u64 {
    n * n.saturating_sub(1) / 2
}

fn choose3(n: u64) -> u64 {
    choose2(n) * n.saturating_sub(2) / 3
}

fn squares_below(n: u64) -> u64 {
    choose2(n) * (2 * n).saturating_sub(1) / 3
}
