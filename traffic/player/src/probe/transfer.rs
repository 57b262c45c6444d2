//! A message that can be given up on. Safe requests must complete, and one to a dead host never does.
#![allow(unsafe_code)]

use std::mem::{ManuallyDrop, MaybeUninit};
use std::time::{Duration, Instant};

use mpi::ffi;
use telemetry::status;

/// A wait this long is no longer a measurement, so it leaves the processor to others.
const SLEEP_AFTER: Duration = Duration::from_millis(20);
const YIELD_AFTER: Duration = Duration::from_micros(200);

/// A send or a receive on the world communicator. Dropping it leaks the buffer, which MPI may still use.
pub struct Transfer {
    request: ffi::MPI_Request,
    buffer: ManuallyDrop<Vec<u8>>,
    /// Known once the transfer is complete.
    tag: Option<i32>,
}

impl Transfer {
    pub fn send(buffer: Vec<u8>, peer: u32, tag: i32) -> Self {
        // SAFETY: `start` passes a buffer of `count` bytes that lives until the request completes.
        Self::start(buffer, |data, count, request| unsafe {
            ffi::MPI_Isend(
                data.cast(),
                count,
                ffi::RSMPI_UINT8_T,
                peer as i32,
                tag,
                ffi::RSMPI_COMM_WORLD,
                request,
            )
        })
    }

    /// Takes the peer's next message, whatever its tag.
    pub fn receive(buffer: Vec<u8>, peer: u32) -> Self {
        // SAFETY: as in `send`; nothing else reads the buffer meanwhile.
        Self::start(buffer, |data, count, request| unsafe {
            ffi::MPI_Irecv(
                data.cast(),
                count,
                ffi::RSMPI_UINT8_T,
                peer as i32,
                ffi::RSMPI_ANY_TAG,
                ffi::RSMPI_COMM_WORLD,
                request,
            )
        })
    }

    fn start(
        buffer: Vec<u8>,
        post: impl FnOnce(*mut u8, i32, *mut ffi::MPI_Request) -> i32,
    ) -> Self {
        let mut buffer = ManuallyDrop::new(buffer);
        let mut request = MaybeUninit::uninit();
        let count = buffer.len().try_into().expect("probes send small messages");
        post(buffer.as_mut_ptr(), count, request.as_mut_ptr());
        // SAFETY: MPI has set the request, since an error would have ended the job.
        let request = unsafe { request.assume_init() };
        Self {
            request,
            buffer,
            tag: None,
        }
    }

    pub fn is_complete(&mut self) -> bool {
        if self.tag.is_none() {
            let (mut complete, mut status) = (0, MaybeUninit::<ffi::MPI_Status>::zeroed());
            // SAFETY: the request is active, and a status is plain integers, valid as zeros.
            let status = unsafe {
                ffi::MPI_Test(&mut self.request, &mut complete, status.as_mut_ptr());
                status.assume_init()
            };
            self.tag = (complete != 0).then_some(status.MPI_TAG);
        }
        self.tag.is_some()
    }

    /// The buffer and the tag received, unless the deadline comes first.
    pub fn finish(mut self, deadline: Instant) -> Option<(Vec<u8>, i32)> {
        poll_until(deadline, || self.is_complete());
        self.tag
            .map(|tag| (ManuallyDrop::into_inner(self.buffer), tag))
    }
}

pub fn poll_until(deadline: Instant, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        match Instant::now() {
            now if now > deadline => return,
            now if now - start > SLEEP_AFTER => std::thread::sleep(Duration::from_micros(200)),
            now if now - start > YIELD_AFTER => std::thread::yield_now(),
            _ => {}
        }
        // The deadline ends this wait, so the guard need not.
        status::progress();
    }
}
