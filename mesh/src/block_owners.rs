//! A partition held as a rank for each block of cells.

use crate::curve::Block;
use crate::lattice::Point;
use crate::mesh::{Mesh, Strip};
use crate::ranges::RangeSet;

/// Blocks are single cubes until the table, which every rank holds, would pass this size.
const MOST_BLOCKS: usize = 1 << 16;

pub(crate) struct BlockOwners {
    /// Cubes along each side of a block.
    pub side: u32,
    /// Blocks along each side of a patch.
    pub counts: Point,
    pub owners: Vec<u32>,
}

impl BlockOwners {
    pub fn new(mesh: &Mesh, side: u32) -> Self {
        Self {
            side,
            counts: mesh.lattice().map(|cells| cells.div_ceil(side)),
            owners: Vec::new(),
        }
    }

    pub fn fitted(mesh: &Mesh, ranks: u32) -> Self {
        let most = MOST_BLOCKS.max(256 * ranks as usize).max(mesh.patches());
        let fits = |table: &Self| {
            table
                .counts
                .iter()
                .fold(mesh.patches(), |n, &count| n.saturating_mul(count as usize))
                <= most
        };
        (0..32)
            .map(|power| Self::new(mesh, 1 << power))
            .find(fits)
            .expect("whole patches fit")
    }

    pub fn blocks<'a>(&self, mesh: &'a Mesh) -> impl Iterator<Item = Block> + 'a {
        let (side, [nx, ny, nz]) = (self.side, self.counts);
        itertools::iproduct!(0..mesh.patches(), 0..nz, 0..ny, 0..nx).map(move |(patch, z, y, x)| {
            let cubes =
                |axis: usize, at: u32| at * side..mesh.axes[axis].cells.min((at + 1) * side);
            Block::new(mesh, patch, [cubes(0, x), cubes(1, y), cubes(2, z)])
        })
    }

    pub fn owner(&self, cell: Strip) -> u32 {
        let index = (0..3).rev().fold(cell.patch, |index, axis| {
            index * self.counts[axis] as usize + (cell.cube[axis] / self.side) as usize
        });
        self.owners[index]
    }

    pub fn cells(&self, mesh: &Mesh, rank: u32) -> RangeSet {
        let owned = self
            .blocks(mesh)
            .zip(&self.owners)
            .filter(|(_, owner)| **owner == rank);
        owned
            .flat_map(|(block, _)| mesh.cells_in(block.patch, block.cubes))
            .collect()
    }
}
