//! Patterns that post all their receives and sends at once, and then wait for them.

use mpi::traits::*;
use records::status;
use records::traffic::Form;

use super::pingpong::Pairs;
use crate::traffic::Link;
use crate::traffic::plan::{Call, Pattern, Plan, Route, Shape, Traits};
use crate::traffic::team::Team;

fn traits() -> Traits {
    let forms = [Form::Unaligned, Form::Burst];
    Traits {
        streams: true,
        ..Traits::new("MPI_Waitall", &forms)
    }
}

/// Moves the blocks of a plan that were pushed one after another.
pub fn exchange(
    Call {
        world,
        plan,
        send,
        mut receive,
        ..
    }: Call,
) -> Result<(), String> {
    let (sends, receives) = (&plan.sends.list, &plan.receives.list);
    let only_peer = match receives.as_slice() {
        [block] => Some(block.route.source),
        _ => None,
    };
    let _call = status::call("MPI_Waitall", only_peer);
    mpi::request::multiple_scope(sends.len() + receives.len(), |scope, requests| {
        for block in receives {
            let part = receive
                .split_off_mut(..block.range.len())
                .expect("the plan sized the buffer");
            let source = world.process_at_rank(block.route.source as i32);
            requests.add(source.immediate_receive_into_with_tag(
                scope,
                part,
                block.route.lane.into(),
            ));
        }
        for block in sends {
            let part = &send[block.range.clone()];
            let destination = world.process_at_rank(block.route.destination as i32);
            requests.add(destination.immediate_send_with_tag(scope, part, block.route.lane.into()));
        }
        requests.wait_all(&mut Vec::new());
    });
    Ok(())
}

pub struct Pingping(pub Pairs);

impl Pattern for Pingping {
    fn traits(&self) -> Traits {
        traits()
    }

    fn plan(&self, shape: &Shape) -> Plan {
        self.0.plan(shape)
    }

    fn call(&self, call: Call) -> Result<(), String> {
        exchange(call)
    }
}

pub struct Exchange;

impl Pattern for Exchange {
    fn traits(&self) -> Traits {
        traits()
    }

    fn plan(&self, shape: &Shape) -> Plan {
        let mut plan = Plan::default();
        for (lane, step) in [(0, 1), (1, -1)] {
            let out = Route::new(shape.rank, shape.neighbour(step));
            let back = Route::new(shape.neighbour(-step), shape.rank);
            plan.sends.push(out.lane(lane), shape.bytes);
            plan.receives.push(back.lane(lane), shape.bytes);
        }
        plan
    }

    fn call(&self, call: Call) -> Result<(), String> {
        exchange(call)
    }
}

/// The solve's neighbours, with all messages scaled so that the longest has the size under test.
pub struct Halo {
    links: Vec<Link>,
    /// The most values in any message of any rank.
    longest: usize,
}

impl Halo {
    pub fn new(team: &Team, links: &[Link]) -> Result<Self, String> {
        let longest = links.iter().map(|&(_, sent, _)| sent).max();
        match team.most(longest.unwrap_or(0) as u64) as usize {
            0 => Err("no rank of this solve has a neighbour".into()),
            longest => Ok(Self {
                links: links.to_vec(),
                longest,
            }),
        }
    }
}

impl Pattern for Halo {
    fn traits(&self) -> Traits {
        Traits {
            own_size: Some(self.longest * size_of::<f64>()),
            ..traits()
        }
    }

    fn plan(&self, &Shape { rank, bytes, .. }: &Shape) -> Plan {
        let scaled = |values: usize| (values * bytes).div_ceil(self.longest);
        let mut plan = Plan {
            passive: self.links.is_empty(),
            ..Plan::default()
        };
        for &(peer, sent, received) in &self.links {
            if sent > 0 {
                plan.sends.push(Route::new(rank, peer), scaled(sent));
            }
            if received > 0 {
                plan.receives.push(Route::new(peer, rank), scaled(received));
            }
        }
        plan
    }

    fn call(&self, call: Call) -> Result<(), String> {
        exchange(call)
    }
}
