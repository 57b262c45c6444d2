//! The collectives through MPI's C interface, since a safe one cannot express the unusual forms.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::time::{Duration, Instant};

use mpi::ffi::{self, MPI_Comm, MPI_Datatype};
use mpi::topology::SimpleCommunicator;
use mpi::traits::*;
use protocol::traffic::Form;
use telemetry::status;

use crate::control::Control;
use crate::plan::{Blocks, Call, Pattern, Plan, Shape, Traits};

/// A macro in mpi.h: -1 in the libraries whose handles are ints, as MPICH's are, and 1 in those
/// whose handles are pointers, as Open MPI's and the standard ABI's are.
const IN_PLACE: *mut c_void = ptr::without_provenance_mut(match size_of::<MPI_Comm>() {
    4 => usize::MAX,
    _ => 1,
});

/// The arguments that describe one buffer.
#[derive(Clone, Copy)]
struct Side {
    start: *mut c_void,
    count: c_int,
    counts: *const c_int,
    offsets: *const c_int,
    kind: MPI_Datatype,
}

/// Valid for the collective whose plan they were made from, while its `Call` would have lived.
pub struct Arguments<'a> {
    send: Side,
    receive: Side,
    root: c_int,
    world: MPI_Comm,
    shape: &'a Shape,
}

impl<'a> Arguments<'a> {
    pub fn new(
        Call {
            world,
            shape,
            plan,
            send,
            receive,
            element_type,
        }: Call<'a>,
    ) -> Self {
        let style = shape.style;
        let side = |start, blocks: &Blocks, derived: bool| {
            let bytes = blocks
                .counts
                .first()
                .map_or(shape.bytes as c_int, |&bytes| bytes);
            let (count, kind) = match element_type.zip(plan.element).filter(|_| derived) {
                Some((kind, each)) => {
                    (bytes.checked_div(each as c_int).unwrap_or(1), kind.as_raw())
                }
                None if plan.sums || style.in_words => {
                    (bytes / 4, f32::equivalent_datatype().as_raw())
                }
                None => (bytes, u8::equivalent_datatype().as_raw()),
            };
            let (counts, offsets) = (blocks.counts.as_ptr(), blocks.displacements.as_ptr());
            match style.null_ignored && blocks.list.is_empty() {
                true => Side::null(),
                false => Side {
                    start,
                    count,
                    counts,
                    offsets,
                    kind,
                },
            }
        };
        // Two ranks already mix types between them; four have every mixture within a rank.
        let mut send = side(
            send.as_ptr().cast_mut().cast(),
            &plan.sends,
            shape.rank.is_multiple_of(2),
        );
        let mut receive = side(
            receive.as_mut_ptr().cast(),
            &plan.receives,
            shape.rank.is_multiple_of(3),
        );
        if plan.in_place {
            send.start = IN_PLACE;
        } else if style.in_place && plan.receives.list.is_empty() && shape.rank == shape.root {
            receive.start = IN_PLACE;
        }
        Self {
            send,
            receive,
            root: shape.root as c_int,
            world: world.as_raw(),
            shape,
        }
    }
}

impl Side {
    fn null() -> Self {
        // SAFETY: a constant of the library.
        let kind = unsafe { ffi::RSMPI_DATATYPE_NULL };
        Self {
            start: ptr::null_mut(),
            count: 0,
            counts: ptr::null(),
            offsets: ptr::null(),
            kind,
        }
    }
}

/// Makes the blocking call, or the non-blocking one and a wait.
macro_rules! either {
    ($shape:expr, $blocking:ident | $nonblocking:ident ($($argument:expr),*)) => {
        // SAFETY: the plan sized both buffers and the lists of counts for this very collective,
        // only the receive buffer is written, and the call is complete before they are released.
        unsafe {
            if $shape.style.nonblocking {
                let mut request = ffi::RSMPI_REQUEST_NULL;
                ffi::$nonblocking($($argument),*, &mut request);
                ffi::MPI_Wait(&mut request, ffi::RSMPI_STATUS_IGNORE);
            } else {
                ffi::$blocking($($argument),*);
            }
        }
    };
}

/// A function for each row, which lists the arguments before the communicator.
macro_rules! calls {
    (|$send:ident, $receive:ident, $root:ident|
        $($name:ident: $blocking:ident | $nonblocking:ident ($($argument:expr),*);)*) => {$(
        pub fn $name(all: &Arguments) {
            #[allow(unused_variables, reason = "not every collective has a root")]
            let ($send, $receive, $root) = (all.send, all.receive, all.root);
            either!(all.shape, $blocking | $nonblocking($($argument,)* all.world));
        }
    )*};
}

calls! {
    |s, r, root|
    gather: MPI_Gather | MPI_Igather(s.start, s.count, s.kind, r.start, r.count, r.kind, root);
    gatherv: MPI_Gatherv | MPI_Igatherv(s.start, s.count, s.kind, r.start, r.counts, r.offsets, r.kind, root);
    scatter: MPI_Scatter | MPI_Iscatter(s.start, s.count, s.kind, r.start, r.count, r.kind, root);
    scatterv: MPI_Scatterv | MPI_Iscatterv(s.start, s.counts, s.offsets, s.kind, r.start, r.count, r.kind, root);
    allgather: MPI_Allgather | MPI_Iallgather(s.start, s.count, s.kind, r.start, r.count, r.kind);
    allgatherv: MPI_Allgatherv | MPI_Iallgatherv(s.start, s.count, s.kind, r.start, r.counts, r.offsets, r.kind);
    alltoall: MPI_Alltoall | MPI_Ialltoall(s.start, s.count, s.kind, r.start, r.count, r.kind);
    alltoallv: MPI_Alltoallv | MPI_Ialltoallv(s.start, s.counts, s.offsets, s.kind, r.start, r.counts, r.offsets, r.kind);
    reduce: MPI_Reduce | MPI_Ireduce(s.start, r.start, s.count, s.kind, ffi::RSMPI_SUM, root);
    allreduce: MPI_Allreduce | MPI_Iallreduce(s.start, r.start, s.count, s.kind, ffi::RSMPI_SUM);
}

pub fn bcast(all: &Arguments) {
    let (shape, root) = (all.shape, all.root);
    let b = if shape.rank == shape.root {
        all.send
    } else {
        all.receive
    };
    either!(
        shape,
        MPI_Bcast | MPI_Ibcast(b.start, b.count, b.kind, root, all.world)
    );
}

pub fn reduce_scatter(all: &Arguments) {
    let (from, to, kind) = (all.send.start, all.receive.start, all.send.kind);
    let counts = vec![all.send.count; all.shape.ranks as usize];
    let counts = counts.as_ptr();
    either!(
        all.shape,
        MPI_Reduce_scatter | MPI_Ireduce_scatter(from, to, counts, kind, ffi::RSMPI_SUM, all.world)
    );
}

pub struct Barrier;

impl Pattern for Barrier {
    fn traits(&self) -> Traits {
        let forms = [Form::Nonblocking, Form::Burst];
        Traits {
            unit: 0,
            streams: true,
            ..Traits::new("MPI_Barrier", &forms)
        }
    }

    fn plan(&self, _: &Shape) -> Plan {
        Plan::default()
    }

    fn call(&self, Call { world, shape, .. }: Call) -> Result<(), String> {
        barrier(world, shape);
        Ok(())
    }

    /// One rank enters late, and no other may leave before it has. Load can only make them later.
    fn check_semantics(&self, control: &Control, shape: &Shape) -> Result<(), String> {
        const DELAY: Duration = Duration::from_millis(20);
        let mut outcome = Ok(());
        for late in [0, shape.ranks - 1] {
            let began = Instant::now();
            // Every rank has read its clock before the late one starts to wait.
            control.max_of(0);
            if shape.rank == late {
                std::thread::sleep(DELAY);
            }
            barrier(control.world, shape);
            // The hosts' clocks may run at slightly different rates.
            if began.elapsed() < DELAY.mul_f64(0.9) {
                outcome = Err(format!(
                    "rank {} left the barrier before rank {late} entered it",
                    shape.rank
                ));
            }
        }
        outcome
    }
}

fn barrier(world: &SimpleCommunicator, shape: &Shape) {
    let name = if shape.style.nonblocking {
        "MPI_Ibarrier"
    } else {
        "MPI_Barrier"
    };
    let _call = status::call(name, None);
    either!(shape, MPI_Barrier | MPI_Ibarrier(world.as_raw()));
}
