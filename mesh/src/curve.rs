//! A space-filling curve through the cells: patch by patch, and by bisection inside each.
//!
//! Any stretch of it is a few boxes, so a rank finds its own cells, or the place of any other,
//! without looking at the rest.

use std::ops::Range;

use crate::mesh::{Mesh, Strip};

/// A box of cubes in one patch.
#[derive(Clone)]
pub(crate) struct Block {
    pub patch: usize,
    pub cubes: [Range<u32>; 3],
    /// Nominal widths, which choose the cuts alike on every multigrid level.
    widths: [f32; 3],
}

impl Block {
    pub fn new(mesh: &Mesh, patch: usize, cubes: [Range<u32>; 3]) -> Self {
        // Cuts across x come late, because rows along x feed the SIMD lanes.
        const CUT_PRIORITY: [f32; 3] = [0.3, 0.97, 1.0];
        Self {
            patch,
            cubes,
            widths: [0, 1, 2].map(|axis| CUT_PRIORITY[axis] * mesh.axes[axis].finest as f32),
        }
    }

    fn whole(mesh: &Mesh, patch: usize) -> Self {
        Self::new(mesh, patch, mesh.lattice().map(|cells| 0..cells))
    }

    fn halves(&self) -> Option<[Self; 2]> {
        let long = (0..3).filter(|&axis| self.cubes[axis].len() > 1);
        let axis = long.max_by(|&a, &b| self.widths[a].total_cmp(&self.widths[b]))?;
        let Range { start, end } = self.cubes[axis];
        Some(
            [start..start.midpoint(end), start.midpoint(end)..end].map(|cubes| {
                let mut half = self.clone();
                half.cubes[axis] = cubes;
                half.widths[axis] /= 2.0;
                half
            }),
        )
    }

    pub fn cells(&self, mesh: &Mesh) -> u64 {
        let shape = mesh.patch_shape(self.patch);
        let lengths = self.cubes.each_ref().map(|cubes| cubes.len());
        if shape.is_tensor() {
            return lengths.iter().map(|&length| length as u64).product();
        }
        // Sides are powers of two here, and the patch cuts a big cube just as it does a small one.
        let side = lengths[..shape.dimension()]
            .iter()
            .fold(usize::MAX, |a, &b| a.min(b));
        let [xs, ys, zs] = self
            .cubes
            .clone()
            .map(|cubes| cubes.step_by(side).map(|x| x / side as u32));
        let cells = |(x, y, z)| match shape.kinds_in([x, y, z]).count() as u64 {
            // One kind alone is the patch in small. Several hold as many cells as they have cubes.
            1 => shape.descendants(side as u64),
            kinds => kinds * (side as u64).pow(shape.dimension() as u32),
        };
        itertools::iproduct!(xs, ys, zs).map(cells).sum()
    }
}

pub(crate) struct SpaceFillingCurve {
    /// Where each patch starts, and the total.
    starts: Vec<u64>,
}

impl SpaceFillingCurve {
    pub fn new(mesh: &Mesh) -> Self {
        let mut starts = vec![0];
        for patch in 0..mesh.patches() {
            starts.push(starts[patch] + mesh.cells_in_patch(patch));
        }
        Self { starts }
    }

    /// The identifiers of the cells on a stretch of the curve.
    pub fn cells(&self, mesh: &Mesh, stretch: Range<u64>) -> Vec<Range<u64>> {
        let first = self.starts.partition_point(|&start| start <= stretch.start) - 1;
        let patches = (first..mesh.patches()).take_while(|&patch| self.starts[patch] < stretch.end);
        let (mut ids, mut blocks) = (Vec::new(), Vec::new());
        for patch in patches {
            match self.starts[patch]..self.starts[patch + 1] {
                places if places.end - places.start == 1 => {
                    ids.push(mesh.ids(mesh.strip(patch, 0, [0; 3], 1)))
                }
                places => blocks.push((Block::whole(mesh, patch), places)),
            }
        }
        while let Some((block, places)) = blocks.pop() {
            if places.end <= stretch.start || stretch.end <= places.start {
                continue;
            }
            let cells = mesh.cells_in(block.patch, block.cubes.clone());
            if stretch.start <= places.start && places.end <= stretch.end {
                ids.extend(cells);
            } else if let Some([low, high]) = block.halves() {
                let middle = places.start + low.cells(mesh);
                blocks.extend([(low, places.start..middle), (high, middle..places.end)]);
            } else {
                ids.extend(
                    cells
                        .zip(places)
                        .filter(|(_, place)| stretch.contains(place))
                        .map(|(id, _)| id),
                );
            }
        }
        ids
    }

    /// The value at a cell's place of `part`, which must never fall along the curve.
    pub fn part_of(&self, mesh: &Mesh, cell: Strip, part: impl Fn(u64) -> u64) -> u64 {
        let mut block = Block::whole(mesh, cell.patch);
        let mut places = self.starts[cell.patch]..self.starts[cell.patch + 1];
        while part(places.start) != part(places.end - 1) {
            let Some([low, high]) = block.halves() else {
                let earlier = mesh
                    .patch_shape(cell.patch)
                    .kinds_in(cell.cube)
                    .filter(|&kind| kind < cell.kind);
                return part(places.start + earlier.count() as u64);
            };
            let middle = places.start + low.cells(mesh);
            (block, places) = match (0..3).all(|axis| low.cubes[axis].contains(&cell.cube[axis])) {
                true => (low, places.start..middle),
                false => (high, middle..places.end),
            };
        }
        part(places.start)
    }
}
