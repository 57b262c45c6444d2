//! The order in which each thread computes cells and adds their results.

use std::ops::Range;

use itertools::Itertools;
use mesh::{RangeSet, Shape};

use super::chunk::Chunk;
use crate::layout::Layout;

/// A chunk to compute, and what can then be added to the nodes.
pub struct Stage {
    pub chunk: Chunk,
    pub results: Vec<Results>,
    /// No node from here on has been touched yet.
    pub reach: usize,
}

pub struct Results {
    pub shape: Shape,
    pub places: Range<usize>,
    pub is_stashed: bool,
    /// Where they start in their rows.
    pub lane: usize,
}

/// The early cells, and the stages of the thread that has each part of the nodes.
pub fn schedule(
    layout: &Layout,
    parts: &[Range<usize>],
    width: usize,
) -> (RangeSet, Vec<Vec<Stage>>) {
    let part_of = |node: usize| parts.partition_point(|part| part.end <= node);
    let segments = layout.space.all_segments().map(|(shape, segment)| {
        let (first, reach) = segment
            .nodes()
            .fold((usize::MAX, 0), |(first, reach), nodes| {
                (first.min(nodes.start), reach.max(nodes.end))
            });
        (
            shape,
            segment.places,
            part_of(first)..part_of(reach - 1) + 1,
            reach,
        )
    });
    let segments = segments.collect_vec();
    let between_threads = segments
        .iter()
        .filter(|(_, _, threads, _)| threads.len() > 1)
        .map(|(_, places, ..)| places);
    let at_interface = layout
        .interface
        .neighbours
        .iter()
        .flat_map(|other| &other.sends)
        .map(|slots| &slots.places);
    let early: RangeSet = between_threads
        .chain(at_interface)
        .map(|places| places.start as u64..places.end as u64)
        .collect();

    let mut stages: Vec<Vec<Stage>> = parts.iter().map(|_| Vec::new()).collect();
    for ((shape, places, threads, reach), thread) in segments
        .iter()
        .flat_map(|segment| segment.2.clone().map(move |thread| (segment, thread)))
    {
        let (stages, shape) = (&mut stages[thread], *shape);
        let fresh = || Stage {
            chunk: Chunk::new(shape, width),
            results: Vec::new(),
            reach: 0,
        };
        let mut add = |mut places: Range<usize>, stashed: Option<usize>| {
            while !places.is_empty() {
                let Some(stage) = stages.last_mut().filter(|stage| {
                    stashed.is_some() || (stage.chunk.shape == shape && stage.chunk.cells < width)
                }) else {
                    stages.push(fresh());
                    continue;
                };
                let lane = stashed.unwrap_or(stage.chunk.cells);
                let places = if stashed.is_some() {
                    std::mem::take(&mut places)
                } else {
                    stage.chunk.fill(shape, &mut places)
                };
                let is_stashed = stashed.is_some();
                match stage.results.last_mut() {
                    Some(last)
                        if (last.shape, last.is_stashed, last.places.end)
                            == (shape, is_stashed, places.start) =>
                    {
                        last.places.end = places.end
                    }
                    _ => stage.results.push(Results {
                        shape,
                        places,
                        is_stashed,
                        lane,
                    }),
                }
                stage.reach = stage.reach.max(*reach);
            }
        };
        let mut next = places.start;
        for (stashed, index) in early.within(places.start as u64..places.end as u64) {
            add(next..stashed.start as usize, None);
            add(stashed.start as usize..stashed.end as usize, Some(index));
            next = stashed.end as usize;
        }
        debug_assert!(threads.len() == 1 || next == places.end);
        add(next..places.end, None);
    }
    for stage in stages.iter_mut().flatten() {
        stage.results.shrink_to_fit();
        stage.chunk.pieces.shrink_to_fit();
    }
    stages.iter_mut().for_each(Vec::shrink_to_fit);
    (early, stages)
}
