//! One rank's cells, and the other ranks' cells that lie against them.

use std::collections::BTreeMap;

use crate::lattice::{Point, add};
use crate::mesh::Mesh;
use crate::partition::Partition;
use crate::patches::Patches;
use crate::ranges::RangeSet;

pub struct Subdomain {
    pub partition: Partition,
    pub rank: u32,
    pub cells: RangeSet,
    /// By owner, every foreign cell that shares a node with `cells`, and perhaps a few more.
    pub(crate) ghosts: BTreeMap<u32, RangeSet>,
}

impl Subdomain {
    pub fn new(partition: Partition, rank: u32) -> Self {
        let (mesh, cells) = (partition.mesh(), partition.cells(rank));
        let ghosts = partition.by_owner(&surroundings(mesh, &cells).without(&cells));
        Self {
            partition,
            rank,
            cells,
            ghosts,
        }
    }

    pub fn mesh(&self) -> &Mesh {
        self.partition.mesh()
    }
}

/// Cells in cubes that touch the cubes of `cells`. Patches that `cells` fills are left out.
fn surroundings(mesh: &Mesh, cells: &RangeSet) -> RangeSet {
    let mut missing: Vec<u64> = (0..mesh.patches())
        .map(|patch| mesh.cells_in_patch(patch))
        .collect();
    for strip in mesh.strips(cells) {
        missing[strip.patch] -= u64::from(strip.len);
    }
    let touching = |patch: usize, low: Point, high: Point| {
        let cubes = [0, 1, 2].map(|axis| low[axis].saturating_sub(1)..high[axis] + 1);
        (missing[patch] > 0)
            .then(|| mesh.cells_in(patch, cubes))
            .into_iter()
            .flatten()
    };
    let inside = mesh
        .strips(cells)
        .flat_map(|strip| touching(strip.patch, strip.cube, add(strip.cube, [strip.len, 1, 1])));
    let across = mesh.file().map(|file| {
        let points = exposed_points(mesh, file, cells, &missing).into_iter();
        let images =
            points.flat_map(|(patch, point)| file.images(patch, point, mesh.axes[0].cells));
        images.flat_map(|(patch, point)| touching(patch, point, point))
    });
    inside.chain(across.into_iter().flatten()).collect()
}

/// The vertices of `cells` on the surface of their patch, where a patch nearby is not wholly in `cells`.
fn exposed_points(
    mesh: &Mesh,
    file: &Patches,
    cells: &RangeSet,
    missing: &[u64],
) -> Vec<(usize, Point)> {
    let steps = mesh.axes[0].cells;
    let is_open = |vertex: u32| {
        file.around(vertex)
            .iter()
            .any(|&patch| missing[patch as usize] > 0)
    };
    let open: Vec<bool> = (0..file.points.len() as u32).map(is_open).collect();
    let near_open = |patch: usize| {
        file.cells[patch]
            .used_corners()
            .iter()
            .any(|&vertex| open[vertex as usize])
    };
    let mut points = Vec::new();
    for strip in mesh.strips(cells).filter(|strip| near_open(strip.patch)) {
        let shape = mesh.patch_shape(strip.patch);
        for corner in shape.kinds()[strip.kind].corners() {
            let point = |x: u32| add(add(strip.cube, corner), [x, 0, 0]);
            let on_surface =
                |x: &u32| shape.weights(point(*x), steps)[..shape.corners()].contains(&0.0);
            // Between its ends, a row lies all on the surface or all inside.

            let middle = if strip.len > 2 && on_surface(&1) {
                1..strip.len - 1
            } else {
                0..0
            };
            points.extend(
                [0, strip.len - 1]
                    .into_iter()
                    .filter(on_surface)
                    .chain(middle)
                    .map(|x| (strip.patch, point(x))),
            );
        }
    }
    points.sort_by_cached_key(|&(patch, point)| file.locate(patch, point, steps, 1));
    points.dedup_by_key(|&mut (patch, point)| file.locate(patch, point, steps, 1));
    points
}
