//! Moving values between two multigrid levels that are partitioned independently.
//!
//! The vertices of a mesh are second-order nodes of its coarsened mesh. Copying them into that
//! space, on whichever rank holds it, turns coarsening in space into coarsening in order.

use std::collections::BTreeMap;

use crate::mesh::Mesh;
use crate::ranges::{RangeSet, straight_runs};
use crate::space::Space;
use crate::subdomain::Subdomain;

/// `len` values that correspond between two arrays. Index 0 is the fine side, 1 the coarse side.
#[derive(Clone, Copy, Debug)]
pub struct Stride {
    pub starts: [u32; 2],
    pub steps: [u8; 2],
    pub len: u32,
}

/// The values that one pair of ranks exchanges. For the side that is on the other rank, positions are
/// those in the message.
#[derive(Default)]
pub struct Message {
    pub strides: Vec<Stride>,
    pub len: usize,
}

pub struct Redistribution {
    pub local: Message,
    /// By rank, what this rank exchanges as the fine side, and as the coarse side.
    pub remote: BTreeMap<u32, [Message; 2]>,
}

impl Redistribution {
    /// The spaces are of first order on the fine subdomain and of second order on the coarse one.
    pub fn new([fine, coarse]: [&Subdomain; 2], spaces: [&Space; 2]) -> Self {
        let parents = overlapping(fine.mesh(), &fine.cells, coarse.mesh());
        let children = overlapping(coarse.mesh(), &coarse.cells, fine.mesh());
        let mut remote = BTreeMap::<u32, [Message; 2]>::new();
        for (rank, parents) in coarse.partition.by_owner(&parents.without(&coarse.cells)) {
            let cells = overlapping(coarse.mesh(), &parents, fine.mesh()).intersection(&fine.cells);
            remote.entry(rank).or_default()[0] = Message::new(&cells, spaces, [true, false]);
        }
        for (rank, cells) in fine.partition.by_owner(&children.without(&fine.cells)) {
            remote.entry(rank).or_default()[1] = Message::new(&cells, spaces, [false, true]);
        }
        Self {
            local: Message::new(&children.intersection(&fine.cells), spaces, [true; 2]),
            remote,
        }
    }
}

/// The cells of `other` that overlap these cells of `mesh`.
fn overlapping(mesh: &Mesh, cells: &RangeSet, other: &Mesh) -> RangeSet {
    let boxes = mesh.strips(cells).map(|strip| {
        let lengths = [strip.len, 1, 1];
        (
            strip.patch,
            [0, 1, 2].map(|axis| {
                mesh.axes[axis].cells_in(other.axes[axis], strip.cube[axis], lengths[axis])
            }),
        )
    });
    boxes
        .flat_map(|(patch, cubes)| other.cells_in(patch, cubes))
        .collect()
}

impl Message {
    /// For the vertices of these fine cells.
    fn new(cells: &RangeSet, spaces: [&Space; 2], is_here: [bool; 2]) -> Self {
        let [fine, coarse] = spaces.map(Space::mesh);
        let lines = fine.strips(cells).flat_map(|strip| {
            let [x, y, z] = strip.cube;
            [[y, z], [y + 1, z], [y, z + 1], [y + 1, z + 1]]
                .map(|[y, z]| (strip.patch, z, y, x, strip.len + 1))
        });
        let mut lines: Vec<_> = lines.collect();
        lines.sort_unstable();
        lines.dedup();
        let mut message = Self::default();
        // Every other vertex of a line is the same node of consecutive coarse cells.
        for ((patch, z, y, x, len), parity) in itertools::iproduct!(lines, 0..2) {
            let start = message.len;
            let nodes = |t: u32| {
                let vertex = [x + parity + 2 * t, y, z];
                let halves = [0, 1, 2]
                    .map(|axis| fine.axes[axis].in_halves_of(coarse.axes[axis], vertex[axis]));
                let points = [vertex, halves];
                let globals = [0, 1].map(|side| spaces[side].numbering.node(patch, points[side]));
                let [a, b] = [0, 1].map(|side| match is_here[side] {
                    true => spaces[side]
                        .nodes
                        .index_of(globals[side])
                        .expect("a node of a cell here") as u64,
                    false => (start + t as usize) as u64,
                });
                // `straight_runs` probes only near the ends. Local numbers may jump in between unless
                // the global ones advance steadily too, so it is given both.
                [a, b, globals[0], globals[1]]
            };
            straight_runs((len - parity).div_ceil(2), 2, nodes, |run, first| {
                let second = (run.len() > 1).then(|| nodes(run.start + 1));
                message.strides.push(Stride {
                    starts: [0, 1].map(|side| first[side] as u32),
                    steps: [0, 1]
                        .map(|side| second.map_or(1, |second| (second[side] - first[side]) as u8)),
                    len: run.len() as u32,
                });
                message.len += run.len();
            });
        }
        message
    }
}
