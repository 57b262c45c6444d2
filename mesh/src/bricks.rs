//! The undeformed cube, whose cells are bricks of a few sizes.

use crate::axis::Axis;
use crate::mesh::{Domain, Mesh, Strip};

impl Mesh {
    /// Whether every cell is a brick with its edges along the axes.
    pub fn is_cartesian(&self) -> bool {
        matches!(self.domain, Domain::Cube { kershaw: 1.0 })
    }

    /// The widths of the cells, if they are bricks of one size.
    pub fn equal_bricks(&self) -> Option<[f64; 3]> {
        let is_even = |axis: &Axis| {
            axis.width(0) * axis.cells == axis.finest && axis.width(0) == axis.width(axis.cells - 1)
        };
        (self.is_cartesian() && self.axes.iter().all(is_even))
            .then(|| self.lattice().map(|cells| 1.0 / f64::from(cells)))
    }

    /// The strip's cells as runs of equal bricks, each with its length and widths.
    pub fn bricks(&self, strip: Strip) -> impl Iterator<Item = (u32, [f64; 3])> + '_ {
        let cuts = [0, 1.min(strip.len - 1), strip.len - 1, strip.len];
        let runs = (0..3)
            .map(move |run| strip.part(cuts[run]..cuts[run + 1]))
            .filter(|run| run.len > 0);
        runs.map(|run| {
            let width = |axis: usize| {
                f64::from(self.axes[axis].width(run.cube[axis])) / f64::from(self.axes[axis].finest)
            };
            (run.len, [0, 1, 2].map(width))
        })
    }
}
