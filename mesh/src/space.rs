//! The nodes of a set of cells, numbered locally in the order of their global numbers.

use std::ops::Range;

use crate::coarse::Shape;
use crate::mesh::Mesh;
use crate::numbering::Numbering;
use crate::ranges::RangeSet;
use crate::runs::{Parts, Runs};
use crate::simplex::Basis;

pub struct Space {
    pub numbering: Numbering,
    pub basis: Basis,
    /// Cell identifiers. A cell's index in this set is its *place*.
    pub cells: RangeSet,
    /// Global node numbers. A node's index in this set is its local number.
    pub nodes: RangeSet,
    /// Local numbers of the nodes with fixed values: the whole boundary, unless groups were fixed.
    pub boundary: RangeSet,
    /// The places of each shape that is present.
    pub shapes: Vec<(Shape, Range<usize>)>,
    /// The most nodes that a cell here has.
    pub width: usize,
    pub segments: Runs,
    /// For each segment, `width` slots with the local nodes of its first cell.
    firsts: Vec<u32>,
}

struct Segments<'a> {
    space: &'a Space,
    parts: Parts<'a>,
    nodes: usize,
}

impl<'a> Iterator for Segments<'a> {
    type Item = Segment<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Segment<'a>> {
        let (space, (run, skip, places)) = (self.space, self.parts.next()?);
        Some(Segment {
            ahead: space.ahead(run),
            places,
            skip,
            firsts: &space.firsts[run * space.width..][..self.nodes],
        })
    }
}

/// Cells whose nodes each follow on by one: node `k` of the first cell is `firsts[k] + skip`.
pub struct Segment<'a> {
    pub places: Range<usize>,
    pub firsts: &'a [u32],
    pub skip: usize,
    /// How far on the nodes of a later segment lie: a hint for prefetching.
    pub ahead: usize,
}

impl Segment<'_> {
    /// For each node of the cell, the local numbers that it runs through.
    #[inline(always)]
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = Range<usize>> + ExactSizeIterator + '_ {
        self.firsts.iter().map(|&first| {
            first as usize + self.skip..first as usize + self.skip + self.places.len()
        })
    }
}

impl Space {
    pub fn new(mesh: &Mesh, cells: &RangeSet, order: usize) -> Self {
        Self::with_basis(mesh, cells, Basis::of_order(order))
    }

    pub fn with_basis(mesh: &Mesh, cells: &RangeSet, basis: Basis) -> Self {
        let numbering = Numbering::new(mesh, basis.steps());
        let (mut segments, mut globals) = (Vec::new(), Vec::new());
        let mut shapes = Vec::<(Shape, Range<usize>)>::new();
        numbering.segments(cells, |segment, nodes| {
            segments.push((segment.len, nodes.len() as u32));
            globals.extend_from_slice(nodes);
            let place = shapes.last().map_or(0, |(_, places)| places.end);
            match shapes.last_mut() {
                Some((shape, places)) if *shape == segment.shape => {
                    places.end += segment.len as usize
                }
                _ => shapes.push((segment.shape, place..place + segment.len as usize)),
            }
        });
        let lengths = segments
            .iter()
            .flat_map(|&(len, nodes)| std::iter::repeat_n(u64::from(len), nodes as usize));
        // Neighbouring cells share most of their nodes, so small caches spare most of the sorting and searching.
        const CACHED: u64 = 1 << 10;
        let mut listed = vec![(0, 0); CACHED as usize];
        let nodes: RangeSet = globals
            .iter()
            .zip(lengths)
            .filter(|&(&node, len)| {
                std::mem::replace(&mut listed[(node % CACHED) as usize], (node, len)) != (node, len)
            })
            .map(|(&node, len)| node..node + len)
            .collect();
        let width = shapes
            .iter()
            .map(|(shape, _)| shape.nodes(basis.steps()))
            .max()
            .unwrap_or(1);
        let mut recent = vec![(u64::MAX, 0); CACHED as usize];
        let mut locals = globals.iter().map(|&node| {
            let entry = &mut recent[(node % CACHED) as usize];
            if entry.0 != node {
                *entry = (node, nodes.index_of(node).expect("collected above") as u32);
            }
            entry.1
        });
        let mut firsts = Vec::with_capacity(segments.len() * width);
        for (index, &(_, count)) in segments.iter().enumerate() {
            firsts.extend(locals.by_ref().take(count as usize));
            firsts.resize((index + 1) * width, 0);
        }
        let boundary = nodes.indices_of(
            &nodes
                .ranges()
                .flat_map(|range| numbering.boundary_near(range))
                .collect(),
        );
        let segments = Runs::new(segments.iter().map(|&(len, _)| len));
        Self {
            numbering,
            basis,
            cells: cells.clone(),
            nodes,
            boundary,
            shapes,
            width,
            segments,
            firsts,
        }
    }

    pub fn mesh(&self) -> &Mesh {
        self.numbering.mesh()
    }

    pub fn order(&self) -> usize {
        self.basis.order
    }

    /// The nodes of a cell of this shape.
    #[inline]
    pub fn nodes_of(&self, shape: Shape) -> usize {
        shape.nodes(self.basis.steps())
    }

    /// The segments at `places`, which must all hold cells with this many nodes.
    #[inline(always)]
    pub fn segments_at(
        &self,
        places: Range<usize>,
        nodes: usize,
    ) -> impl Iterator<Item = Segment<'_>> {
        Segments {
            space: self,
            parts: self.segments.cut(places),
            nodes,
        }
    }

    #[inline(always)]
    fn ahead(&self, run: usize) -> usize {
        let next = self
            .firsts
            .get((run + 1) * self.width)
            .copied()
            .unwrap_or(0);
        (next.saturating_sub(self.firsts[run * self.width]) as usize).max(256)
    }

    pub fn all_segments(&self) -> impl Iterator<Item = (Shape, Segment<'_>)> {
        self.shapes.iter().flat_map(|(shape, places)| {
            self.segments_at(places.clone(), self.nodes_of(*shape))
                .map(|segment| (*shape, segment))
        })
    }

    /// Gives every node of a first-order space its position, once.
    pub fn for_each_vertex(&self, mut visit: impl FnMut(usize, [f64; 3])) {
        assert_eq!(
            self.basis.steps(),
            1,
            "only vertices have positions of their own"
        );
        let mesh = self.mesh();
        let mut is_done = vec![0u8; self.nodes.len()];
        for (_, segment) in self.all_segments() {
            if segment.places.len() == 1 && segment.nodes().all(|nodes| is_done[nodes.start] == 1) {
                continue;
            }
            let cell = mesh.strip_at(self.cells.member(segment.places.start), 1);
            for (nodes, [x, y, z]) in segment.nodes().zip(self.numbering.points(cell)) {
                let mut next = nodes.start;
                while let Some(skipped) = memchr::memchr(0, &is_done[next..nodes.end]) {
                    let start = next + skipped;
                    next = start
                        + memchr::memchr(1, &is_done[start..nodes.end])
                            .unwrap_or(nodes.end - start);
                    is_done[start..next].fill(1);
                    for node in start..next {
                        visit(
                            node,
                            mesh.position(cell.patch, [x + (node - nodes.start) as u32, y, z]),
                        );
                    }
                }
            }
        }
    }
}
