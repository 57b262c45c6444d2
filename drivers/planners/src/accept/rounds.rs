//! Ways to pair hosts.

use itertools::Itertools;

use super::hosts::{HostId, Link, link};

/// Puts each pair in the first round that both its hosts have free.
pub fn disjoint_rounds(pairs: impl Iterator<Item = Link>) -> Vec<Vec<Link>> {
    let mut rounds: Vec<Vec<Link>> = Vec::new();
    for pair in pairs {
        let is_free =
            |round: &&mut Vec<Link>| !round.as_flattened().iter().any(|host| pair.contains(host));
        match rounds.iter_mut().find(is_free) {
            Some(round) => round.push(pair),
            None => rounds.push(vec![pair]),
        }
    }
    rounds
}

/// Each host with its two neighbours, in two rounds or three.
pub fn ring(hosts: &[HostId]) -> Vec<Vec<Link>> {
    let neighbours = hosts
        .iter()
        .circular_tuple_windows()
        .filter(|(a, b)| a != b);
    disjoint_rounds(neighbours.map(|(&a, &b)| link(a, b)).unique())
}
