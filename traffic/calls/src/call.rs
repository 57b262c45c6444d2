//! How an MPI call is described: what it does, and the role of each argument.

/// The most arguments of any call.
pub const MOST_ARGUMENTS: usize = 13;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// Such as "MPI_Send".
    pub name: &'static str,
    pub kind: Kind,
    pub arguments: &'static [Role],
    positions: [Option<u8>; Role::COUNT],
}

/// What a call does. One with a `NewRequest` argument only starts doing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Init,
    /// Starts MPI without a world communicator.
    SessionInit,
    Finalize,
    Abort,
    Send(SendMode),
    Receive,
    SendReceive,
    /// These two prepare an operation that `Start` begins.
    PersistentSend(SendMode),
    PersistentReceive,
    Start,
    /// With a `NewMessage` argument it also takes the message out of the queue.
    Probe,
    /// Receives a message that a probe took out.
    MatchedReceive,
    /// With a `Flag` argument, or as `TestSome`, it returns at once.
    Complete(Quorum),
    Cancel,
    FreeRequest,
    /// Over the call's communicator, window or file.
    Collective(Pattern),
    /// A collective that makes a communicator, window or file with the members of its own.
    Duplicate,
    /// A collective that makes a communicator with other members.
    Split,
    /// Makes a communicator in a call that only the new members make.
    Join,
    /// A collective that ends a window or file.
    Close,
    FreeComm,
    CommitType,
    FreeType,
    GetErrorHandler,
    /// One-sided access and its synchronisation, apart from fences.
    OneSided,
    /// File access by one rank, or the halves of a split collective.
    FileAccess,
    /// May wait for other ranks in a way that the record does not follow.
    Untracked,
    /// Involves no other rank.
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    /// May or may not wait for its receive.
    Standard,
    Synchronous,
    Buffered,
    Ready,
}

/// How many of its requests a call completes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quorum {
    All,
    Any,
    Some,
    TestSome,
    /// Looks at one request and leaves it alive.
    Peek,
}

/// How a collective moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// No data that must agree between ranks.
    Barrier,
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    Scan,
    ExclusiveScan,
    ReduceScatter,
    /// Between the neighbours of a topology.
    Neighbours,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    SendBuffer,
    SendCount,
    SendCounts,
    SendOffsets,
    SendType,
    SendTypes,
    RecvBuffer,
    RecvCount,
    RecvCounts,
    RecvOffsets,
    RecvType,
    RecvTypes,
    /// These three serve for both sending and receiving.
    Buffer,
    Count,
    Type,
    Dest,
    Source,
    SendTag,
    RecvTag,
    /// Tells apart communicators that threads make at once.
    Tag,
    Root,
    Op,
    Comm,
    Win,
    File,
    /// Pointers to handles that the call makes.
    NewComm,
    NewWin,
    NewFile,
    NewType,
    NewRequest,
    NewMessage,
    /// Pointers to handles that the call uses and may reset.
    CommRef,
    WinRef,
    FileRef,
    TypeRef,
    MessageRef,
    /// An array of requests, of one unless there is a `Length`.
    Requests,
    Length,
    /// Results: as many statuses as requests were completed, whether any was, how many, and which.
    Statuses,
    Flag,
    Completed,
    Indices,
    /// The rank that a one-sided call reaches.
    Target,
    Group,
    Info,
    /// Any other handle, such as an error handler.
    Handle,
    /// Plain values: an `int`, an `MPI_Aint`, an `MPI_Offset`, a string, a function, an address.
    Int,
    Aint,
    Offset,
    Text,
    Function,
    Address,
    /// Arrays that the call reads.
    Ints,
    Aints,
    Types,
    /// Any other result.
    Out,
}

impl Role {
    const COUNT: usize = Self::Out as usize + 1;
}

impl Call {
    pub const fn new(name: &'static str, kind: Kind, arguments: &'static [Role]) -> Self {
        assert!(arguments.len() <= MOST_ARGUMENTS);
        let mut positions = [None; Role::COUNT];
        let mut at = 0;
        while at < arguments.len() {
            let (send, receive) = match arguments[at] {
                Role::Buffer => (Role::SendBuffer, Role::RecvBuffer),
                Role::Count => (Role::SendCount, Role::RecvCount),
                Role::Type => (Role::SendType, Role::RecvType),
                role => (role, role),
            };
            positions[arguments[at] as usize] = Some(at as u8);
            positions[send as usize] = Some(at as u8);
            positions[receive as usize] = Some(at as u8);
            at += 1;
        }
        Self {
            name,
            kind,
            arguments,
            positions,
        }
    }

    /// Which argument has `role`; the last, where several have.
    #[inline(always)]
    pub fn position(&self, role: Role) -> Option<usize> {
        self.positions[role as usize].map(usize::from)
    }

    #[inline(always)]
    pub fn has(&self, role: Role) -> bool {
        self.position(role).is_some()
    }

    /// Whether the call only asks, and returns at once if the answer is no.
    #[inline(always)]
    pub fn is_poll(&self) -> bool {
        self.has(Role::Flag) || self.kind == Kind::Complete(Quorum::TestSome)
    }

    /// Whether the ranks of this collective may each give another amount.
    #[inline(always)]
    pub fn is_uneven(&self) -> bool {
        let is_reduction = self.kind == Kind::Collective(Pattern::ReduceScatter);
        !is_reduction && (self.has(Role::SendCounts) || self.has(Role::RecvCounts))
    }

    #[inline(always)]
    pub const fn category(&self) -> Category {
        let is_on_file = self.positions[Role::File as usize].is_some()
            || self.positions[Role::NewFile as usize].is_some()
            || self.positions[Role::FileRef as usize].is_some();
        match self.kind {
            _ if is_on_file => Category::Io,
            Kind::Collective(_) | Kind::Duplicate | Kind::Split | Kind::Join | Kind::Close => {
                Category::Collective
            }
            _ => Category::PointToPoint,
        }
    }
}

/// What time in MPI is spent on. One-sided access counts as point-to-point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Category {
    #[default]
    PointToPoint,
    Collective,
    Io,
}
