//! The nodes of a set of cells, numbered locally in the order of their global numbers.

use std::ops::Range;

use crate::coarse::Shape;
use crate::mesh::Mesh;
use crate::numbering::Numbering;
use crate::ranges::RangeSet;

pub struct Space {
    pub numbering: Numbering,
    /// Cell identifiers. A cell's index in this set is its *place*.
    pub cells: RangeSet,
    /// Global node numbers. A node's index in this set is its local number.
    pub nodes: RangeSet,
    /// Local numbers of the nodes on the boundary of the mesh.
    pub boundary: RangeSet,
    /// The places of each shape that is present.
    pub shapes: Vec<(Shape, Range<usize>)>,
    /// The most nodes that a cell here has.
    pub width: usize,
    pub segments: Runs,
    /// For each segment, `width` slots with the local nodes of its first cell.
    firsts: Vec<u32>,
}

/// Consecutive runs of places, with a quick way from a place to its run.
pub struct Runs {
    starts: Vec<u32>,
    /// The run that holds every `HINT_STEP`-th place.
    hints: Vec<u32>,
}

const HINT_STEP: usize = 16;

impl Runs {
    pub fn new(lengths: impl IntoIterator<Item = u32>) -> Self {
        let (mut starts, mut hints) = (vec![0], Vec::new());
        for (run, length) in lengths.into_iter().enumerate() {
            starts.push(starts[run] + length);
            hints.resize((starts[run + 1] as usize).div_ceil(HINT_STEP), run as u32);
        }
        Self { starts, hints }
    }

    /// Cuts `places` by run. Each part has its run, how far into the run it starts, and its places.
    #[inline(always)]
    pub fn cut(
        &self,
        mut places: Range<usize>,
    ) -> impl Iterator<Item = (usize, usize, Range<usize>)> + '_ {
        let mut run = self
            .hints
            .get(places.start / HINT_STEP)
            .map_or(0, |&run| run as usize);
        std::iter::from_fn(move || {
            if places.is_empty() {
                return None;
            }
            while self.starts[run + 1] as usize <= places.start {
                run += 1;
            }
            let part = places.start..places.end.min(self.starts[run + 1] as usize);
            places.start = part.end;
            Some((run, part.start - self.starts[run] as usize, part))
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
        let numbering = Numbering::new(mesh, order);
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
        let nodes: RangeSet = globals
            .iter()
            .zip(lengths)
            .map(|(&node, len)| node..node + len)
            .collect();
        let width = shapes
            .iter()
            .map(|(shape, _)| shape.nodes(order))
            .max()
            .unwrap_or(1);
        let mut locals = globals
            .iter()
            .map(|&node| nodes.index_of(node).expect("collected above") as u32);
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
        self.numbering.order()
    }

    /// The segments at `places`, which must all hold cells with this many nodes.
    #[inline(always)]
    pub fn segments_at(
        &self,
        places: Range<usize>,
        nodes: usize,
    ) -> impl Iterator<Item = Segment<'_>> {
        self.segments
            .cut(places)
            .map(move |(run, skip, places)| Segment {
                ahead: self.ahead(run),
                places,
                skip,
                firsts: &self.firsts[run * self.width..][..nodes],
            })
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
            self.segments_at(places.clone(), shape.nodes(self.order()))
                .map(|segment| (*shape, segment))
        })
    }

    /// Gives every node of a first-order space its position, once.
    pub fn for_each_vertex(&self, mut visit: impl FnMut(usize, [f64; 3])) {
        assert_eq!(self.order(), 1, "only vertices have positions of their own");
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
