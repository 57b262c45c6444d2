//! Patterns that post all their receives and sends at once, and then wait for them.

use mpi::traits::*;
use protocol::traffic::Form;
use telemetry::status;

use super::pingpong::Pairs;
use crate::plan::{Call, Pattern, Plan, Route, Shape, Traits};

pub fn traits() -> Traits {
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
