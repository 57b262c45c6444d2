//! Cells of one shape side by side, and the copies between vectors and their rows.
//!
//! A *row* holds one quantity for each cell of a chunk, so that SIMD lanes are cells.

use std::ops::Range;

use kernels::forms::Form;
use kernels::simd::{Lanes, Real};
use kernels::{each, on_lanes};
use mesh::{Segment, Shape, Space};

use crate::vector::prefetch;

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
        on_lanes!(|zero: T| self.for_each_segment(
            space,
            vector,
            rows,
            #[inline(always)]
            |_, segment, vector, rows| {
                let runs = segment.firsts.iter().enumerate();
                let runs = runs.map(|(node, &first)| (first as usize, node * self.width));
                Span::new(zero, segment.places.len()).transfer_each::<false>(
                    vector,
                    rows,
                    runs,
                    segment.ahead,
                );
            }
        ));
    }

    /// Fills two rows with the cells' constants, from those at each place or else the standard ones.
    pub fn gather_materials<T: Real>(&self, materials: &[[f64; 2]], rows: &mut [T]) {
        for (k, row) in rows.chunks_exact_mut(self.width).take(2).enumerate() {
            row.fill(T::of(Form::STANDARD_MATERIAL[k]));
            let places = self
                .pieces
                .iter()
                .filter_map(|piece| materials.get(piece.clone()));
            row.iter_mut()
                .zip(places.flatten())
                .for_each(|(entry, material)| *entry = T::of(material[k]));
        }
    }

    /// Like `gather` for positions, which it measures from `origin` and multiplies by `scale`.
    pub fn gather_scaled<T: Real>(
        &self,
        space: &Space,
        positions: &[f64],
        (origin, scale): ([f64; 3], f64),
        rows: &mut [T],
    ) {
        on_lanes!(|_: T| self.for_each_segment(
            space,
            positions,
            rows,
            #[inline(always)]
            |axis, segment, positions, rows| {
                let (len, origin) = (segment.places.len(), origin[axis]);
                let scaled = |position: f64| T::of((position - origin) * scale);
                let runs = segment.firsts.iter().enumerate();
                let runs = runs.map(|(node, &first)| (first as usize, node * self.width));
                if len < 8 {
                    for cell in 0..len {
                        for (from, to) in runs.clone() {
                            rows[to + cell] = scaled(positions[from + cell]);
                        }
                    }
                    return;
                }
                for (from, to) in runs {
                    let (from, to) = (&positions[from..][..len], &mut rows[to..][..len]);
                    // Doing some cells twice is quicker than doing the last ones singly.
                    for at in (0..len.div_ceil(8)).map(|eighth| (8 * eighth).min(len - 8)) {
                        let from = &from[at..at + 8];
                        prefetch(from, segment.ahead);
                        to[at..at + 8].copy_from_slice(
                            &each!(lane in 0..8, from T::default() => scaled(from[lane])),
                        );
                    }
                }
            }
        ));
    }

    /// Gives `copy` each component and segment, with the vector from the segment's `skip` on and the
    /// rows from its first lane on.
    #[inline(always)]
    fn for_each_segment<S, T>(
        &self,
        space: &Space,
        vector: &[S],
        rows: &mut [T],
        copy: impl Fn(usize, &Segment, &[S], &mut [T]),
    ) {
        let nodes = space.nodes_of(self.shape);
        let components = vector
            .chunks_exact(space.nodes.len())
            .zip(rows.chunks_exact_mut(nodes * self.width));
        for (component, (vector, rows)) in components.enumerate() {
            let mut lane = 0;
            for piece in &self.pieces {
                for segment in space.segments_at(piece.clone(), nodes) {
                    copy(
                        component,
                        &segment,
                        &vector[segment.skip..],
                        &mut rows[lane..],
                    );
                    lane += segment.places.len();
                }
            }
        }
    }
}

/// A number of consecutive values, with their mask made once for many copies.
pub struct Span<V: Lanes> {
    zero: V,
    len: usize,
    part: V::Part,
}

impl<V: Lanes> Span<V> {
    #[inline(always)]
    pub fn new(zero: V, len: usize) -> Self {
        Self {
            zero,
            len,
            part: zero.part(len),
        }
    }

    /// Transfers from and to each pair of places.
    #[inline(always)]
    pub fn transfer_each<const ADD: bool>(
        &self,
        from: &[V::Real],
        to: &mut [V::Real],
        places: impl Iterator<Item = (usize, usize)>,
        ahead: usize,
    ) {
        if self.len == 1 {
            for (source, target) in places {
                to[target] = if ADD { to[target] } else { V::Real::default() } + from[source];
            }
        } else {
            for (source, target) in places {
                self.transfer::<ADD>(&from[source..], &mut to[target..], ahead);
            }
        }
    }

    /// Copies or adds the start of `from` onto that of `to`. The one that is read from memory, and
    /// not from a chunk's rows, is prefetched `ahead`.
    #[inline(always)]
    pub fn transfer<const ADD: bool>(&self, from: &[V::Real], to: &mut [V::Real], ahead: usize) {
        let Self { zero, len, part } = *self;
        let (from, to) = (&from[..len], &mut to[..len]);
        let Some(last) = len.checked_sub(V::WIDTH) else {
            prefetch(if ADD { to } else { from }, ahead);
            let old = if ADD { zero.load_part(part, to) } else { zero };
            return (old + zero.load_part(part, from)).store_part(part, to);
        };
        // The last vector overlaps the one before: a masked one would wait for stores beyond the run.
        let end = sum::<V, ADD>(zero, &from[last..], &to[last..], ahead);
        for at in (0..last).step_by(V::WIDTH) {
            sum::<V, ADD>(zero, &from[at..], &to[at..], ahead).store(&mut to[at..]);
        }
        end.store(&mut to[last..]);
    }
}

#[inline(always)]
fn sum<V: Lanes, const ADD: bool>(zero: V, from: &[V::Real], to: &[V::Real], ahead: usize) -> V {
    prefetch(if ADD { to } else { from }, ahead);
    // Adding zero keeps the compiler from turning a short loop into a call of memcpy.
    (if ADD { zero.load(to) } else { zero }) + zero.load(from)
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
