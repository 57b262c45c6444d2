//! What a pattern is: a list of the blocks that each rank sends and receives, and the calls that
//! move them. Filling, timing and checking are the same for all patterns, and live elsewhere.

use std::ffi::c_int;
use std::ops::Range;
use std::time::Duration;

use mpi::datatype::UserDatatype;
use mpi::topology::SimpleCommunicator;
use protocol::traffic::Form;

use super::control::Control;
use super::forms::Style;

pub trait Pattern {
    fn traits(&self) -> Traits;

    /// The blocks of one call.
    fn plan(&self, shape: &Shape) -> Plan;

    /// Makes one call. An error is for calls that return one, rather than end the job.
    fn call(&self, call: Call) -> Result<(), String>;

    /// Collective. Checks, once for each form, a promise of the call that no payload can show.
    fn check_semantics(&self, _: &Control, _: &Shape) -> Result<(), String> {
        Ok(())
    }
}

/// How a pattern is to be run.
#[derive(Clone, Debug)]
pub struct Traits {
    /// The MPI call that a finding names.
    pub call: &'static str,
    /// The forms that it takes besides the plain one.
    pub forms: Vec<Form>,
    /// Sizes are multiples of this; 0 for a pattern that carries no data.
    pub unit: usize,
    /// The call counts a whole buffer in a C int.
    pub int_offsets: bool,
    /// A size of its own, to add to the default ones.
    pub own_size: Option<usize>,
    /// Short calls are timed in batches, so that starting the clock does not count.
    pub streams: bool,
    /// The times of a call are halved to give one way.
    pub round_trip: bool,
    /// The buffers get new pages before each call.
    pub remaps: bool,
    /// The calls copy the blocks through buffers of their own.
    pub copies: bool,
    /// The time of a call is the MPI library's alone, so a cliff means something.
    pub steady: bool,
    /// How much longer than others a healthy call may take.
    pub extra_time: Duration,
}

impl Traits {
    pub fn new(call: &'static str, forms: &[Form]) -> Self {
        Self {
            call,
            forms: forms.to_vec(),
            unit: 1,
            int_offsets: false,
            own_size: None,
            streams: false,
            round_trip: false,
            remaps: false,
            copies: false,
            steady: true,
            extra_time: Duration::ZERO,
        }
    }
}

/// Everything that a plan depends on.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub rank: u32,
    pub ranks: u32,
    pub root: u32,
    pub bytes: usize,
    pub style: Style,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub sends: Blocks,
    pub receives: Blocks,
    /// The blocks to send lie in the receive buffer.
    pub in_place: bool,
    /// The blocks are floats, and those received are sums over all ranks.
    pub sums: bool,
    /// Some ranks describe their blocks by a derived datatype of this many bytes.
    pub element: Option<usize>,
    /// This rank only answers or looks on, so its times are left out.
    pub passive: bool,
}

/// The messages in one buffer.
#[derive(Clone, Debug, Default)]
pub struct Blocks {
    pub list: Vec<Block>,
    /// The lengths and offsets again, as the v collectives take them.
    pub counts: Vec<c_int>,
    pub displacements: Vec<c_int>,
    /// Where the last block in the buffer ends.
    pub extent: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub route: Route,
    pub range: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub source: u32,
    pub destination: u32,
    /// Tells apart the messages of one call that have the same two ends.
    pub lane: u8,
}

impl Route {
    pub fn new(source: u32, destination: u32) -> Self {
        let lane = 0;
        Self {
            source,
            destination,
            lane,
        }
    }

    pub fn lane(self, lane: u8) -> Self {
        Self { lane, ..self }
    }
}

impl Blocks {
    /// Adds a block after the others.
    pub fn push(&mut self, route: Route, bytes: usize) {
        self.place(route, self.extent..self.extent + bytes);
    }

    pub fn place(&mut self, route: Route, range: Range<usize>) {
        // Patterns that use these have `int_offsets`, and never get a buffer too long for them.
        self.counts.push(range.len() as c_int);
        self.displacements.push(range.start as c_int);
        self.extent = self.extent.max(range.end);
        self.list.push(Block { route, range });
    }
}

impl Plan {
    /// One message to the next rank of a ring, and one from the rank before.
    pub fn shift(before: u32, rank: u32, next: u32, bytes: usize) -> Self {
        let mut plan = Self::default();
        plan.sends.push(Route::new(rank, next), bytes);
        plan.receives.push(Route::new(before, rank), bytes);
        plan
    }

    pub fn round_all_ranks(shape: &Shape) -> Self {
        let [before, next] = [-1, 1].map(|step| shape.neighbour(step));
        Self::shift(before, shape.rank, next, shape.bytes)
    }

    /// The bytes in use in the send buffer and in the receive buffer.
    pub fn extents(&self) -> [usize; 2] {
        let (send, receive) = (self.sends.extent, self.receives.extent);
        if self.in_place {
            [0, send.max(receive)]
        } else {
            [send, receive]
        }
    }
}

impl Shape {
    /// The rank this far round the ring of all ranks.
    pub fn neighbour(&self, steps: i64) -> u32 {
        (i64::from(self.rank) + steps).rem_euclid(self.ranks.into()) as u32
    }
}

/// One call to make. The buffers are as long as `Plan::extents` says.
pub struct Call<'a> {
    pub world: &'a SimpleCommunicator,
    pub shape: &'a Shape,
    pub plan: &'a Plan,
    pub send: &'a [u8],
    pub receive: &'a mut [u8],
    /// The datatype that `Plan::element` asks for.
    pub element_type: Option<&'a UserDatatype>,
}
