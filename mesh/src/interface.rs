//! Where ranks meet: what each must send so that all add up a shared node in the same order.
//!
//! Every rank keeps a copy of each node of its cells. A cell's contribution to a shared node is
//! sent as it is, never as part of a partial sum, and each holder adds all of them in cell order.

use std::cmp::Reverse;
use std::ops::Range;

use crate::ranges::RangeSet;
use crate::space::Space;
use crate::subdomain::Subdomain;

pub struct Interface {
    /// In order of rank. If A lists B, then B lists A.
    pub neighbours: Vec<Neighbour>,
    /// Local nodes that another rank holds too.
    pub shared: RangeSet,
    /// Shared nodes that a lower rank holds, and so owns.
    pub copies: RangeSet,
    /// Every contribution to the shared nodes, in the order of the sums.
    pub terms: Vec<Term>,
}

pub struct Neighbour {
    pub rank: u32,
    /// Local nodes that it holds too.
    pub shared: RangeSet,
    /// The message to it.
    pub sends: Vec<Slots>,
    /// The length of the message from it.
    pub receives: usize,
    /// Its cells that touch ours, and ours that touch its.
    pub theirs: RangeSet,
    pub ours: RangeSet,
}

/// What the cells at `places` contribute to their `node`-th node.
#[derive(Clone, Debug)]
pub struct Slots {
    pub node: usize,
    pub places: Range<usize>,
}

/// Consecutive values that are added to consecutive local nodes.
pub struct Term {
    pub source: Source,
    pub nodes: Range<usize>,
}

pub enum Source {
    Own(Slots),
    Received { neighbour: usize, offset: usize },
}

fn wide(range: &Range<usize>) -> Range<u64> {
    range.start as u64..range.end as u64
}

impl Interface {
    pub fn new(subdomain: &Subdomain, space: &Space) -> Self {
        // Segments cover disjoint runs of cells, and inside one a node meets its earlier cell at a
        // higher node index. So sorting on (segment, falling node index) gives cell order.
        let mut terms = Vec::new();
        let mut neighbours = Vec::new();
        for (&rank, cells) in &subdomain.ghosts {
            let mut incoming = Vec::new();
            space.numbering.segments(cells, |segment, nodes| {
                let id = subdomain.mesh().ids(segment).start;
                for (node, &first) in nodes.iter().enumerate() {
                    for (globals, local) in
                        space.nodes.within(first..first + u64::from(segment.len))
                    {
                        let ids = id + (globals.start - first)..id + (globals.end - first);
                        incoming.push((node, ids, id, local..local + globals.count()));
                    }
                }
            });
            if incoming.is_empty() {
                continue;
            }
            // Messages go by node index and then by cell, however each side cut its segments.
            incoming.sort_unstable_by_key(|(node, ids, ..)| (*node, ids.start));
            let mut offset = 0;
            for (node, _, segment, nodes) in &incoming {
                let source = Source::Received {
                    neighbour: neighbours.len(),
                    offset,
                };
                terms.push((
                    (*segment, Reverse(*node)),
                    Term {
                        source,
                        nodes: nodes.clone(),
                    },
                ));
                offset += nodes.len();
            }
            neighbours.push(Neighbour {
                rank,
                shared: incoming.iter().map(|(.., nodes)| wide(nodes)).collect(),
                sends: Vec::new(),
                receives: offset,
                theirs: incoming.into_iter().map(|(_, ids, ..)| ids).collect(),
                ours: RangeSet::default(),
            });
        }
        let held_below = |limit: u32| {
            neighbours
                .iter()
                .filter(|other| other.rank < limit)
                .flat_map(|other| other.shared.ranges())
                .collect()
        };
        let (shared, copies): (RangeSet, RangeSet) =
            (held_below(u32::MAX), held_below(subdomain.rank));

        let mut outgoing = Vec::new();
        for (_, segment) in space.all_segments() {
            for (node, nodes) in segment.nodes().enumerate() {
                for (slots, nodes) in slots_within(
                    &shared,
                    &Slots {
                        node,
                        places: segment.places.clone(),
                    },
                    &nodes,
                ) {
                    let key = (space.cells.member(segment.places.start), Reverse(node));
                    terms.push((
                        key,
                        Term {
                            source: Source::Own(slots.clone()),
                            nodes: nodes.clone(),
                        },
                    ));
                    outgoing.push((slots, nodes));
                }
            }
        }
        outgoing.sort_unstable_by_key(|(slots, _)| (slots.node, slots.places.start));
        for neighbour in &mut neighbours {
            let sends = outgoing
                .iter()
                .flat_map(|(slots, nodes)| slots_within(&neighbour.shared, slots, nodes));
            neighbour.sends = sends.map(|(slots, _)| slots).collect();
            let ids = |slots: &Slots| {
                space.cells.member(slots.places.start)..space.cells.member(slots.places.end - 1) + 1
            };
            neighbour.ours = neighbour.sends.iter().map(ids).collect();
        }
        terms.sort_by_key(|(key, _)| *key);
        Self {
            neighbours,
            shared,
            copies,
            terms: terms.into_iter().map(|(_, term)| term).collect(),
        }
    }

    /// Local nodes that this rank owns.
    pub fn owned(&self, space: &Space) -> RangeSet {
        std::iter::once(0..space.nodes.len() as u64)
            .collect::<RangeSet>()
            .without(&self.copies)
    }
}

/// The parts of `slots`, which go to `nodes`, that go to nodes in `set`.
fn slots_within<'a>(
    set: &'a RangeSet,
    slots: &Slots,
    nodes: &Range<usize>,
) -> impl Iterator<Item = (Slots, Range<usize>)> + use<'a> {
    let (node, place, first) = (slots.node, slots.places.start, nodes.start);
    set.within(wide(nodes)).map(move |(part, _)| {
        let nodes = part.start as usize..part.end as usize;
        (
            Slots {
                node,
                places: place + (nodes.start - first)..place + (nodes.end - first),
            },
            nodes,
        )
    })
}
