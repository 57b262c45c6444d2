//! One direction of a patch's lattice, on the finest mesh or a coarsened one.

/// Coarse vertices are a subset of the finest ones: every `stride`-th, with short cells at the ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub cells: u32,
    pub finest: u32,
    stride: u32,
    /// How much shorter than `stride` the first cell is.
    offset: u32,
}

impl Axis {
    pub fn new(cells: u32) -> Self {
        Self {
            cells,
            finest: cells,
            stride: 1,
            offset: 0,
        }
    }

    /// The number that a vertex has on the finest mesh.
    pub fn on_finest(self, vertex: u32) -> u32 {
        (vertex * self.stride)
            .saturating_sub(self.offset)
            .min(self.finest)
    }

    pub fn width(self, cell: u32) -> u32 {
        self.on_finest(cell + 1) - self.on_finest(cell)
    }

    /// Joins cells in pairs. With an odd count the wider end cell stays single, so no sliver builds up.
    pub fn coarsened(self) -> Self {
        let first_is_single = self.cells % 2 == 1 && self.width(0) > self.width(self.cells - 1);
        Self {
            cells: self.cells.div_ceil(2),
            stride: 2 * self.stride,
            offset: self.offset + if first_is_single { self.stride } else { 0 },
            ..self
        }
    }

    /// Where one of these vertices lies on `coarse`, in half cells.
    pub fn in_halves_of(self, coarse: Self, vertex: u32) -> u32 {
        match vertex {
            _ if coarse == self => 2 * vertex,
            0 => 0,
            _ if vertex == self.cells => 2 * coarse.cells,
            _ => vertex + (coarse.offset - self.offset) / self.stride,
        }
    }

    /// The cell of `other` that holds the start of this cell.
    pub fn cell_in(self, other: Self, cell: u32) -> u32 {
        (self.on_finest(cell) + other.offset) / other.stride
    }

    /// The cells of `other` that overlap these.
    pub fn cells_in(self, other: Self, first: u32, len: u32) -> std::ops::Range<u32> {
        self.cell_in(other, first)
            ..(self.on_finest(first + len) - 1 + other.offset) / other.stride + 1
    }
}
