//! Which rank owns which cell. Every rank can answer that for any cell, without a message.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::block_owners::BlockOwners;
use crate::curve::SpaceFillingCurve;
use crate::cuts::Cuts;
use crate::mesh::{Mesh, Strip};
use crate::ranges::RangeSet;

pub struct Partition {
    mesh: Mesh,
    rule: Rule,
}

enum Rule {
    /// Part `p` of the curve goes to rank `p * ranks / parts`.
    Geometric {
        curve: SpaceFillingCurve,
        cuts: Cuts,
        ranks: u64,
    },
    BlockOwners(BlockOwners),
}

impl Partition {
    /// Equal stretches of a space-filling curve, to the cell, but rank 0 has `imbalance` times the mean.
    pub fn geometric(mesh: &Mesh, ranks: u32, imbalance: f64) -> Self {
        Self::along_curve(mesh, Cuts::new(mesh.cells(), ranks, imbalance), ranks)
    }

    /// Leaves ranks idle rather than give any fewer than `fewest` cells: for coarse levels.
    pub fn gathered(mesh: &Mesh, ranks: u32, fewest: u64) -> Self {
        let parts = (mesh.cells() / fewest).clamp(1, ranks.into()) as u32;
        Self::along_curve(mesh, Cuts::new(mesh.cells(), parts, 1.0), ranks)
    }

    fn along_curve(mesh: &Mesh, cuts: Cuts, ranks: u32) -> Self {
        Self {
            mesh: mesh.clone(),
            rule: Rule::Geometric {
                curve: SpaceFillingCurve::new(mesh),
                cuts,
                ranks: ranks.into(),
            },
        }
    }

    pub(crate) fn from_table(mesh: &Mesh, table: BlockOwners) -> Self {
        Self {
            mesh: mesh.clone(),
            rule: Rule::BlockOwners(table),
        }
    }

    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// The identifiers of a rank's cells.
    pub fn cells(&self, rank: u32) -> RangeSet {
        match &self.rule {
            Rule::BlockOwners(table) => table.cells(&self.mesh, rank),
            Rule::Geometric { curve, cuts, ranks } => {
                let part = (u64::from(rank) * cuts.parts).div_ceil(*ranks);
                let has_part = part * ranks / cuts.parts == u64::from(rank);
                curve
                    .cells(&self.mesh, if has_part { cuts.stretch(part) } else { 0..0 })
                    .into_iter()
                    .collect()
            }
        }
    }

    fn owner(&self, cell: Strip) -> u32 {
        match &self.rule {
            Rule::BlockOwners(table) => table.owner(cell),
            Rule::Geometric { curve, cuts, ranks } => {
                (curve.part_of(&self.mesh, cell, |place| cuts.part_at(place)) * ranks / cuts.parts)
                    as u32
            }
        }
    }

    /// Sorts cells by their owner.
    pub(crate) fn by_owner(&self, cells: &RangeSet) -> BTreeMap<u32, RangeSet> {
        let mut owned = BTreeMap::<u32, Vec<Range<u64>>>::new();
        for strip in self.mesh.strips(cells) {
            for (id, x) in self.mesh.ids(strip).zip(0..) {
                let ids = owned.entry(self.owner(strip.part(x..x + 1))).or_default();
                match ids.last_mut() {
                    Some(last) if last.end == id => last.end += 1,
                    _ => ids.push(id..id + 1),
                }
            }
        }
        owned
            .into_iter()
            .map(|(rank, ids)| (rank, ids.into_iter().collect()))
            .collect()
    }
}
