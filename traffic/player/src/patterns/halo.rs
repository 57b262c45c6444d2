//! The solve's neighbours, with all messages scaled so that the longest has the size under test.

use std::cell::RefCell;

use protocol::case::HaloMethod;
use protocol::traffic::Form;

use super::graph;
use crate::control::Control;
use crate::plan::{Call, Pattern, Plan, Route, Shape, Traits};
use crate::setup::Link;
use comm::{World, halo};

pub struct Halo<'w> {
    world: &'w World,
    links: Vec<Link>,
    /// The most values in any message of any rank.
    longest: usize,
    /// Unless the blocks go straight to `MPI_Isend` and `MPI_Irecv`.
    method: Option<HaloMethod>,
    /// The solve's own exchange by that method, and the size that it was last made for.
    exchange: RefCell<Option<(usize, halo::Halo<'w, u8>)>>,
}

impl<'w> Halo<'w> {
    pub fn new(
        world: &'w World,
        control: &Control,
        links: &[Link],
        method: Option<HaloMethod>,
    ) -> Result<Self, String> {
        let longest = links.iter().map(|&(_, sent, _)| sent).max();
        match control.max_of(longest.unwrap_or(0) as u64) as usize {
            0 => Err("no rank of this solve has a neighbour".into()),
            longest => Ok(Self {
                world,
                links: links.to_vec(),
                longest,
                method: method.filter(|&method| method != HaloMethod::Nonblocking),
                exchange: RefCell::default(),
            }),
        }
    }

    /// The links, counted in bytes.
    fn scaled(&self, bytes: usize) -> impl Iterator<Item = Link> {
        let scale = move |values: usize| (values * bytes).div_ceil(self.longest);
        (self.links.iter()).map(move |&(peer, sent, received)| (peer, scale(sent), scale(received)))
    }

    fn make_exchange(&self, method: HaloMethod, bytes: usize) -> halo::Halo<'w, u8> {
        let mut end = 0;
        let links = self.scaled(bytes).map(|(rank, sent, receives)| {
            end += sent;
            halo::Link {
                rank,
                sends: std::iter::once(end - sent..end).collect(),
                receives,
            }
        });
        halo::Halo::new(self.world, method, links)
    }
}

impl Pattern for Halo<'_> {
    fn traits(&self) -> Traits {
        let traits = self.method.map_or_else(graph::traits, |method| Traits {
            int_offsets: true,
            streams: true,
            steady: false,
            copies: true,
            ..Traits::new(halo::sending_call(method), &[Form::Burst])
        });
        Traits {
            own_size: Some(self.longest * size_of::<f64>()),
            ..traits
        }
    }

    fn plan(&self, &Shape { rank, bytes, .. }: &Shape) -> Plan {
        let mut plan = Plan {
            passive: self.links.is_empty(),
            ..Plan::default()
        };
        for (link, (peer, sent, received)) in self.links.iter().zip(self.scaled(bytes)) {
            if link.1 > 0 {
                plan.sends.push(Route::new(rank, peer), sent);
            }
            if link.2 > 0 {
                plan.receives.push(Route::new(peer, rank), received);
            }
        }
        plan
    }

    fn call(&self, call: Call) -> Result<(), String> {
        let Some(method) = self.method else {
            return graph::exchange(call);
        };
        // All ranks change size at the same call, so they free and make the exchange together.
        let (bytes, mut kept) = (call.shape.bytes, self.exchange.borrow_mut());
        kept.take_if(|(made_for, _)| *made_for != bytes);
        let (_, exchange) = kept.get_or_insert_with(|| (bytes, self.make_exchange(method, bytes)));
        let outcome = exchange.try_exchange(call.send, || ());
        let mut end = 0;
        for values in (0..self.links.len()).map(|link| exchange.received(link)) {
            call.receive[end..][..values.len()].copy_from_slice(values);
            end += values.len();
        }
        outcome.map_err(|from| format!("the halo from rank {from} failed its checksum"))
    }
}
