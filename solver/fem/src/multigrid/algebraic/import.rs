//! Values by global number, fetched from the ranks that own them.

use std::collections::BTreeMap;
use std::ops::Range;

use bytemuck::Pod;
use comm::{Halo, Link, Messages, World};

use crate::layout::Network;

/// A node of an algebraic level. Its number is the same at every rank count, and orders every sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub number: u64,
    pub owner: u32,
}

/// How to fill an array for some wanted nodes from the owners' arrays for their own.
#[derive(Clone)]
pub struct Import {
    pub len: usize,
    /// Runs of this rank's own nodes, each with the place where it is wanted.
    pub local: Vec<(Range<usize>, usize)>,
    /// By rank: which of this rank's own nodes it wants, and the places of those that it sends.
    pub remote: BTreeMap<u32, [Vec<usize>; 2]>,
}

impl Import {
    /// Both lists are in order of number. Collective.
    pub fn new(world: &World, own: &[u64], wanted: &[Node]) -> Self {
        let mut import = Self {
            len: wanted.len(),
            local: Vec::new(),
            remote: BTreeMap::new(),
        };
        let (mut requests, mut index) = (Messages::new(), 0);
        for (place, node) in wanted.iter().enumerate() {
            if node.owner != world.rank() {
                requests.entry(node.owner).or_default().push(node.number);
                import.remote.entry(node.owner).or_default()[1].push(place);
                continue;
            }
            while own[index] < node.number {
                index += 1;
            }
            match import.local.last_mut() {
                Some((run, start)) if run.end == index && *start + run.len() == place => {
                    run.end += 1
                }
                _ => import.local.push((index..index + 1, place)),
            }
        }
        for (rank, numbers) in comm::exchange(world, requests) {
            let indices = numbers
                .iter()
                .map(|number| own.binary_search(number).expect("asked of its owner"));
            import.remote.entry(rank).or_default()[0] = indices.collect();
        }
        import
    }

    /// For `width` values a node. Collective.
    pub fn fetcher<'w, T: Pod>(&self, network: Network<'w>, width: usize) -> Fetcher<'w, T> {
        let links = self.remote.iter().map(|(&rank, [sends, receives])| Link {
            rank,
            sends: sends
                .iter()
                .map(|index| width * index..width * (index + 1))
                .collect(),
            receives: width * receives.len(),
        });
        Fetcher {
            halo: network.halo(links),
            import: self.clone(),
            width,
            values: vec![T::zeroed(); width * self.len],
        }
    }

    /// A single fetch of a few words a node. Collective.
    pub fn fetch<T: Pod, const N: usize>(&self, network: Network, own: &[[T; N]]) -> Vec<[T; N]> {
        self.fetcher(network, N)
            .fetch(own.as_flattened())
            .as_chunks()
            .0
            .to_vec()
    }
}

pub struct Fetcher<'w, T> {
    pub halo: Halo<'w, T>,
    import: Import,
    width: usize,
    values: Vec<T>,
}

impl<T: Pod> Fetcher<'_, T> {
    /// Collective.
    pub fn fetch(&mut self, own: &[T]) -> &[T] {
        let Self {
            halo,
            import,
            width,
            values,
        } = self;
        halo.exchange(own, || {
            for (run, place) in &import.local {
                values[*width * place..][..*width * run.len()]
                    .copy_from_slice(&own[*width * run.start..*width * run.end]);
            }
        });
        for (link, [_, places]) in import.remote.values().enumerate() {
            for (place, received) in places.iter().zip(halo.received(link).chunks_exact(*width)) {
                values[*width * place..][..*width].copy_from_slice(received);
            }
        }
        values
    }
}
