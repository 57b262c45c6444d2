//! Communicators that are made, used once and freed, so that their identifiers are reused.

use mpi::topology::Color;
use mpi::traits::*;
use protocol::traffic::Form;
use telemetry::status;

use super::ring::send_receive;
use crate::plan::{Call, Pattern, Plan, Shape, Traits};

pub struct Churn;

/// The even and the odd ranks each form a ring, once there are enough for two.
fn rings(shape: &Shape) -> u32 {
    if shape.ranks < 4 { 1 } else { 2 }
}

/// The seats before and after this rank's in its ring.
fn seats(shape: &Shape) -> [u32; 2] {
    let rings = rings(shape);
    let seats = (shape.ranks - shape.rank % rings).div_ceil(rings);
    [seats - 1, 1].map(|step| (shape.rank / rings + step) % seats)
}

impl Pattern for Churn {
    fn traits(&self) -> Traits {
        Traits {
            steady: false,
            ..Traits::new("MPI_Sendrecv", &[Form::Burst])
        }
    }

    fn plan(&self, shape: &Shape) -> Plan {
        let rings = rings(shape);
        let [before, next] = seats(shape).map(|seat| seat * rings + shape.rank % rings);
        Plan::shift(before, shape.rank, next, shape.bytes)
    }

    fn call(&self, call: Call) -> Result<(), String> {
        let copy = {
            let _call = status::call("MPI_Comm_dup", None);
            call.world.duplicate()
        };
        let ring = {
            let _call = status::call("MPI_Comm_split", None);
            let colour = Color::with_value((call.shape.rank % rings(call.shape)) as i32);
            copy.split_by_color(colour)
                .expect("every rank gave a colour")
        };
        let outcome = send_receive(&ring, seats(call.shape), call);
        let _call = status::call("MPI_Comm_free", None);
        drop((copy, ring));
        outcome
    }
}
