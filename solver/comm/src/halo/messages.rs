//! The halo methods that send point-to-point messages. See `transport.rs` for safety.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ops::Range;

use itertools::izip;
use mpi::ffi::*;
use telemetry::status::call;

use super::routes::{Buffers, Route, int};

const VALUES: c_int = 1;
const CHECKSUM: c_int = 2;

pub(super) struct Requests {
    /// The same number for each route, so that a wait can name the rank that it waits for.
    handles: Vec<MPI_Request>,
    kind: Kind,
}

enum Kind {
    Fresh,
    Persistent,
    Gathering(Vec<Gathered>),
}

/// A route's values, where MPI takes them from the source itself.
struct Gathered {
    datatype: MPI_Datatype,
    /// How many bytes of the source the datatype spans.
    reach: usize,
    incoming_bytes: c_int,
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

impl Requests {
    fn new(count: usize, kind: Kind) -> Self {
        // SAFETY: a constant of the MPI library.
        let handles = vec![unsafe { RSMPI_REQUEST_NULL }; count];
        Self { handles, kind }
    }

    pub fn fresh(routes: &[Route]) -> Self {
        Self::new(2 * routes.len(), Kind::Fresh)
    }

    pub fn persistent(buffers: &Buffers, routes: &[Route]) -> Self {
        let mut new = Self::new(2 * routes.len(), Kind::Persistent);
        let names = ["MPI_Recv_init", "MPI_Send_init"];
        new.post(buffers, routes, names, MPI_Recv_init, MPI_Send_init);
        new
    }

    pub fn gathering(routes: &[Route], width: usize) -> Self {
        let gather = |Route { link, .. }: &Route| Gathered {
            datatype: datatype(&link.sends, width),
            reach: width * link.sends.iter().map(|part| part.end).max().unwrap_or(0),
            incoming_bytes: int(width * link.receives),
        };
        let gathered = routes.iter().map(gather).collect();
        Self::new(4 * routes.len(), Kind::Gathering(gathered))
    }

    /// The caller keeps `source` borrowed until `wait` is over.
    pub fn start(&mut self, buffers: &Buffers, routes: &[Route], source: &[u8]) {
        match &self.kind {
            Kind::Fresh => {
                let names = ["MPI_Irecv", "MPI_Isend"];
                self.post(buffers, routes, names, MPI_Irecv, MPI_Isend);
            }
            Kind::Persistent => {
                let _call = call("MPI_Startall", None);
                // SAFETY: the requests are persistent and inactive.
                unsafe { MPI_Startall(int(self.handles.len()), self.handles.as_mut_ptr()) };
            }
            Kind::Gathering(gathered) => {
                for (route, values, handles) in izip!(routes, gathered, self.handles.chunks_mut(4))
                {
                    values.post(buffers, route, source, handles);
                }
            }
        }
    }

    pub fn wait(&mut self, routes: &[Route]) {
        let each = self.handles.len() / routes.len();
        for (route, handles) in routes.iter().zip(self.handles.chunks_mut(each)) {
            let _call = call("MPI_Waitall", Some(route.link.rank));
            // SAFETY: the requests were started.
            unsafe { MPI_Waitall(int(each), handles.as_mut_ptr(), RSMPI_STATUSES_IGNORE) };
        }
    }

    fn post(
        &mut self,
        buffers: &Buffers,
        routes: &[Route],
        names: [&str; 2],
        receive: Post<*mut c_void>,
        send: Post<*const c_void>,
    ) {
        // SAFETY: a constant of the MPI library.
        let (word, comm) = (unsafe { RSMPI_UINT64_T }, buffers.communicator);
        for (route, handles) in routes.iter().zip(self.handles.chunks_mut(2)) {
            let _call = call(names[0], Some(route.link.rank));
            let (to, count) = buffers.incoming.part(&route.incoming);
            // SAFETY: the buffer holds the route.
            unsafe { receive(to, count, word, route.peer(), VALUES, comm, &mut handles[0]) };
        }
        for (route, handles) in routes.iter().zip(self.handles.chunks_mut(2)) {
            let _call = call(names[1], Some(route.link.rank));
            let ((from, count), peer) = (buffers.outgoing.part(&route.outgoing), route.peer());
            // SAFETY: the buffer holds the route.
            unsafe { send(from, count, word, peer, VALUES, comm, &mut handles[1]) };
        }
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        if let Kind::Persistent = self.kind {
            for handle in &mut self.handles {
                // SAFETY: the request is inactive.
                unsafe { MPI_Request_free(handle) };
            }
        }
    }
}

fn datatype(parts: &[Range<usize>], width: usize) -> MPI_Datatype {
    let in_bytes =
        |part: &Range<usize>| (int(width * part.len()), (width * part.start) as MPI_Aint);
    let (lengths, starts): (Vec<_>, Vec<_>) = parts.iter().map(in_bytes).unzip();
    let (count, lengths, starts) = (int(parts.len()), lengths.as_ptr(), starts.as_ptr());
    // SAFETY: both arrays have an entry for each part.
    unsafe {
        let mut datatype = RSMPI_DATATYPE_NULL;
        MPI_Type_create_hindexed(count, lengths, starts, RSMPI_UINT8_T, &mut datatype);
        MPI_Type_commit(&mut datatype);
        datatype
    }
}

impl Gathered {
    /// Our own packed copy only gave the checksum, which follows the values.
    fn post(&self, buffers: &Buffers, route: &Route, source: &[u8], handles: &mut [MPI_Request]) {
        let _call = call("MPI_Isend", Some(route.link.rank));
        let (peer, comm, count) = (route.peer(), buffers.communicator, self.incoming_bytes);
        let from = source[..self.reach].as_ptr().cast();
        let to = buffers.incoming.at(route.incoming.start);
        let theirs = buffers.incoming.at(route.incoming.end - 1);
        let ours = buffers.outgoing.at(route.outgoing.end - 1);
        // SAFETY: the datatype stays inside `source`, and the buffers hold the route.
        unsafe {
            let byte = RSMPI_UINT8_T;
            MPI_Irecv(to, count, byte, peer, VALUES, comm, &mut handles[0]);
            MPI_Irecv(theirs, 8, byte, peer, CHECKSUM, comm, &mut handles[1]);
            MPI_Isend(from, 1, self.datatype, peer, VALUES, comm, &mut handles[2]);
            MPI_Isend(ours, 8, byte, peer, CHECKSUM, comm, &mut handles[3]);
        }
    }
}

impl Drop for Gathered {
    fn drop(&mut self) {
        // SAFETY: the datatype is ours.
        unsafe { MPI_Type_free(&mut self.datatype) };
    }
}

/// Every rank takes its neighbours in rising order, so no ring of waits can form.
pub(super) fn send_and_receive(buffers: &Buffers, routes: &[Route]) {
    for route in routes {
        let _call = call("MPI_Sendrecv", Some(route.link.rank));
        let (from, sent) = buffers.outgoing.part(&route.outgoing);
        let (to, received) = buffers.incoming.part(&route.incoming);
        let (peer, comm) = (route.peer(), buffers.communicator);
        // SAFETY: the buffers hold the route.
        unsafe {
            let (word, status) = (RSMPI_UINT64_T, RSMPI_STATUS_IGNORE);
            MPI_Sendrecv(
                from, sent, word, peer, VALUES, to, received, word, peer, VALUES, comm, status,
            )
        };
    }
}
