//! The loop over a rank's cells that sums their results to the nodes, in the order that the mesh fixes.
//!
//! Cells that touch another rank's or thread's nodes are computed *early* and stashed. Their values
//! travel while each thread goes through the rest in order, taking stashed results in their turn.
//! Last, the shared nodes are summed afresh from the stash and the messages.

use std::ops::Range;
use std::rc::Rc;

use comm::{Halo, Link};
use itertools::Itertools;
use kernels::on_lanes;
use kernels::simd::{Lanes, Real};
use mesh::Space;
use mesh::interface::{Slots, Source};
use telemetry::status;

use super::chunk::{Chunk, Span, chunks};
use super::schedule::{Results, Stage, schedule};
use crate::layout::{Layout, Network};
use crate::threads;
use crate::vector::Vector;

/// How the cells' results at a node become its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Combine {
    Sum,
    /// The last cell's, where all agree but for rounding.
    Last,
}

pub struct CellLoop<'w, T> {
    pub layout: Rc<Layout>,
    pub components: usize,
    width: usize,
    workers: Vec<Worker<T>>,
    /// Row `layout.space.width * component + node` has an entry for each early cell.
    stash: Vector<T>,
    halo: Halo<'w, T>,
    /// The interface's terms, each as its link (none for the stash), its offset there, and its nodes.
    terms: Vec<(Option<usize>, usize, Range<usize>)>,
}

/// One thread's part: some early cells, and a range of the nodes.
struct Worker<T> {
    early: Vec<Chunk>,
    nodes: Range<usize>,
    stages: Vec<Stage>,
    rows: Vector<T>,
}

impl<'w, T: Real> CellLoop<'w, T> {
    pub fn new(network: Network<'w>, layout: &Rc<Layout>, components: usize) -> Self {
        Self::with_results_of(32 << 10, network, layout, components)
    }

    /// For an operator, which needs few spare rows and so has room for more cells.
    pub fn wide(network: Network<'w>, layout: &Rc<Layout>, components: usize) -> Self {
        Self::with_results_of(288 << 10, network, layout, components)
    }

    /// Chunks are wide enough to spread the cost of each run of nodes, and narrow enough to stay in cache.
    fn with_results_of(
        bytes: usize,
        network: Network<'w>,
        layout: &Rc<Layout>,
        components: usize,
    ) -> Self {
        let Layout { space, interface } = &**layout;
        let width = (bytes / size_of::<T>() / space.width / components).clamp(32, 128) / 16 * 16;
        let parts = threads::parts(layout.nodes(), components);
        let (early, stages) = schedule(layout, &parts, width);
        let shares = (0..parts.len())
            .map(|part| early.len() * part / parts.len()..early.len() * (part + 1) / parts.len());
        let workers = itertools::izip!(parts.iter().cloned(), stages, shares).map(
            |(nodes, stages, share)| {
                let places = (!share.is_empty()).then(|| {
                    early.within(early.member(share.start)..early.member(share.end - 1) + 1)
                });
                let places = places
                    .into_iter()
                    .flatten()
                    .map(|(places, _)| places.start as usize..places.end as usize);
                Worker {
                    early: chunks(space, places, width),
                    nodes,
                    stages,
                    rows: Vector::new(0),
                }
            },
        );
        let stashed = |slots: &Slots| {
            slots.node * early.len()
                + early
                    .index_of(slots.places.start as u64)
                    .expect("a cell at the interface is early")
        };
        let links = interface.neighbours.iter().map(|other| {
            let sends = itertools::iproduct!(0..components, &other.sends).map(|(c, slots)| {
                let start = c * space.width * early.len() + stashed(slots);
                start..start + slots.places.len()
            });
            Link {
                rank: other.rank,
                sends: sends.coalesce(join).collect(),
                receives: components * other.receives,
            }
        });
        let terms = interface.terms.iter().map(|term| match &term.source {
            Source::Own(slots) => (None, stashed(slots), term.nodes.clone()),
            Source::Received { neighbour, offset } => {
                (Some(*neighbour), *offset, term.nodes.clone())
            }
        });
        Self {
            layout: layout.clone(),
            components,
            width,
            workers: workers.collect(),
            stash: Vector::new(components * space.width * early.len()),
            halo: network.halo(links),
            terms: terms.collect(),
        }
    }

    pub fn halo_bytes(&self) -> usize {
        self.halo.bytes_sent()
    }

    /// `compute` fills a chunk's rows `nodes * component + node`, and has `spare_rows` more to work in.
    pub fn run(
        &mut self,
        output: &mut [T],
        combine: Combine,
        spare_rows: usize,
        compute: impl Fn(&Chunk, &mut [T], &mut [T]) + Sync,
    ) {
        let (steps, components) = (self.layout.space.basis.steps(), self.components);
        let result_rows = components * self.layout.space.width;
        for worker in &mut self.workers {
            worker.rows.grow((result_rows + spare_rows) * self.width);
        }
        let compute = |chunk: &Chunk, rows: &mut [T]| {
            let (results, spare) = rows.split_at_mut(result_rows * chunk.width);
            compute(
                chunk,
                &mut results[..components * chunk.shape.nodes(steps) * chunk.width],
                spare,
            );
        };
        self.run_dynamic(output, combine, &compute);
    }

    fn run_dynamic(
        &mut self,
        output: &mut [T],
        combine: Combine,
        compute: &(dyn Fn(&Chunk, &mut [T]) + Sync),
    ) {
        let Self {
            layout,
            workers,
            stash,
            halo,
            components,
            ..
        } = self;
        let (space, components) = (&layout.space, *components);
        let early = stash.len() / (components * space.width);
        if early > 0 {
            let shares = split_rows(
                stash,
                early,
                workers
                    .iter()
                    .map(|worker| worker.early.iter().map(|chunk| chunk.cells).sum()),
            );
            threads::run(workers.iter_mut().zip(shares), |(worker, stash)| {
                worker.stash_early(space, stash, compute)
            });
        }
        let stash = &stash[..];
        halo.exchange(stash, || {
            let shares = split_rows(
                output,
                layout.nodes(),
                workers.iter().map(|worker| worker.nodes.len()),
            );
            threads::run(
                workers.iter_mut().zip(shares),
                |(worker, mut output)| match combine {
                    Combine::Sum => {
                        worker.sum_in_order::<true>(space, (stash, early), &mut output, compute)
                    }
                    Combine::Last => {
                        worker.sum_in_order::<false>(space, (stash, early), &mut output, compute)
                    }
                },
            );
        });
        for span in layout.spans(&layout.interface.shared, output) {
            output[span].fill(T::default());
        }
        let sources: Vec<&[T]> = (0..layout.interface.neighbours.len())
            .map(|link| halo.received(link))
            .collect();
        for (c, output) in output.chunks_exact_mut(layout.nodes().max(1)).enumerate() {
            let component = |values: &'_ [T]| c * values.len() / components;
            let (own, received) = (
                &stash[component(stash)..],
                sources
                    .iter()
                    .map(|&values| &values[component(values)..])
                    .collect_vec(),
            );
            on_lanes!(|zero: T| for (link, offset, nodes) in &self.terms {
                let (run, from) = (
                    Span::new(zero, nodes.len()),
                    &link.map_or(own, |link| received[link])[*offset..],
                );
                match combine {
                    Combine::Sum => run.transfer::<true>(from, &mut output[nodes.start..], 0),
                    Combine::Last => run.transfer::<false>(from, &mut output[nodes.start..], 0),
                }
            });
        }
    }
}

fn join(a: Range<usize>, b: Range<usize>) -> Result<Range<usize>, (Range<usize>, Range<usize>)> {
    if a.end == b.start {
        Ok(a.start..b.end)
    } else {
        Err((a, b))
    }
}

/// Splits every row into consecutive stretches, and groups them by worker.
fn split_rows<T>(
    rows: &mut [T],
    row: usize,
    stretches: impl Iterator<Item = usize>,
) -> Vec<Vec<&mut [T]>> {
    let mut rows = rows.chunks_exact_mut(row.max(1)).collect_vec();
    stretches
        .map(|len| rows.iter_mut().map(|row| threads::take(row, len)).collect())
        .collect()
}

impl<T: Real> Worker<T> {
    fn stash_early(
        &mut self,
        space: &Space,
        mut stash: Vec<&mut [T]>,
        compute: &dyn Fn(&Chunk, &mut [T]),
    ) {
        let mut done = 0;
        for chunk in &self.early {
            compute(chunk, &mut self.rows);
            let nodes = space.nodes_of(chunk.shape);
            on_lanes!(|zero: T| for (stash, rows) in stash
                .chunks_mut(space.width)
                .zip(self.rows.chunks(nodes * chunk.width))
            {
                for (stash, row) in stash.iter_mut().zip(rows.chunks(chunk.width)) {
                    Span::new(zero, chunk.cells).transfer::<false>(row, &mut stash[done..], 0);
                }
            });
            done += chunk.cells;
        }
    }

    fn sum_in_order<const ADD: bool>(
        &mut self,
        space: &Space,
        (stash, early): (&[T], usize),
        output: &mut [&mut [T]],
        compute: &dyn Fn(&Chunk, &mut [T]),
    ) {
        let (first, mut cleared) = (self.nodes.start, 0);
        for Stage {
            chunk,
            results,
            reach,
        } in &self.stages
        {
            if chunk.cells > 0 {
                compute(chunk, &mut self.rows);
            }
            // Clearing just ahead of the sums saves a pass through memory.
            let reach = (reach - first).min(self.nodes.len());
            if ADD && reach > cleared {
                let ahead = (reach + 256).min(self.nodes.len());
                output
                    .iter_mut()
                    .for_each(|output| output[cleared..ahead].fill(T::default()));
                cleared = ahead;
                if first == 0 {
                    status::progress();
                }
            }
            let rows = &self.rows[..];
            on_lanes!(|zero: T| for results in results {
                let nodes = space.nodes_of(results.shape);
                let (rows, row, component) = if results.is_stashed {
                    (stash, early, space.width)
                } else {
                    (rows, chunk.width, nodes)
                };
                for (c, output) in output.iter_mut().enumerate() {
                    scatter::<_, ADD>(
                        zero,
                        space,
                        results,
                        (&rows[c * component * row..], row),
                        (output, first),
                    );
                }
            });
        }
    }
}

/// Adds results to the nodes from `first` on. In a segment a node meets its earlier cell at a
/// higher node index, so going down the indices keeps cell order.
#[inline(always)]
fn scatter<V: Lanes, const ADD: bool>(
    zero: V,
    space: &Space,
    results: &Results,
    (rows, row): (&[V::Real], usize),
    (output, first): (&mut [V::Real], usize),
) {
    let mut lane = results.lane;
    for segment in space.segments_at(results.places.clone(), space.nodes_of(results.shape)) {
        let rows = &rows[lane..];
        // Only stashed cells reach past this thread's nodes.
        if results.is_stashed {
            for (index, nodes) in segment.nodes().enumerate().rev() {
                let ours = nodes.start.max(first)..nodes.end.min(first + output.len());
                if !ours.is_empty() {
                    let from = &rows[index * row + (ours.start - nodes.start)..];
                    Span::new(zero, ours.len()).transfer::<ADD>(
                        from,
                        &mut output[ours.start - first..],
                        segment.ahead,
                    );
                }
            }
        } else {
            let runs = segment.firsts.iter().enumerate().rev();
            let runs =
                runs.map(|(index, &node)| (index * row, node as usize + segment.skip - first));
            Span::new(zero, segment.places.len()).transfer_each::<ADD>(
                rows,
                output,
                runs,
                segment.ahead,
            );
        }
        lane += segment.places.len();
    }
}
