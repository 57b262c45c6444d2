//! Which nodes share a cell, and so where a cell's matrix goes in the rows.

use std::mem::replace;
use std::ops::Range;

use itertools::{Itertools, iproduct};
use mesh::{RangeSet, Segment, Space};
use sprs::CsMatI;

use crate::cells::Chunk;

pub struct Pattern {
    starts: Vec<usize>,
    columns: Vec<u32>,
    /// Whether a row is the one before it, moved along by one node.
    repeats: Vec<bool>,
}

impl Pattern {
    pub fn new(space: &Space, rows: &RangeSet) -> Self {
        // Each node of each segment makes a run of rows that all gain the same offsets.
        let segments = space
            .all_segments()
            .map(|(_, segment)| segment)
            .collect_vec();
        let (starting, bounds) = by_first_node(&segments, space.nodes.len());
        let mut pattern = Self {
            starts: vec![0],
            columns: Vec::new(),
            repeats: Vec::new(),
        };
        let (mut open, mut last_row) = (
            Vec::<(u32, &Segment)>::new(),
            vec![u32::MAX; space.nodes.len()],
        );
        let mut has_changed = true;
        for (row, bounds) in (0..).zip(bounds.windows(2)) {
            let before = open.len();
            open.retain(|(first, segment)| row < first + segment.places.len() as u32);
            has_changed |= open.len() < before || bounds[0] < bounds[1];
            open.extend(
                starting[bounds[0]..bounds[1]]
                    .iter()
                    .map(|&index| (row, &segments[index as usize])),
            );
            let (is_wanted, start) = (rows.index_of(row.into()).is_some(), pattern.columns.len());
            pattern.repeats.push(is_wanted && !has_changed);
            if is_wanted && has_changed {
                for (first, segment) in &open {
                    let columns = segment.firsts.iter().map(|other| other + (row - first));
                    pattern.columns.extend(
                        columns
                            .filter(|&column| replace(&mut last_row[column as usize], row) != row),
                    );
                }
                pattern.columns[start..].sort_unstable();
            } else if is_wanted {
                pattern
                    .columns
                    .extend_from_within(pattern.row(row as usize - 1));
                pattern.columns[start..]
                    .iter_mut()
                    .for_each(|column| *column += 1);
            }
            has_changed = !is_wanted;
            pattern.starts.push(pattern.columns.len());
        }
        pattern
    }

    pub fn entries(&self) -> usize {
        self.columns.len()
    }

    fn row(&self, node: usize) -> Range<usize> {
        self.starts[node]..self.starts[node + 1]
    }

    /// Adds the cells' matrices in order. Only one triangle of each is read, so the sum is symmetric to the bit.
    pub fn add(
        &self,
        space: &Space,
        components: usize,
        chunk: &Chunk,
        matrices: &[f64],
        values: &mut [f64],
    ) {
        let nodes = space.nodes_of(chunk.shape);
        let (size, mut lane, mut slots) = (components * nodes, 0, vec![0; nodes * nodes]);
        for segment in chunk
            .pieces
            .iter()
            .flat_map(|piece| space.segments_at(piece.clone(), nodes))
        {
            for cell in segment.skip..segment.skip + segment.places.len() {
                for (i, slots) in slots.chunks_exact_mut(nodes).enumerate() {
                    let node = segment.firsts[i] as usize + cell;
                    let row = self.row(node);
                    if row.is_empty() {
                        continue;
                    }
                    if cell == segment.skip || !self.repeats[node] {
                        for (slot, first) in slots.iter_mut().zip(segment.firsts) {
                            *slot = self.columns[row.clone()]
                                .partition_point(|&column| column < first + cell as u32);
                        }
                    }
                    for test in 0..components {
                        let values = &mut values
                            [components * (test * self.columns.len() + row.start)..]
                            [..components * row.len()];
                        for (trial, values) in values.chunks_exact_mut(row.len()).enumerate() {
                            for (j, &slot) in slots.iter().enumerate() {
                                let (a, b) = (test * nodes + i, trial * nodes + j);
                                values[slot] +=
                                    matrices[(a.min(b) * size + a.max(b)) * chunk.width + lane];
                            }
                        }
                    }
                }
                lane += 1;
            }
        }
    }

    pub fn into_matrix(self, components: usize, values: Vec<f64>) -> CsMatI<f64, u32, usize> {
        let nodes = self.repeats.len();
        if components == 1 {
            return CsMatI::new((nodes, nodes), self.starts, self.columns, values);
        }
        let (mut starts, mut columns) = (vec![0], Vec::with_capacity(values.len()));
        for (_, node) in iproduct!(0..components, 0..nodes) {
            columns.extend(
                iproduct!(0..components, &self.columns[self.row(node)])
                    .map(|(c, column)| (c * nodes) as u32 + column),
            );
            starts.push(columns.len());
        }
        CsMatI::new(
            (components * nodes, components * nodes),
            starts,
            columns,
            values,
        )
    }
}

/// The segments in the order of the nodes of their first cells, and where each node's begin.
fn by_first_node(segments: &[Segment], nodes: usize) -> (Vec<u32>, Vec<usize>) {
    let mut bounds = vec![0; nodes + 1];
    for &first in segments.iter().flat_map(|segment| segment.firsts) {
        bounds[first as usize] += 1;
    }
    for node in 0..nodes {
        bounds[node + 1] += bounds[node];
    }
    let mut sorted = vec![0; bounds[nodes]];
    for (segment, index) in segments.iter().zip(0..) {
        for &first in segment.firsts {
            bounds[first as usize] -= 1;
            sorted[bounds[first as usize]] = index;
        }
    }
    (sorted, bounds)
}
