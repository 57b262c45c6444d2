//! Cells of one shape side by side, and the copies between vectors and their rows.
//!
//! A *row* holds one quantity for each cell of a chunk, so that SIMD lanes are cells.

use std::ops::Range;

use kernels::on_lanes;
use kernels::simd::{Lanes, Real};
use mesh::{Shape, Space};

use crate::buffer::prefetch;

pub struct Chunk {
    pub shape: Shape,
    /// The places of its cells.
    pub pieces: Vec<Range<usize>>,
    pub cells: usize,
    /// The length of a row.
    pub width: usize,
}

impl Chunk {
    pub fn new(shape: Shape, width: usize) -> Self {
        Self {
            shape,
            pieces: Vec::new(),
            cells: 0,
            width,
        }
    }

    /// Takes as many of `places` as fit, and returns them.
    pub fn fill(&mut self, shape: Shape, places: &mut Range<usize>) -> Range<usize> {
        let room = if shape == self.shape {
            self.width - self.cells
        } else {
            0
        };
        let taken = places.start..places.end.min(places.start + room);
        match self.pieces.last_mut() {
            Some(last) if last.end == taken.start => last.end = taken.end,
            _ if taken.is_empty() => {}
            _ => self.pieces.push(taken.clone()),
        }
        self.cells += taken.len();
        places.start = taken.end;
        taken
    }

    /// Fills row `nodes * component + node` from a vector on `space`.
    pub fn gather<T: Real>(&self, space: &Space, vector: &[T], rows: &mut [T]) {
        on_lanes!(|zero: T| self.for_each_run(
            space,
            vector,
            rows,
            #[inline(always)]
            |_, from, to, ahead| transfer::<_, false>(zero, from, to, ahead)
        ));
    }

    /// Like `gather` for positions, which it measures from `origin` and multiplies by `scale`.
    pub fn gather_scaled<T: Real>(
        &self,
        space: &Space,
        positions: &[f64],
        (origin, scale): ([f64; 3], f64),
        rows: &mut [T],
    ) {
        on_lanes!(|_: T| {
            self.for_each_run(space, positions, rows, #[inline(always)] |axis, from, to, ahead| {
            let origin = origin[axis];
            let ((from, last_from), (to, last_to)) = (from.as_chunks::<8>(), to.as_chunks_mut::<8>());
            for (to, from) in to.iter_mut().zip(from) {
                prefetch(from, ahead);
                *to = kernels::each!(lane in 0..8, from T::default() => T::of((from[lane] - origin) * scale));
            }
            last_to.iter_mut().zip(last_from).for_each(|(to, from)| *to = T::of((from - origin) * scale));
        })
        });
    }

    /// Gives `copy` each component, a run of the vector, its place in a row, and a prefetch hint.
    #[inline(always)]
    fn for_each_run<S, T>(
        &self,
        space: &Space,
        vector: &[S],
        rows: &mut [T],
        copy: impl Fn(usize, &[S], &mut [T], usize),
    ) {
        let (nodes, width) = (self.shape.nodes(space.order()), self.width);
        for (component, (vector, rows)) in vector
            .chunks_exact(space.nodes.len())
            .zip(rows.chunks_exact_mut(nodes * width))
            .enumerate()
        {
            let mut lane = 0;
            for piece in &self.pieces {
                for segment in space.segments_at(piece.clone(), nodes) {
                    let cells = segment.places.len();
                    for (row, nodes) in rows.chunks_exact_mut(width).zip(segment.nodes()) {
                        copy(
                            component,
                            &vector[nodes],
                            &mut row[lane..lane + cells],
                            segment.ahead,
                        );
                    }
                    lane += cells;
                }
            }
        }
    }
}

/// Copies or adds one run onto another of the same length. The one that is read from memory, and
/// not from a chunk's rows, is prefetched `ahead`.
#[inline(always)]
pub fn transfer<V: Lanes, const ADD: bool>(
    zero: V,
    from: &[V::Real],
    to: &mut [V::Real],
    ahead: usize,
) {
    if let ([from], [to]) = (from, &mut *to) {
        *to = if ADD { *to } else { V::Real::default() } + *from;
        return;
    }
    let (mut from, mut to) = (
        from.chunks_exact(V::WIDTH),
        to[..from.len()].chunks_exact_mut(V::WIDTH),
    );
    for (from, to) in (&mut from).zip(&mut to) {
        prefetch(if ADD { to } else { from }, ahead);
        // Adding zero keeps the compiler from turning a short loop into a call of memcpy.
        (if ADD { zero.load(to) } else { zero } + zero.load(from)).store(to);
    }
    let (from, to) = (from.remainder(), to.into_remainder());
    if !from.is_empty() {
        prefetch(if ADD { to } else { from }, ahead);
        (if ADD { zero.load_part(to) } else { zero } + zero.load_part(from)).store_part(to);
    }
}

/// Packs the cells at `places` into chunks, in order.
pub fn chunks(
    space: &Space,
    places: impl IntoIterator<Item = Range<usize>>,
    width: usize,
) -> Vec<Chunk> {
    let mut chunks = Vec::<Chunk>::new();
    for places in places {
        for (shape, all) in &space.shapes {
            let mut places = places.start.max(all.start)..places.end.min(all.end);
            while !places.is_empty() {
                if chunks
                    .last_mut()
                    .is_none_or(|chunk| chunk.fill(*shape, &mut places).is_empty())
                {
                    chunks.push(Chunk::new(*shape, width));
                }
            }
        }
    }
    chunks
}
