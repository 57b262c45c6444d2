//! The halo exchange: checked messages between neighbours, by any of six MPI methods.

mod graph;
mod messages;
mod transport;
mod window;

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;
use protocol::case::HaloMethod;
use protocol::event::Wrong;
use telemetry::status;

use crate::world::World;
use transport::Transport;
pub use transport::sending_call;

/// What goes to one rank and comes from it. That rank must have a link back.
pub struct Link {
    pub rank: u32,
    /// The parts of the source array that make up the message.
    pub sends: Vec<Range<usize>>,
    pub receives: usize,
}

/// A link's place in the buffers, in words. A message is its values, padding and a checksum.
struct Route {
    link: Link,
    outgoing: Range<usize>,
    incoming: Range<usize>,
}

impl Route {
    fn peer(&self) -> i32 {
        self.link.rank as i32
    }
}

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
            *checksum = seal(words, [world.rank(), link.rank], number);
        }
        let source = bytemuck::cast_slice(source);
        self.transport
            .run(&self.routes, source, meanwhile, &world.halo_wait);
        for Route { link, incoming, .. } in &self.routes {
            let (checksum, words) = self.transport.incoming()[incoming.clone()]
                .split_last()
                .expect("a checksum");
            if *checksum != seal(words, [link.rank, world.rank()], number) {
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
fn seal(words: &[u64], [from, to]: [u32; 2], exchange: u64) -> u64 {
    let label = [
        twox_hash::XxHash3_64::oneshot(bytemuck::cast_slice(words)),
        from.into(),
        to.into(),
        exchange,
    ];
    twox_hash::XxHash3_64::oneshot(bytemuck::cast_slice(&label))
}
