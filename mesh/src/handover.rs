//! Moving values between two multigrid levels that are partitioned independently.
//!
//! The vertices of a mesh are second-order nodes of its coarsened mesh. Copying them into that
//! space, on whichever rank holds it, turns coarsening in space into coarsening in order.

use std::collections::BTreeMap;

use crate::mesh::Mesh;
use crate::ranges::{RangeSet, straight_runs};
use crate::share::Share;
use crate::space::Space;

/// `len` values that correspond between two arrays. Index 0 is the fine side, 1 the coarse side.
#[derive(Clone, Copy, Debug)]
pub struct Stride {
    pub starts: [u32; 2],
    pub steps: [u8; 2],
    pub len: u32,
}

/// The values that one pair of ranks trades. The side that is on the other rank counts in the message.
#[derive(Default)]
pub struct Parcel {
    pub strides: Vec<Stride>,
    pub len: usize,
}

pub struct Handover {
    pub local: Parcel,
    /// By rank, what this rank trades as the fine side, and as the coarse side.
    pub remote: BTreeMap<u32, [Parcel; 2]>,
}

impl Handover {
    /// The spaces are of first order on the fine share and of second order on the coarse one.
    pub fn new([fine, coarse]: [&Share; 2], spaces: [&Space; 2]) -> Self {
        let parents = overlapping(fine.mesh(), &fine.cells, coarse.mesh());
        let children = overlapping(coarse.mesh(), &coarse.cells, fine.mesh());
        let mut remote = BTreeMap::<u32, [Parcel; 2]>::new();
        for (rank, parents) in coarse.partition.by_owner(&parents.without(&coarse.cells)) {
            let cells = overlapping(coarse.mesh(), &parents, fine.mesh()).intersection(&fine.cells);
            remote.entry(rank).or_default()[0] = Parcel::new(&cells, spaces, [true, false]);
        }
        for (rank, cells) in fine.partition.by_owner(&children.without(&fine.cells)) {
            remote.entry(rank).or_default()[1] = Parcel::new(&cells, spaces, [false, true]);
        }
        Self {
            local: Parcel::new(&children.intersection(&fine.cells), spaces, [true; 2]),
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

impl Parcel {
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
        let mut parcel = Self::default();
        // Every other vertex of a line is the same node of consecutive coarse cells.
        for ((patch, z, y, x, len), parity) in itertools::iproduct!(lines, 0..2) {
            let nodes = |t: u32| {
                let vertex = [x + parity + 2 * t, y, z];
                let halves = [0, 1, 2]
                    .map(|axis| fine.axes[axis].in_halves_of(coarse.axes[axis], vertex[axis]));
                [
                    spaces[0].numbering.node(patch, vertex),
                    spaces[1].numbering.node(patch, halves),
                ]
            };
            straight_runs((len - parity).div_ceil(2), 2, nodes, |run, first| {
                let mut stride = Stride {
                    starts: [parcel.len as u32; 2],
                    steps: [1; 2],
                    len: run.len() as u32,
                };
                for side in (0..2).filter(|&side| is_here[side]) {
                    stride.starts[side] = spaces[side]
                        .nodes
                        .index_of(first[side])
                        .expect("a node of a cell here")
                        as u32;
                    if run.len() > 1 {
                        stride.steps[side] = (nodes(run.start + 1)[side] - first[side]) as u8;
                    }
                }
                parcel.strides.push(stride);
                parcel.len += run.len();
            });
        }
        parcel
    }
}
