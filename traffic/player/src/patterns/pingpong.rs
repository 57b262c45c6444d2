//! A message there and back.

use mpi::traits::*;
use protocol::traffic::Form;
use telemetry::status;

use crate::plan::{Call, Pattern, Plan, Shape, Traits};

/// Rank r with rank r + `apart`, which under block placement is on another host.
pub struct Pairs {
    apart: u32,
}

impl Pairs {
    /// IMB times ranks 0 and 1 alone.
    pub fn new(ranks: u32, like_imb: bool) -> Result<Self, String> {
        match ranks {
            1 => Err("it needs two ranks".into()),
            _ => Ok(Self {
                apart: if like_imb { 1 } else { ranks / 2 },
            }),
        }
    }

    /// One message each way. With an odd count the last rank looks on.
    pub fn plan(&self, &Shape { rank, bytes, .. }: &Shape) -> Plan {
        let with = |partner| Plan::shift(partner, rank, partner, bytes);
        match rank / self.apart {
            0 => with(rank + self.apart),
            1 => with(rank - self.apart),
            _ => Plan {
                passive: true,
                ..Plan::default()
            },
        }
    }
}

pub struct Pingpong(pub Pairs);

impl Pattern for Pingpong {
    fn traits(&self) -> Traits {
        let forms = [Form::Unaligned, Form::Burst];
        Traits {
            streams: true,
            round_trip: true,
            ..Traits::new("MPI_Recv", &forms)
        }
    }

    fn plan(&self, shape: &Shape) -> Plan {
        let passive = shape.rank >= self.0.apart;
        Plan {
            passive,
            ..self.0.plan(shape)
        }
    }

    fn call(&self, call: Call) -> Result<(), String> {
        let Some(block) = call.plan.sends.list.first() else {
            return Ok(());
        };
        let peer = block.route.destination;
        let partner = call.world.process_at_rank(peer as i32);
        for sends in [!call.plan.passive, call.plan.passive] {
            if sends {
                let _call = status::call("MPI_Send", Some(peer));
                partner.send(call.send);
            } else {
                let _call = status::call("MPI_Recv", Some(peer));
                partner.receive_into(call.receive);
            }
        }
        Ok(())
    }
}
