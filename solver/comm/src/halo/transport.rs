//! The MPI calls behind each halo method.
//!
//! SAFETY, for the whole file: the buffers are allocated once, never move, and hold every route.
//! MPI touches them only inside `run`, which borrows them until every transfer is complete.
//! Each handle is made in `new` and freed once, in `drop`.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ops::Range;

use mpi::ffi::*;
use mpi::raw::AsRaw;
use mpi::traits::*;
use records::case::HaloMethod;
use records::status::call;

use super::Route;
use crate::world::{Stopwatch, World};

pub(super) struct Transport<T> {
    method: HaloMethod,
    /// For `Neighbor`, a graph communicator of our own.
    communicator: MPI_Comm,
    outgoing: Buffer,
    incoming: Buffer,
    /// The same number for each route, so that a wait can name the rank that it waits for.
    requests: Vec<MPI_Request>,
    /// For `Datatype`: each message as parts of the source, and how far they reach.
    datatypes: Vec<MPI_Datatype>,
    reach: usize,
    /// For `Rma`: the window on `incoming`, the neighbours, and where our message goes in theirs.
    window: Option<(MPI_Win, mpi::topology::UserGroup, Vec<u64>)>,
    values: PhantomData<T>,
}

/// Words that MPI may hold pointers to.
struct Buffer {
    start: *mut u64,
    words: usize,
}

impl Buffer {
    fn new(words: usize) -> Self {
        Self {
            start: Box::into_raw(vec![0u64; words].into_boxed_slice()).cast(),
            words,
        }
    }

    fn slice(&self) -> *mut [u64] {
        std::ptr::slice_from_raw_parts_mut(self.start, self.words)
    }

    fn at(&self, word: usize) -> *mut c_void {
        self.start.wrapping_add(word).cast()
    }
}

fn int(count: usize) -> c_int {
    count.try_into().expect("a halo is smaller than 2 GiB")
}

fn bytes(words: &Range<usize>) -> c_int {
    int(8 * words.len())
}

const VALUES: c_int = 1;
const CHECKSUM: c_int = 2;

impl<T> Transport<T> {
    pub fn new(world: &World, method: HaloMethod, routes: &[Route]) -> Self {
        let [outgoing, incoming] = routes
            .last()
            .map_or([0; 2], |last| [last.outgoing.end, last.incoming.end]);
        let each = if method == HaloMethod::Datatype { 4 } else { 2 };
        let mut new = Self {
            // A lone rank has nothing to put, and some libraries refuse it a window.
            method: if method == HaloMethod::Rma && world.size() == 1 {
                HaloMethod::Nonblocking
            } else {
                method
            },
            communicator: world.communicator().as_raw(),
            outgoing: Buffer::new(outgoing),
            incoming: Buffer::new(incoming),
            // SAFETY: a constant of the MPI library.
            requests: vec![unsafe { RSMPI_REQUEST_NULL }; each * routes.len()],
            datatypes: Vec::new(),
            reach: routes
                .iter()
                .flat_map(|route| &route.link.sends)
                .map(|part| part.end)
                .max()
                .unwrap_or(0),
            window: None,
            values: PhantomData,
        };
        let ranks: Vec<c_int> = routes
            .iter()
            .map(|route| route.link.rank as c_int)
            .collect();
        match new.method {
            HaloMethod::Nonblocking | HaloMethod::Sendrecv => {}
            HaloMethod::Persistent => new.post(
                routes,
                ["MPI_Recv_init", "MPI_Send_init"],
                MPI_Recv_init,
                MPI_Send_init,
            ),
            HaloMethod::Datatype => {
                new.datatypes = routes
                    .iter()
                    .map(|route| Self::datatype(&route.link.sends))
                    .collect()
            }
            HaloMethod::Neighbor => new.make_graph(&ranks),
            HaloMethod::Rma => new.make_window(world, routes, &ranks),
        }
        new
    }

    fn datatype(parts: &[Range<usize>]) -> MPI_Datatype {
        let lengths: Vec<c_int> = parts
            .iter()
            .map(|part| int(part.len() * size_of::<T>()))
            .collect();
        let starts: Vec<MPI_Aint> = parts
            .iter()
            .map(|part| (part.start * size_of::<T>()) as MPI_Aint)
            .collect();
        // SAFETY: both arrays have an entry for each part.
        unsafe {
            let mut datatype = RSMPI_DATATYPE_NULL;
            MPI_Type_create_hindexed(
                int(parts.len()),
                lengths.as_ptr(),
                starts.as_ptr(),
                RSMPI_UINT8_T,
                &mut datatype,
            );
            MPI_Type_commit(&mut datatype);
            datatype
        }
    }

    fn make_graph(&mut self, ranks: &[c_int]) {
        let _call = call("MPI_Dist_graph_create_adjacent", None);
        let (degree, ones) = (int(ranks.len()), vec![1; ranks.len() + 1]);
        let (ranks, ones) = (ranks.as_ptr(), ones.as_ptr());
        // SAFETY: both arrays have at least `degree` entries.
        unsafe {
            MPI_Dist_graph_create_adjacent(
                self.communicator,
                degree,
                ranks,
                ones,
                degree,
                ranks,
                ones,
                RSMPI_INFO_NULL,
                0,
                &mut self.communicator,
            )
        };
    }

    fn make_window(&mut self, world: &World, routes: &[Route], ranks: &[c_int]) {
        let targets = routes.iter().map(|route| {
            let _call = call("MPI_Sendrecv", Some(route.link.rank));
            let peer = world
                .communicator()
                .process_at_rank(route.link.rank as c_int);
            mpi::point_to_point::send_receive(&(route.incoming.start as u64), &peer, &peer).0
        });
        let targets = targets.collect();
        let _call = call("MPI_Win_allocate", None);
        let words = self.incoming.words;
        // SAFETY: the window's memory takes the place of `incoming`, which nothing refers to yet.
        let window = unsafe {
            let (mut window, mut start) = (RSMPI_WIN_NULL, std::ptr::null_mut::<u64>());
            MPI_Win_allocate(
                8 * (words + 1) as MPI_Aint,
                8,
                RSMPI_INFO_NULL,
                self.communicator,
                (&raw mut start).cast(),
                &mut window,
            );
            start.write_bytes(0, words);
            drop(Box::from_raw(
                std::mem::replace(&mut self.incoming, Buffer { start, words }).slice(),
            ));
            window
        };
        self.window = Some((window, world.communicator().group().include(ranks), targets));
    }

    pub fn outgoing(&mut self) -> &mut [u64] {
        // SAFETY: see the top of the file.
        unsafe { &mut *self.outgoing.slice() }
    }

    pub fn incoming(&self) -> &[u64] {
        // SAFETY: see the top of the file.
        unsafe { &*self.incoming.slice() }
    }

    pub fn sending_call(&self) -> &'static str {
        match self.method {
            HaloMethod::Nonblocking | HaloMethod::Datatype => "MPI_Isend",
            HaloMethod::Persistent => "MPI_Startall",
            HaloMethod::Sendrecv => "MPI_Sendrecv",
            HaloMethod::Neighbor => "MPI_Ineighbor_alltoallv",
            HaloMethod::Rma => "MPI_Put",
        }
    }

    /// Moves every message, doing `meanwhile` between the start and the wait where the method has both.
    pub fn run(
        &mut self,
        routes: &[Route],
        source: &[T],
        meanwhile: impl FnOnce(),
        waiting: &Stopwatch,
    ) {
        match self.method {
            HaloMethod::Neighbor => return self.run_collectively(routes, meanwhile, waiting),
            _ if routes.is_empty() => return meanwhile(),
            HaloMethod::Rma => return self.run_one_sided(routes, meanwhile, waiting),
            HaloMethod::Sendrecv => {
                waiting.time(|| self.send_and_receive(routes));
                return meanwhile();
            }
            HaloMethod::Nonblocking => {
                self.post(routes, ["MPI_Irecv", "MPI_Isend"], MPI_Irecv, MPI_Isend)
            }
            HaloMethod::Datatype => self.post_from_source(routes, source),
            HaloMethod::Persistent => {
                let _call = call(self.sending_call(), None);
                // SAFETY: the requests are persistent and inactive.
                unsafe { MPI_Startall(int(self.requests.len()), self.requests.as_mut_ptr()) };
            }
        }
        meanwhile();
        let each = self.requests.len() / routes.len();
        waiting.time(|| {
            for (route, requests) in routes.iter().zip(self.requests.chunks_mut(each)) {
                let _call = call("MPI_Waitall", Some(route.link.rank));
                // SAFETY: the requests were started above.
                unsafe { MPI_Waitall(int(each), requests.as_mut_ptr(), RSMPI_STATUSES_IGNORE) };
            }
        });
    }

    fn post(
        &mut self,
        routes: &[Route],
        names: [&str; 2],
        receive: Post<*mut c_void>,
        send: Post<*const c_void>,
    ) {
        for (Route { link, incoming, .. }, requests) in
            routes.iter().zip(self.requests.chunks_mut(2))
        {
            let _call = call(names[0], Some(link.rank));
            // SAFETY: see the top of the file.
            unsafe {
                receive(
                    self.incoming.at(incoming.start),
                    bytes(incoming),
                    RSMPI_UINT8_T,
                    link.rank as c_int,
                    VALUES,
                    self.communicator,
                    &mut requests[0],
                )
            };
        }
        for (Route { link, outgoing, .. }, requests) in
            routes.iter().zip(self.requests.chunks_mut(2))
        {
            let _call = call(names[1], Some(link.rank));
            // SAFETY: see the top of the file.
            unsafe {
                send(
                    self.outgoing.at(outgoing.start),
                    bytes(outgoing),
                    RSMPI_UINT8_T,
                    link.rank as c_int,
                    VALUES,
                    self.communicator,
                    &mut requests[1],
                )
            };
        }
    }

    /// MPI gathers the values itself. Our own packed copy only gave the checksum, which follows.
    fn post_from_source(&mut self, routes: &[Route], source: &[T]) {
        let source = source[..self.reach].as_ptr().cast();
        for ((route, &datatype), requests) in routes
            .iter()
            .zip(&self.datatypes)
            .zip(self.requests.chunks_mut(4))
        {
            let _call = call("MPI_Isend", Some(route.link.rank));
            let (rank, comm, values) = (
                route.link.rank as c_int,
                self.communicator,
                int(route.link.receives * size_of::<T>()),
            );
            // SAFETY: the datatype stays inside `source`, which `run` borrows until the wait is over.
            unsafe {
                MPI_Irecv(
                    self.incoming.at(route.incoming.start),
                    values,
                    RSMPI_UINT8_T,
                    rank,
                    VALUES,
                    comm,
                    &mut requests[0],
                );
                MPI_Irecv(
                    self.incoming.at(route.incoming.end - 1),
                    8,
                    RSMPI_UINT8_T,
                    rank,
                    CHECKSUM,
                    comm,
                    &mut requests[1],
                );
                MPI_Isend(source, 1, datatype, rank, VALUES, comm, &mut requests[2]);
                MPI_Isend(
                    self.outgoing.at(route.outgoing.end - 1),
                    8,
                    RSMPI_UINT8_T,
                    rank,
                    CHECKSUM,
                    comm,
                    &mut requests[3],
                );
            }
        }
    }

    /// Every rank takes its neighbours in rising order, so no ring of waits can form.
    fn send_and_receive(&mut self, routes: &[Route]) {
        for Route {
            link,
            outgoing,
            incoming,
        } in routes
        {
            let _call = call(self.sending_call(), Some(link.rank));
            let (rank, from, to) = (
                link.rank as c_int,
                self.outgoing.at(outgoing.start),
                self.incoming.at(incoming.start),
            );
            // SAFETY: see the top of the file.
            unsafe {
                MPI_Sendrecv(
                    from,
                    bytes(outgoing),
                    RSMPI_UINT8_T,
                    rank,
                    VALUES,
                    to,
                    bytes(incoming),
                    RSMPI_UINT8_T,
                    rank,
                    VALUES,
                    self.communicator,
                    RSMPI_STATUS_IGNORE,
                )
            };
        }
    }

    fn run_collectively(
        &mut self,
        routes: &[Route],
        meanwhile: impl FnOnce(),
        waiting: &Stopwatch,
    ) {
        let list = |entry: fn(&Route) -> usize| {
            routes
                .iter()
                .map(entry)
                .chain([0])
                .map(|words| int(8 * words))
                .collect::<Vec<_>>()
        };
        let sends = [
            list(|route| route.outgoing.len()),
            list(|route| route.outgoing.start),
        ];
        let receives = [
            list(|route| route.incoming.len()),
            list(|route| route.incoming.start),
        ];
        let starting = call(self.sending_call(), None);
        // SAFETY: the lists have an entry for each neighbour, and outlive the wait.
        let mut request = unsafe {
            let (mut request, byte) = (RSMPI_REQUEST_NULL, RSMPI_UINT8_T);
            let (from, to) = (self.outgoing.at(0), self.incoming.at(0));
            MPI_Ineighbor_alltoallv(
                from,
                sends[0].as_ptr(),
                sends[1].as_ptr(),
                byte,
                to,
                receives[0].as_ptr(),
                receives[1].as_ptr(),
                byte,
                self.communicator,
                &mut request,
            );
            request
        };
        drop(starting);
        meanwhile();
        let _call = call("MPI_Wait", None);
        // SAFETY: the request was started above.
        waiting.time(|| unsafe { MPI_Wait(&mut request, RSMPI_STATUS_IGNORE) });
    }

    fn run_one_sided(&mut self, routes: &[Route], meanwhile: impl FnOnce(), waiting: &Stopwatch) {
        let (window, group, targets) = self.window.as_ref().expect("made for this method");
        waiting.time(|| {
            let _call = call("MPI_Win_start", None);
            // SAFETY: the epochs opened here are closed below.
            unsafe {
                MPI_Win_post(group.as_raw(), 0, *window);
                MPI_Win_start(group.as_raw(), 0, *window);
            }
        });
        for (Route { link, outgoing, .. }, &target) in routes.iter().zip(targets) {
            let _call = call(self.sending_call(), Some(link.rank));
            let (from, bytes) = (self.outgoing.at(outgoing.start), bytes(outgoing));
            // SAFETY: the neighbour named `target` as the start of room for this message.
            unsafe {
                MPI_Put(
                    from,
                    bytes,
                    RSMPI_UINT8_T,
                    link.rank as c_int,
                    target as MPI_Aint,
                    bytes,
                    RSMPI_UINT8_T,
                    *window,
                )
            };
        }
        meanwhile();
        let _call = call("MPI_Win_wait", None);
        // SAFETY: both epochs are open.
        waiting.time(|| unsafe {
            MPI_Win_complete(*window);
            MPI_Win_wait(*window);
        });
    }
}

type Post<Data> = unsafe extern "C" fn(
    Data,
    c_int,
    MPI_Datatype,
    c_int,
    c_int,
    MPI_Comm,
    *mut MPI_Request,
) -> c_int;

impl<T> Drop for Transport<T> {
    fn drop(&mut self) {
        // SAFETY: see the top of the file. A window frees its own memory.
        unsafe {
            match self.method {
                HaloMethod::Persistent => self
                    .requests
                    .iter_mut()
                    .for_each(|request| _ = MPI_Request_free(request)),
                HaloMethod::Datatype => self
                    .datatypes
                    .iter_mut()
                    .for_each(|datatype| _ = MPI_Type_free(datatype)),
                HaloMethod::Neighbor => _ = MPI_Comm_free(&mut self.communicator),
                _ => {}
            }
            match &mut self.window {
                Some((window, ..)) => _ = MPI_Win_free(window),
                None => drop(Box::from_raw(self.incoming.slice())),
            }
            drop(Box::from_raw(self.outgoing.slice()));
        }
    }
}
