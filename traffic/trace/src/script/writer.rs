//! Writes the instructions that calls of all kinds share: buffers, arguments, datatypes and requests.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use calls::call::Role;
use calls::table::CallId;

use super::instruction::{Argument, Content, Instruction, Memory, Region, Variable, VariableKind};
use crate::datatype::{ORDER_C, Origin, length};
use crate::event::{Event, IN_PLACE, NO_PEER, Side, is_datatype, is_per_member};
use crate::model::{SELF, Trace, WORLD};

pub struct Writer<'a, 'r> {
    pub trace: &'a Trace,
    pub rank: usize,
    run: &'r mut dyn FnMut(Instruction),
    buffers: Numbers,
    request_numbers: Numbers,
    /// By the trace's number for a request: our own, and what it will deliver.
    requests: HashMap<i64, (usize, Pending)>,
    made_types: BTreeSet<usize>,
}

/// The buffers of a call, and the checks that are due once it is complete.
#[derive(Default)]
pub struct Pending {
    /// For each buffer argument: its place, our buffer, and the offset that the argument points to.
    buffers: Vec<(usize, usize, i64)>,
    checks: Vec<(Region, Option<usize>)>,
    call: &'static str,
}

/// Hands out the lowest number that is free.
#[derive(Default)]
struct Numbers {
    freed: BTreeSet<usize>,
    next: usize,
}

impl Numbers {
    fn take(&mut self) -> usize {
        self.freed.pop_first().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }
}

/// Some data within one of a call's buffers.
pub struct Block {
    /// Whose part of the buffer it is in; 0 where there is one part.
    pub member: usize,
    /// The bytes of data before it in that part.
    pub skipped: i64,
    pub bytes: i64,
    pub content: Content,
}

impl<'a, 'r> Writer<'a, 'r> {
    pub fn new(trace: &'a Trace, rank: usize, run: &'r mut dyn FnMut(Instruction)) -> Self {
        Self {
            trace,
            rank,
            run,
            buffers: Numbers::default(),
            request_numbers: Numbers::default(),
            requests: HashMap::new(),
            made_types: BTreeSet::new(),
        }
    }

    pub fn emit(&mut self, instruction: Instruction) {
        (self.run)(instruction);
    }

    /// The world rank of a member of the call's group.
    pub fn world_rank(&self, event: &Event, member: usize) -> Option<usize> {
        self.trace
            .members(event.subject()?, &self.rank)
            .get(member)
            .copied()
    }

    /// Gives the argument with this role a buffer that covers `span`, aligned as the program's was.
    pub fn allocate(&mut self, pending: &mut Pending, event: &Event, role: Role, span: Range<i64>) {
        let Some(place) = event.call.position(role) else {
            return;
        };
        if pending.buffers.iter().all(|known| known.0 != place) {
            let before = (-span.start).max(0) as u64;
            let (buffer, origin) = (
                self.buffers.take(),
                before.next_multiple_of(64) as i64 + event.int(role).max(0),
            );
            let bytes = (origin + span.end.max(1)) as usize;
            self.emit(Instruction::Allocate { buffer, bytes });
            pending.buffers.push((place, buffer, origin));
        }
    }

    /// Makes room for the first `blocks` blocks of a side.
    pub fn allocate_side(
        &mut self,
        pending: &mut Pending,
        event: &Event,
        side: &Side,
        blocks: usize,
    ) {
        let spans = (0..blocks).map(|member| self.trace.layout(event, side, member).span());
        let span = spans.fold(0..0, |all, span| {
            all.start.min(span.start)..all.end.max(span.end)
        });
        self.allocate(pending, event, side.buffer, span);
    }

    pub fn memory(&self, pending: &Pending, event: &Event, role: Role) -> Option<(Memory, i64)> {
        let place = event.call.position(role)?;
        let &(_, buffer, origin) = pending.buffers.iter().find(|known| known.0 == place)?;
        Some((Memory::Buffer(buffer), origin))
    }

    fn regions(&self, pending: &Pending, event: &Event, side: &Side, block: Block) -> Vec<Region> {
        let Some((memory, origin)) = self.memory(pending, event, side.buffer) else {
            return Vec::new();
        };
        let (layout, mut done) = (self.trace.layout(event, side, block.member), 0);
        let region = |range: Range<i64>| {
            let content = block.content.after(done);
            done += length(&range);
            let offset = (origin + range.start) as usize;
            Region {
                memory,
                offset,
                bytes: length(&range) as usize,
                content,
            }
        };
        layout
            .ranges(block.skipped, block.bytes)
            .map(region)
            .collect()
    }

    pub fn fill(&mut self, pending: &Pending, event: &Event, side: &Side, block: Block) {
        for region in self.regions(pending, event, side, block) {
            self.emit(Instruction::Fill(region));
        }
    }

    /// The call is to deliver this block. Expect before filling, since a call may work in place.
    pub fn expect(
        &mut self,
        pending: &mut Pending,
        event: &Event,
        side: &Side,
        block: Block,
        sender: Option<usize>,
    ) {
        for region in self.regions(pending, event, side, block) {
            self.emit(Instruction::Poison(region.clone()));
            pending.checks.push((region, sender));
        }
    }

    /// Makes the call, and completes it unless it has a request.
    pub fn call(&mut self, event: &Event, pending: Pending) {
        if let Some(pending) = self.start(event, pending) {
            self.complete(pending);
        }
    }

    /// Makes the call. Gives `pending` back, unless a wait will complete it.
    pub fn start(&mut self, event: &Event, mut pending: Pending) -> Option<Pending> {
        pending.call = event.call.name;
        let request = event
            .get(Role::NewRequest)
            .map(|request| (request, self.request_numbers.take()));
        let made = request.map(|(_, number)| variable(VariableKind::Request, number));
        self.emit_call(event, &pending, made);
        for request in event.list(Role::Requests) {
            let (number, awaited) = self.requests.remove(request).expect("the trace is legal");
            self.request_numbers.freed.insert(number);
            self.complete(awaited);
        }
        match request {
            Some((request, number)) => self.requests.insert(request, (number, pending)).and(None),
            None => Some(pending),
        }
    }

    pub fn complete(
        &mut self,
        Pending {
            buffers,
            checks,
            call,
        }: Pending,
    ) {
        for (region, sender) in checks {
            self.emit(Instruction::Check {
                region,
                call,
                sender,
            });
        }
        self.buffers
            .freed
            .extend(buffers.iter().map(|&(_, buffer, _)| buffer));
    }

    pub fn barrier(&mut self, comm: usize) {
        self.call(
            &Event::of(CallId::Barrier, &[(Role::Comm, comm as i64)]),
            Pending::default(),
        );
    }

    /// A call that is not the program's own.
    pub fn call_with(&mut self, id: CallId, arguments: Vec<Argument>) {
        self.emit(Instruction::Call {
            call: id.call(),
            arguments,
            peer: None,
        });
    }

    pub fn finish(mut self) {
        for number in std::mem::take(&mut self.made_types) {
            self.call_with(
                CallId::Type_free,
                vec![Argument::AddressOf(variable(
                    VariableKind::Datatype,
                    number,
                ))],
            );
        }
    }

    /// `made` is the request or the datatype that the call makes.
    fn emit_call(&mut self, event: &Event, pending: &Pending, made: Option<Variable>) {
        let argument = |(place, (role, list)): (usize, (Role, &[i64]))| match (
            pending.buffers.iter().find(|known| known.0 == place),
            role,
            made,
        ) {
            (Some(&(_, buffer, origin)), ..) => {
                Argument::Pointer(Memory::Buffer(buffer), origin as usize)
            }
            (_, Role::NewRequest | Role::NewType, Some(made)) => Argument::AddressOf(made),
            _ => named_constant(event, place)
                .map_or_else(|| self.argument(event, role, list), Argument::Constant),
        };
        let arguments = event.by_role().enumerate().map(argument).collect();
        let peer = [Role::Source, Role::Dest, Role::Target]
            .into_iter()
            .find_map(|role| event.peer(role));
        let peer = peer.and_then(|peer| self.world_rank(event, peer));
        self.emit(Instruction::Call {
            call: event.call,
            arguments,
            peer,
        });
    }

    fn argument(&mut self, event: &Event, role: Role, list: &[i64]) -> Argument<'a> {
        use {Argument::*, VariableKind as Kind};
        let first = list.first().copied();
        let held = |kind| variable(kind, first.unwrap_or(0) as usize);
        match (role, first) {
            (_, None) if is_per_member(role) => Constant("NULL"),
            (Role::Types | Role::SendTypes | Role::RecvTypes, _) => Handles(
                Kind::Datatype,
                list.iter().map(|&at| self.datatype(at as usize)).collect(),
            ),
            _ if is_datatype(role) => self.datatype(first.unwrap_or(0) as usize),
            (Role::Comm, _) if held(Kind::Comm).number == WORLD => Constant("MPI_COMM_WORLD"),
            (Role::Comm, _) if held(Kind::Comm).number == SELF => Constant("MPI_COMM_SELF"),
            (Role::Comm, _) => Value(held(Kind::Comm)),
            (Role::Win, _) => Value(held(Kind::Window)),
            (Role::File, _) => Value(held(Kind::File)),
            (Role::NewComm | Role::CommRef, _) => AddressOf(held(Kind::Comm)),
            (Role::NewWin | Role::WinRef, _) => AddressOf(held(Kind::Window)),
            (Role::NewFile | Role::FileRef, _) => AddressOf(held(Kind::File)),
            (Role::Out, _) => AddressOf(variable(Kind::WindowMemory, event.product().unwrap_or(0))),
            (Role::Length, _) => Int(event.list(Role::Requests).len() as i64),
            (Role::Requests, _) => {
                let mut requests = list
                    .iter()
                    .map(|request| variable(Kind::Request, self.requests[request].0));
                match list.len() {
                    1 => AddressOf(requests.next().expect("there is one")),
                    _ => Handles(Kind::Request, requests.map(Value).collect()),
                }
            }
            (Role::Statuses, _) if event.call.has(Role::Length) => Constant("MPI_STATUSES_IGNORE"),
            (Role::Statuses, _) => Constant("MPI_STATUS_IGNORE"),
            (Role::Op, _) => Operator(event.operator().unwrap_or("NO_OP")),
            (Role::Info, Some(at)) => Hints(&self.trace.hints[at as usize]),
            (Role::Info, None) => Constant("MPI_INFO_NULL"),
            (Role::Text, _) if event.call.has(Role::NewFile) => Path(event.index(Role::NewFile)),
            (Role::Text, _) => Text("native"),
            (Role::Dest | Role::Source, Some(NO_PEER) | None) => Constant("MPI_PROC_NULL"),
            (Role::SendBuffer | Role::RecvBuffer, Some(IN_PLACE)) => Constant("MPI_IN_PLACE"),
            (Role::SendBuffer | Role::RecvBuffer | Role::Buffer | Role::Address, _) => {
                Constant("NULL")
            }
            _ if is_per_member(role) || role == Role::Ints => Ints(list.into()),
            (Role::Aints, _) => Aints(list.into()),
            _ => Int(first.unwrap_or(0)),
        }
    }

    /// A derived datatype is made when it is first used.
    fn datatype(&mut self, number: usize) -> Argument<'a> {
        let made = variable(VariableKind::Datatype, number);
        match &self.trace.types[number].origin {
            Origin::Predefined(name) => return Argument::Constant(name),
            Origin::Derived(constructor) if self.made_types.insert(number) => {
                self.emit_call(constructor, &Pending::default(), Some(made));
                self.call_with(CallId::Type_commit, vec![Argument::AddressOf(made)]);
            }
            Origin::Derived(_) => {}
        }
        Argument::Value(made)
    }
}

pub fn variable(kind: VariableKind, number: usize) -> Variable {
    Variable { kind, number }
}

/// The integer arguments whose values differ between libraries.
fn named_constant(event: &Event, place: usize) -> Option<&'static str> {
    let value = event.arguments()[place].first().copied();
    match place {
        0 if event.is(CallId::Win_lock) && value == Some(calls::stream::EXCLUSIVE) => {
            Some("MPI_LOCK_EXCLUSIVE")
        }
        0 if event.is(CallId::Win_lock) => Some("MPI_LOCK_SHARED"),
        2 if event.is(CallId::File_open) => Some("MPI_MODE_CREATE | MPI_MODE_RDWR"),
        4 if event.is(CallId::Type_create_subarray) && value == Some(ORDER_C) => {
            Some("MPI_ORDER_C")
        }
        4 if event.is(CallId::Type_create_subarray) => Some("MPI_ORDER_FORTRAN"),
        _ => None,
    }
}

impl Block {
    pub fn new(member: usize, bytes: i64, content: Content) -> Self {
        Self {
            member,
            skipped: 0,
            bytes,
            content,
        }
    }
}
