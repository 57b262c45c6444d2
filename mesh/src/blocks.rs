//! Partitions held as a table with a rank for each block of cells: graph, random, or the user's.

use std::path::Path;

use itertools::Itertools;

use crate::curve::Block;
use crate::lattice::Point;
use crate::mesh::{Mesh, Strip};
use crate::numbering::Numbering;
use crate::partition::{Cuts, Partition};
use crate::ranges::RangeSet;

/// Blocks are single cubes until the table, which every rank holds, would pass this size.
const MOST_BLOCKS: usize = 1 << 16;

pub(crate) struct Table {
    /// Cubes along each side of a block.
    side: u32,
    /// Blocks along each side of a patch.
    counts: Point,
    owners: Vec<u32>,
}

impl Table {
    fn new(mesh: &Mesh, side: u32) -> Self {
        Self {
            side,
            counts: mesh.lattice().map(|cells| cells.div_ceil(side)),
            owners: Vec::new(),
        }
    }

    fn fitted(mesh: &Mesh, ranks: u32) -> Self {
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

    fn blocks<'a>(&self, mesh: &'a Mesh) -> impl Iterator<Item = Block> + 'a {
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

/// A partition that could not be made.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PartitionError(String);

impl Partition {
    /// Scatters the cells, so that every rank talks to every other.
    pub fn random(mesh: &Mesh, ranks: u32, imbalance: f64) -> Self {
        let mut table = Table::fitted(mesh, ranks);
        let cuts = Cuts::new(1 << 32, ranks, imbalance);
        let draw = |block: u64| {
            cuts.part_at(xxhash_rust::xxh3::xxh3_64(&block.to_le_bytes()) % cuts.total) as u32
        };
        table.owners = (0..table.blocks(mesh).count() as u64).map(draw).collect();
        Self::from_table(mesh, table)
    }

    /// METIS's partition of the blocks that share a face. It may leave ranks empty.
    pub fn graph(mesh: &Mesh, ranks: u32, imbalance: f64) -> Result<Self, PartitionError> {
        let mut table = Table::fitted(mesh, ranks);
        let numbering = Numbering::new(&mesh.with_lattice(table.counts), 1);
        let blocks = numbering.mesh();
        let unit = mesh.cells().div_ceil(1 << 28);
        let (mut filled, mut weights, mut starts, mut corners) =
            (Vec::new(), Vec::new(), vec![0], Vec::new());
        for (index, block) in table.blocks(mesh).enumerate() {
            table.owners.push(0);
            let cube = block
                .cubes
                .each_ref()
                .map(|cubes| cubes.start / table.side..cubes.start / table.side + 1);
            let cells = blocks
                .cells_in(block.patch, cube)
                .map(|id| blocks.strip_at(id.start, 1));
            corners.extend(
                cells
                    .flat_map(|cell| numbering.nodes(cell))
                    .sorted()
                    .dedup()
                    .map(|node| node as metis::Idx),
            );
            if block.cells(mesh) > 0 {
                filled.push(index);
                weights.push(block.cells(mesh).div_ceil(unit) as metis::Idx);
                starts.push(corners.len() as metis::Idx);
            }
        }
        // METIS cannot cut fewer than a few blocks a part, and says so on standard output.
        if ranks == 1 || filled.len() < 4 * ranks as usize || imbalance >= f64::from(ranks) {
            return Ok(Self::geometric(mesh, ranks, imbalance));
        }
        let cuts = Cuts::new(1 << 32, ranks, imbalance);
        let shares: Vec<_> = (0..cuts.parts)
            .map(|part| cuts.stretch(part).count() as metis::Real / cuts.total as metis::Real)
            .collect();
        let failed = |error: &dyn std::error::Error| {
            PartitionError(format!("METIS could not partition the mesh: {error}"))
        };
        let dual = metis::mesh_to_dual(&starts, &corners, mesh.dimension() as metis::Idx)
            .map_err(|error| failed(&error))?;
        let graph = metis::Graph::new(1, ranks as metis::Idx, dual.xadj(), dual.adjncy())
            .map_err(|error| failed(&error))?;
        let mut parts = vec![0; filled.len()];
        graph
            .set_vwgt(&weights)
            .set_tpwgts(&shares)
            .part_kway(&mut parts)
            .map_err(|error| failed(&error))?;
        for (index, part) in filled.into_iter().zip(parts) {
            table.owners[index] = part as u32;
        }
        Ok(Self::from_table(mesh, table))
    }

    /// Reads a rank for each cell of the mesh before its `refinements`: in the order of the mesh
    /// file, or for the cube with x counting fastest.
    pub fn read(
        mesh: &Mesh,
        refinements: u32,
        ranks: u32,
        path: &Path,
    ) -> Result<Self, PartitionError> {
        let bad = |cause: String| PartitionError(format!("{}: {cause}", path.display()));
        let text = std::fs::read_to_string(path).map_err(|error| bad(error.to_string()))?;
        let mut owners = Vec::new();
        for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
            for word in line.split_whitespace() {
                let rank = word.parse().ok().filter(|&rank: &u32| rank < ranks);
                let expected = || {
                    bad(format!(
                        "line {number}: expected a rank from 0 to {}, found {word:.20}",
                        ranks - 1
                    ))
                };
                owners.push(rank.ok_or_else(expected)?);
            }
        }
        let mut table = Table::new(mesh, 1 << refinements);
        let cells = table
            .counts
            .iter()
            .fold(mesh.patches(), |cells, &count| cells * count as usize);
        if owners.len() != cells {
            return Err(bad(format!(
                "holds {} ranks, but the unrefined mesh has {cells} cells",
                owners.len()
            )));
        }
        table.owners = match mesh.file() {
            Some(file) => file
                .file_index
                .iter()
                .map(|&cell| owners[cell as usize])
                .collect(),
            None => owners,
        };
        Ok(Self::from_table(mesh, table))
    }
}
