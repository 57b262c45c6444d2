//! A rank's record as it lies in memory. The recorder writes it and the guard reads it; both are
//! built together, so it needs no version. All zeros is an empty record, and untouched pages cost
//! nothing.
#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};

use crate::list::{List, Text};

/// Holds the path of the record that the guard made for its rank.
pub const RECORD_VARIABLE: &str = "SHAKEDOWN_RECORD";

/// The most threads that can be in MPI at once.
pub const FRAMES: usize = 64;
pub const RECENT: usize = 32;
pub const RECENT_COLLECTIVES: usize = 4;

/// The identifier of `MPI_COMM_WORLD`.
pub const WORLD: u64 = 1;

/// Values of `Entry::peer` and `Entry::tag` that are no rank or tag.
pub const ANY: i32 = -1;
pub const NONE: i32 = -2;

/// Structures that may be read from any bytes.
macro_rules! plain {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub struct $name { $($(#[$note])* pub $field: $type,)* }

        const _: () = {
            const fn size_of_plain<T: Pod>() -> usize { size_of::<T>() }
            assert!(size_of::<$name>() == 0 $(+ size_of_plain::<$type>())*);
        };
        // SAFETY: the assertion shows that every field is `Pod` and that there is no padding.
        unsafe impl Zeroable for $name {}
        // SAFETY: as above.
        unsafe impl Pod for $name {}
    )*};
}

/// Enumerations that are stored as a byte. The first variant is zero.
macro_rules! coded {
    ($($(#[$doc:meta])* enum $name:ident { $($(#[$note:meta])* $variant:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name { $($(#[$note])* $variant,)* }

        impl From<u8> for $name {
            #[inline]
            fn from(code: u8) -> Self {
                const ALL: &[$name] = &[$($name::$variant),*];
                *ALL.get(usize::from(code)).unwrap_or(&ALL[0])
            }
        }
    )*};
}

coded! {
    enum Stage {
        NotStarted,
        Starting,
        Running,
        Finalizing,
        Finalized,
        /// MPI was started in a way, or from a library, that the recorder does not know.
        Unsupported,
    }

    enum Failure {
        None,
        Abort,
        Truncation,
        /// Any other error that the library treats as fatal.
        Error,
    }

    enum FrameState {
        Outside,
        Inside,
        /// The thread's last call was a poll that found nothing.
        Polling,
    }

    enum Action {
        Other,
        Send,
        Receive,
        Probe,
        Collective,
        /// In the log only: the rank waited for the entry whose place is `sequence`.
        Await,
    }

    /// What a rank can see by itself that the MPI standard forbids.
    enum MisuseKind {
        BeforeInit,
        AfterFinalize,
        BadPeer,
        BadTag,
        BadCount,
        NullBuffer,
        BadOperator,
        /// A collective's send and receive arguments describe different blocks.
        BlockSizes,
        BlockTypes,
        ReadOverrun,
        WriteOverrun,
        /// A receive has more room than its buffer, though no message has used it.
        RoomOverrun,
        Overlap,
        SelfOverlap,
        SendBufferChanged,
        RequestNeverCompleted,
        ReceiveFreed,
    }

    enum Access {
        Read,
        MayWrite,
        Write,
    }
}

impl Access {
    /// What it is to do this past the end of a buffer.
    pub fn overrun(self) -> MisuseKind {
        match self {
            Self::Read => MisuseKind::ReadOverrun,
            Self::MayWrite => MisuseKind::RoomOverrun,
            Self::Write => MisuseKind::WriteOverrun,
        }
    }
}

/// Bits of `Entry::flags`, `MessageBucket::flags` and `Comm::flags`.
pub mod flag {
    /// The payload was not hashed.
    pub const UNHASHED: u8 = 1;
    /// The signature says nothing.
    pub const UNTYPED: u8 = 2;
    /// A receive has completed, and the entry describes its message.
    pub const DELIVERED: u8 = 4;
    /// A receive was posted with a wildcard.
    pub const WILDCARD: u8 = 8;
    /// A collective between two groups, whose arguments differ by design.
    pub const BETWEEN_GROUPS: u8 = 16;
}

plain! {
    struct Record {
        header: Header,
        frames: [Frame; FRAMES],
        /// A ring; `header.operations` gives the next place.
        recent: [Entry; RECENT],
        sites: List<Site, 4096>,
        modules: List<Text<512>, 64>,
        /// Operations under way, in no order.
        slots: List<Slot, 16384>,
        buckets: List<MessageBucket, 16384>,
        comms: List<Comm, 256>,
        misuses: List<Misuse, 64>,
        /// Only when verifying: the run's first operations, and the variables used as buffers.
        log: List<Entry, 2048>,
        variables: List<VariableUse, 512>,
    }

    /// What the guard reads several times a second.
    struct Header {
        /// Rises with every call but local ones and polls that find nothing.
        progress: u64,
        polls: u64,
        operations: u64,
        /// When `MPI_Init` returned and `MPI_Finalize` was called, in nanoseconds.
        started: u64,
        ended: u64,
        /// Time in MPI, by `Category`.
        nanoseconds: [u64; 3],
        /// The process that writes the record.
        process: u32,
        world_size: u32,
        world_rank: u32,
        /// Set by the guard: whether to verify, and that it has reported the failure.
        verify: u8,
        failure_is_read: u8,
        stage: u8,
        failure: u8,
        /// The code of `MPI_Abort` or the class of the error, and where it arose.
        failure_code: i32,
        failure_thread: u32,
        failure_site: u16,
        /// Any thread may call MPI at any time.
        is_multiple: u8,
        /// Calls came from more than one thread.
        is_threaded: u8,
        /// Some messages went uncounted.
        has_gaps: u8,
        /// Another process of this rank has called MPI too, unrecorded.
        has_rival: u8,
        reserved: [u8; 2],
        message: Text<256>,
        /// The threads that `MPI_Init` started.
        library_threads: List<u32, 32>,
    }

    /// One thread's call.
    struct Frame {
        /// Marks the slots that the call waits or polls for.
        stamp: u64,
        thread: u32,
        site: u16,
        state: u8,
        /// It also waits for something that the record does not follow.
        has_untracked: u8,
    }

    /// One operation.
    struct Entry {
        /// The same on all members of the communicator, window or file. Zero if not known.
        comm: u64,
        /// The size of the message, of a receive's room, or of one block of a collective.
        bytes: u64,
        /// Sums of hashes: of the elements' types, and of the data.
        signature: u64,
        payload: u64,
        /// Its place among the rank's operations.
        order: u64,
        /// A rank of the world: the destination, source or root.
        peer: i32,
        tag: i32,
        /// A send's number in its bucket, or a collective's on its communicator, from 1.
        sequence: u32,
        element_size: u32,
        site: u16,
        action: u8,
        element: u8,
        operator: u8,
        flags: u8,
        reserved: [u8; 2],
    }

    struct Slot {
        entry: Entry,
        /// The stamp of the last call that waited for it. Zero if the slot is not in use.
        stamp: u64,
    }

    /// A place in the program that makes one MPI call.
    struct Site {
        /// The call's address within the module's file.
        address: u64,
        calls: u64,
        nanoseconds: u64,
        module: u16,
        call: u16,
        reserved: [u8; 4],
    }

    /// The messages to and from one peer whose communicator and tag give one `bucket_of`. Programs
    /// use tags without bound, so the counts of each tag could not be kept.
    struct MessageBucket {
        sent: Tally,
        received: Tally,
        peer: u32,
        bucket: u32,
    }

    struct Tally {
        messages: u64,
        bytes: u64,
        /// Sums over the messages: of `channel_key`, and of their entries' fields.
        keys: u64,
        signature: u64,
        payload: u64,
        flags: u64,
        /// The last message. A receive is kept only when verifying.
        last: Entry,
    }

    /// A communicator, window or file.
    struct Comm {
        id: u64,
        /// Sums over its collectives. That of their calls, roots and operators is equal on all
        /// members. Those of their sizes and, when verifying, their data cancel over all members.
        agreement: u64,
        sizes: u64,
        balance: u64,
        /// The members of both groups count, where there are two.
        members: u32,
        collectives: u32,
        flags: u64,
        /// A ring, by `sequence`.
        recent: [Entry; RECENT_COLLECTIVES],
    }

    struct Misuse {
        /// What was given and what was allowed, where the kind has such numbers.
        given: i64,
        allowed: i64,
        site: u16,
        other_site: u16,
        kind: u8,
        reserved: [u8; 3],
    }

    /// A buffer on the stack or in static memory, whose size only debugging information knows.
    struct VariableUse {
        /// The address within the module's file: of the code whose frame holds the buffer, or of
        /// the static buffer itself.
        address: u64,
        /// From the frame's canonical address; zero for static memory.
        offset: i64,
        /// The most bytes, by `Access`.
        bytes: [u64; 3],
        module: u16,
        site: u16,
        reserved: [u8; 4],
    }
}

/// A prime, so that tags at round distances fall into different buckets.
pub const BUCKETS_PER_PEER: u32 = 13;

#[inline]
pub fn bucket_of(comm: u64, tag: i32) -> u32 {
    ((comm as u32 >> 8).wrapping_add(tag as u32)) % BUCKETS_PER_PEER
}

/// Stands for a communicator and tag in a bucket's sum.
#[inline]
pub fn channel_key(comm: u64, tag: i32) -> u64 {
    mix(comm, tag as u64)
}

/// Hashes two words.
#[inline]
pub fn mix(a: u64, b: u64) -> u64 {
    let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b ^ 0xd6e8_feb8_6659_fd93);
    product as u64 ^ (product >> 64) as u64
}
