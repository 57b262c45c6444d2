//! Which rank owns which cell. Every rank can answer that for any cell, without a message.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::blocks::Table;
use crate::curve::Curve;
use crate::mesh::{Mesh, Strip};
use crate::ranges::RangeSet;

pub struct Partition {
    mesh: Mesh,
    rule: Rule,
}

enum Rule {
    /// Part `p` of the curve goes to rank `p * ranks / parts`.
    Geometric {
        curve: Curve,
        cuts: Cuts,
        ranks: u64,
    },
    Table(Table),
}

/// Cuts `0..total` into a first part of a chosen size and equal other parts.
#[derive(Clone, Copy)]
pub(crate) struct Cuts {
    pub total: u64,
    pub parts: u64,
    first: u64,
}

impl Cuts {
    pub fn new(total: u64, parts: u32, imbalance: f64) -> Self {
        let first = (imbalance * total as f64 / f64::from(parts)).ceil() as u64;
        Self {
            total,
            parts: parts.into(),
            first: first.min(total),
        }
    }

    pub fn stretch(self, part: u64) -> Range<u64> {
        let end = |part| self.first + scale(part, self.total - self.first, (self.parts - 1).max(1));
        part.checked_sub(1).map_or(0, end)..end(part)
    }

    pub fn part_at(self, place: u64) -> u64 {
        match place.checked_sub(self.first) {
            None => 0,
            Some(place) => (u128::from(place + 1) * u128::from(self.parts - 1))
                .div_ceil((self.total - self.first).into()) as u64,
        }
    }
}

fn scale(value: u64, times: u64, over: u64) -> u64 {
    (u128::from(value) * u128::from(times) / u128::from(over)) as u64
}

impl Partition {
    /// Equal stretches of a space-filling curve, to the cell, but rank 0 has `imbalance` times the mean.
    pub fn geometric(mesh: &Mesh, ranks: u32, imbalance: f64) -> Self {
        Self::along_curve(mesh, Cuts::new(mesh.cells(), ranks, imbalance), ranks)
    }

    /// Leaves ranks idle rather than give any fewer than `share` cells: for coarse levels.
    pub fn gathered(mesh: &Mesh, ranks: u32, share: u64) -> Self {
        let parts = (mesh.cells() / share).clamp(1, ranks.into()) as u32;
        Self::along_curve(mesh, Cuts::new(mesh.cells(), parts, 1.0), ranks)
    }

    fn along_curve(mesh: &Mesh, cuts: Cuts, ranks: u32) -> Self {
        Self {
            mesh: mesh.clone(),
            rule: Rule::Geometric {
                curve: Curve::new(mesh),
                cuts,
                ranks: ranks.into(),
            },
        }
    }

    pub(crate) fn from_table(mesh: &Mesh, table: Table) -> Self {
        Self {
            mesh: mesh.clone(),
            rule: Rule::Table(table),
        }
    }

    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// The identifiers of a rank's cells.
    pub fn cells(&self, rank: u32) -> RangeSet {
        match &self.rule {
            Rule::Table(table) => table.cells(&self.mesh, rank),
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
            Rule::Table(table) => table.owner(cell),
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
