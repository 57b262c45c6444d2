//! The two all-to-alls of a parallel 3D FFT: along the rows of a grid of ranks, then its columns.

use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use protocol::traffic::Form;
use telemetry::status;

use crate::control::Control;
use crate::plan::{Call, Pattern, Plan, Route, Shape, Traits};

pub struct Transpose {
    /// This rank's row and its column, each with its members as world ranks.
    lines: [(SimpleCommunicator, Vec<u32>); 2],
}

impl Transpose {
    /// The grid is as square as the count allows; a prime count makes one row.
    pub fn new(
        &Control {
            world, rank, ranks, ..
        }: &Control,
    ) -> Self {
        let rows = (1..=ranks.isqrt()).rfind(|&rows| ranks.is_multiple_of(rows));
        let width = ranks / rows.unwrap_or(1);
        let row: Vec<_> = (rank - rank % width..).take(width as usize).collect();
        let column = (rank % width..ranks).step_by(width as usize).collect();
        let _call = status::call("MPI_Comm_split", None);
        let lines = [row, column].map(|members| {
            let line = world.split_by_color(Color::with_value(members[0] as i32));
            (line.expect("every rank gave a colour"), members)
        });
        Self { lines }
    }
}

impl Pattern for Transpose {
    fn traits(&self) -> Traits {
        Traits::new(
            "MPI_Alltoall",
            &[Form::Nonblocking, Form::Unaligned, Form::Burst],
        )
    }

    fn plan(&self, &Shape { rank, bytes, .. }: &Shape) -> Plan {
        let mut plan = Plan::default();
        for ((_, members), lane) in self.lines.iter().zip(0..) {
            for &member in members {
                plan.sends.push(Route::new(rank, member).lane(lane), bytes);
                plan.receives
                    .push(Route::new(member, rank).lane(lane), bytes);
            }
        }
        plan
    }

    fn call(&self, call: Call) -> Result<(), String> {
        let [(row, members), (column, _)] = &self.lines;
        let middle = members.len() * call.shape.bytes;
        let (send, receive) = (
            call.send.split_at(middle),
            call.receive.split_at_mut(middle),
        );
        if call.shape.style.nonblocking {
            // Both at once, as codes that overlap their transposes do.
            let _call = status::call("MPI_Ialltoall", None);
            mpi::request::scope(|scope| {
                let first = row.immediate_all_to_all_into(scope, send.0, receive.0);
                column
                    .immediate_all_to_all_into(scope, send.1, receive.1)
                    .wait();
                first.wait();
            });
        } else {
            let _call = status::call("MPI_Alltoall", None);
            row.all_to_all_into(send.0, receive.0);
            column.all_to_all_into(send.1, receive.1);
        }
        Ok(())
    }
}
