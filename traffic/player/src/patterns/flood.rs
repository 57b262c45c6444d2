//! Every rank sends to one at once, which takes the messages as they come.

use mpi::traits::*;
use protocol::traffic::Form;
use telemetry::status;

use super::graph::exchange;
use crate::plan::{Call, Pattern, Plan, Route, Shape, Traits};

/// From each sender. They must arrive in the order in which they were sent.
const MESSAGES: u8 = 4;

pub struct Flood;

impl Pattern for Flood {
    // No form with several calls to a batch: a wildcard would match the next call's messages.
    fn traits(&self) -> Traits {
        Traits::new("MPI_Recv", &[Form::Unaligned])
    }

    fn plan(
        &self,
        &Shape {
            rank, ranks, bytes, ..
        }: &Shape,
    ) -> Plan {
        let mut plan = Plan::default();
        let routes = |source| (0..MESSAGES).map(move |lane| Route::new(source, 0).lane(lane));
        if rank == 0 {
            (1..ranks)
                .flat_map(routes)
                .for_each(|route| plan.receives.push(route, bytes));
            // Room to receive into, before the sender is known.
            plan.receives.extent += bytes;
        } else {
            routes(rank).for_each(|route| plan.sends.push(route, bytes));
        }
        plan
    }

    fn call(&self, call: Call) -> Result<(), String> {
        if call.shape.rank != 0 {
            return exchange(call);
        }
        let blocks = &call.plan.receives.list;
        let (kept, inbox) = call
            .receive
            .split_at_mut(call.receive.len() - call.shape.bytes);
        let mut by_sender: Vec<_> = blocks.chunks(MESSAGES.into()).map(<[_]>::iter).collect();
        let mut outcome = Ok(());
        for _ in blocks {
            let _call = status::call("MPI_Recv", None);
            let envelope = call.world.any_process().receive_into(inbox);
            let (source, tag) = (envelope.source_rank(), envelope.tag());
            let due = by_sender
                .get_mut((source as usize).wrapping_sub(1))
                .and_then(Iterator::next);
            match due.filter(|block| tag == i32::from(block.route.lane)) {
                Some(block) => kept[block.range.clone()].copy_from_slice(inbox),
                None => outcome = Err(format!("message {tag} from rank {source} came out of turn")),
            }
        }
        outcome
    }
}
