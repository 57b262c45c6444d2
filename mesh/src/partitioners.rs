//! The partitioners that give each block of cells a rank: random, METIS, or the user's file.

use std::path::Path;

use itertools::Itertools;

use crate::block_owners::BlockOwners;
use crate::cuts::Cuts;
use crate::mesh::Mesh;
use crate::numbering::Numbering;
use crate::partition::Partition;

/// A partition that could not be made.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PartitionError(String);

impl Partition {
    /// Scatters the cells, so that every rank talks to every other.
    pub fn random(mesh: &Mesh, ranks: u32, imbalance: f64) -> Self {
        let mut table = BlockOwners::fitted(mesh, ranks);
        let cuts = Cuts::new(1 << 32, ranks, imbalance);
        let draw = |block: u64| {
            cuts.part_at(xxhash_rust::xxh3::xxh3_64(&block.to_le_bytes()) % cuts.total) as u32
        };
        table.owners = (0..table.blocks(mesh).count() as u64).map(draw).collect();
        Self::from_table(mesh, table)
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
        let mut table = BlockOwners::new(mesh, 1 << refinements);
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

/// The blocks of cells that METIS partitions. One rank runs it, and all take its answer.
pub struct BlockGraph<'a> {
    mesh: &'a Mesh,
    table: BlockOwners,
    cuts: Cuts,
}

impl<'a> BlockGraph<'a> {
    /// `None` where METIS has nothing to do, or fewer than the few blocks a part that it needs.
    pub fn new(mesh: &'a Mesh, ranks: u32, imbalance: f64) -> Option<Self> {
        let table = BlockOwners::fitted(mesh, ranks);
        let filled = table.blocks(mesh).filter(|block| block.cells(mesh) > 0);
        let suits = filled.count() >= 4 * ranks as usize && imbalance < f64::from(ranks);
        let cuts = Cuts::new(1 << 32, ranks, imbalance);
        suits.then_some(Self { mesh, table, cuts })
    }

    /// A rank for each block, with few faces between ranks. It may leave ranks empty.
    pub fn owners(&self) -> Result<Vec<u32>, PartitionError> {
        let Self { mesh, table, cuts } = self;
        let mut owners = Vec::new();
        let numbering = Numbering::new(&mesh.with_lattice(table.counts), 1);
        let blocks = numbering.mesh();
        let unit = mesh.cells().div_ceil(1 << 28);
        let (mut filled, mut weights, mut starts, mut corners) =
            (Vec::new(), Vec::new(), vec![0], Vec::new());
        for (index, block) in table.blocks(mesh).enumerate() {
            owners.push(0);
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
        let shares: Vec<_> = (0..cuts.parts)
            .map(|part| cuts.stretch(part).count() as metis::Real / cuts.total as metis::Real)
            .collect();
        let failed = |error: &dyn std::error::Error| {
            PartitionError(format!("METIS could not partition the mesh: {error}"))
        };
        let dual = metis::mesh_to_dual(&starts, &corners, mesh.dimension() as metis::Idx)
            .map_err(|error| failed(&error))?;
        let graph = metis::Graph::new(1, cuts.parts as metis::Idx, dual.xadj(), dual.adjncy())
            .map_err(|error| failed(&error))?;
        let mut parts = vec![0; filled.len()];
        graph
            .set_vwgt(&weights)
            .set_tpwgts(&shares)
            .part_kway(&mut parts)
            .map_err(|error| failed(&error))?;
        for (index, part) in filled.into_iter().zip(parts) {
            owners[index] = part as u32;
        }
        Ok(owners)
    }

    pub fn partition(mut self, owners: Vec<u32>) -> Partition {
        self.table.owners = owners;
        Partition::from_table(self.mesh, self.table)
    }
}
