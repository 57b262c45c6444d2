//! The halo exchange: checked messages between neighbours, by any of six MPI methods.

mod graph;
mod messages;
mod routes;
mod transport;
mod window;

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use protocol::case::HaloMethod;
use protocol::event::Wrong;
use telemetry::status;
use xxhash_rust::xxh3::xxh3_64;

use crate::world::World;
pub use routes::Link;
use routes::Route;
use transport::Transport;
pub use transport::sending_call;

pub struct Halo<'w, T> {
    world: &'w World,
    routes: Vec<Route>,
    method: HaloMethod,
    transport: Transport,
    exchanges: u64,
    values: PhantomData<T>,
}

impl<'w, T: Pod> Halo<'w, T> {
    /// Collective, as are `exchange` and dropping. Links are in order of rank.
    pub fn new(
        world: &'w World,
        method: HaloMethod,
        links: impl IntoIterator<Item = Link>,
    ) -> Self {
        let mut ends = [0; 2];
        let routes = links.into_iter().map(|link| {
            let lengths = [link.sends.iter().map(Range::len).sum(), link.receives];
            let [outgoing, incoming] = [0, 1].map(|way| {
                let start = ends[way];
                ends[way] += (lengths[way] * size_of::<T>()).div_ceil(8) + 1;
                start..ends[way]
            });
            Route {
                link,
                outgoing,
                incoming,
            }
        });
        let routes: Vec<Route> = routes.collect();
        Self {
            world,
            method,
            transport: Transport::new(world, method, &routes, size_of::<T>()),
            routes,
            exchanges: 0,
            values: PhantomData,
        }
    }

    /// Sends parts of `source`, and does `meanwhile` while the messages travel.
    pub fn exchange(&mut self, source: &[T], meanwhile: impl FnOnce()) {
        if let Err(from) = self.try_exchange(source, meanwhile) {
            let (to, place) = (self.world.rank(), status::position());
            self.world.stop(Wrong {
                rank: to,
                culprit: Some(from),
                peer: Some(to),
                call: Some(sending_call(self.method).into()),
                what: format!("the halo from rank {from} to rank {to} failed its checksum{place}"),
            });
        }
    }

    /// The error is the first rank whose message failed its checksum.
    pub fn try_exchange(&mut self, source: &[T], meanwhile: impl FnOnce()) -> Result<(), u32> {
        self.exchanges += 1;
        let (world, number) = (self.world, self.exchanges);
        for Route { link, outgoing, .. } in &self.routes {
            let (checksum, words) = self.transport.outgoing()[outgoing.clone()]
                .split_last_mut()
                .expect("a checksum");
            let mut values: &mut [T] = bytemuck::cast_slice_mut(words);
            for part in &link.sends {
                match values
                    .split_off_mut(..part.len())
                    .expect("room for the message")
                {
                    [single] => *single = source[part.start],
                    many => many.copy_from_slice(&source[part.clone()]),
                }
            }
            *checksum = checksum_of(words, [world.rank(), link.rank], number);
        }
        let source = bytemuck::cast_slice(source);
        self.transport
            .run(&self.routes, source, meanwhile, &world.halo_wait);
        for Route { link, incoming, .. } in &self.routes {
            let (checksum, words) = self.transport.incoming()[incoming.clone()]
                .split_last()
                .expect("a checksum");
            if *checksum != checksum_of(words, [link.rank, world.rank()], number) {
                return Err(link.rank);
            }
        }
        Ok(())
    }

    /// What the last exchange brought over a link.
    #[inline]
    pub fn received(&self, link: usize) -> &[T] {
        let route = &self.routes[link];
        &bytemuck::cast_slice(&self.transport.incoming()[route.incoming.clone()])
            [..route.link.receives]
    }

    pub fn bytes_sent(&self) -> usize {
        8 * self.routes.last().map_or(0, |route| route.outgoing.end)
    }
}

/// Tied to both ends and to the exchange, so that stale or misdelivered data fails too.
fn checksum_of(words: &[u64], [from, to]: [u32; 2], exchange: u64) -> u64 {
    let label = [
        xxh3_64(bytemuck::cast_slice(words)),
        from.into(),
        to.into(),
        exchange,
    ];
    xxh3_64(bytemuck::cast_slice(&label))
}

#[cfg(test)]
mod tests {
    use super::checksum_of;

    #[test]
    fn flipped_bits_and_moved_words_change_the_checksum() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let words: Vec<u64> = (0..rng.usize(40..200))
                .map(|_| rng.f64().to_bits())
                .collect();
            let (mut changed, first) = (words.clone(), rng.usize(..8));
            let (second, bit) = (first + 16 * rng.usize(1..=2), 1 << rng.u32(..64));
            match rng.u32(..3) {
                0 => changed[first] ^= bit,
                1 => [first, second]
                    .into_iter()
                    .for_each(|at| changed[at] ^= bit),
                _ => changed.swap(first, second),
            }
            assert_ne!(
                checksum_of(&words, [0, 1], 1),
                checksum_of(&changed, [0, 1], 1)
            );
        }
    }
}
