//! The names of the patterns and of the forms that their calls can take.

use crate::choice::Choice;
use crate::choices;

choices! {
    /// In the order that `all` runs them: the simplest first, so that a fault shows in its plainest form.
    pub enum Pattern {
        /// Every pattern
        All,
        /// A message there and back, between rank r and rank r + ranks/2
        Pingpong,
        /// The same pairs, sending at the same moment
        Pingping,
        /// A shift round the ring of ranks
        Sendrecv,
        /// To and from both neighbours in the ring
        Exchange,
        /// The solve's own halo graph, with no FEM and no PETSc
        Halo,
        Barrier,
        Bcast,
        Gather,
        Gatherv,
        Scatter,
        Scatterv,
        Allgather,
        Allgatherv,
        Reduce,
        ReduceScatter,
        Allreduce,
        Alltoall,
        Alltoallv,
        /// The row and column all-to-alls of a plane-wave code
        Transpose,
        /// Many ranks to one, with wildcard receives
        Flood,
        /// Buffers unmapped and mapped again at the same address between messages
        Remap,
        /// Communicators made, used and freed
        Churn,
        /// Messages while other threads allocate and compute
        Threads,
        /// A collective write to one file, read back by other ranks
        File,
    }

    /// A legal way to make a call. Most codes use only the first, so bugs survive in the others.
    pub enum Form {
        /// The usual call; the only form that is searched for cliffs
        Plain,
        /// Blocks of different lengths, some empty, out of order and with gaps
        Uneven,
        /// MPI_IN_PLACE
        InPlace,
        /// The MPI_I... call and a wait
        Nonblocking,
        /// In place and non-blocking at once
        InPlaceNonblocking,
        /// Another root for each call
        MovingRoot,
        /// Different datatypes with one signature at the two ends
        MixedTypes,
        /// Buffers that start off a word, cache line and page boundary
        Unaligned,
        /// Null and zero for the arguments that MPI ignores off the root
        NullIgnored,
        /// Thousands of calls with no barrier between them
        Burst,
        /// One buffer of more than 2^31 bytes
        Huge,
    }
}

impl Pattern {
    /// The pattern itself, or all the others for `all`.
    pub fn members(self) -> Vec<Self> {
        match self {
            Self::All => Self::ALL[1..].to_vec(),
            one => vec![one],
        }
    }
}
