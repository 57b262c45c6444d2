//! The one recorder of a process, and each thread's way to it.
#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::*};
use std::sync::{Mutex, Once, PoisonError};

use calls::layout::{RECORD_VARIABLE, Record, Stage};

use crate::abi::Abi;
use crate::arguments::Symbol;
use crate::library;
use crate::recorder::Recorder;
use crate::stack::Caller;

struct Shared(UnsafeCell<Option<Recorder>>);

// SAFETY: see `Thread::with_recorder`.
unsafe impl Sync for Shared {}

static RECORDER: Shared = Shared(UnsafeCell::new(None));
static LOCK: Mutex<()> = Mutex::new(());
static NEEDS_LOCK: AtomicBool = AtomicBool::new(false);

/// From now on threads may be in MPI at the same time.
pub fn require_lock() {
    NEEDS_LOCK.store(true, SeqCst);
}

pub struct Thread {
    /// The outermost MPI call that the thread is in.
    pub call: Cell<Option<(&'static Symbol, Caller)>>,
    /// That call's frame in the record.
    pub frame: Cell<Option<usize>>,
    /// The kernel's number for it; zero before its first call.
    pub id: Cell<u32>,
    is_recording: Cell<bool>,
}

impl Thread {
    #[inline(always)]
    pub fn current() -> &'static Self {
        thread_local! {
            static THREAD: Thread = const {
                Thread { call: Cell::new(None), frame: Cell::new(None), id: Cell::new(0), is_recording: Cell::new(false) }
            };
        }
        // SAFETY: it has no destructor, so it lasts as long as its thread, and cannot leave that.
        THREAD.with(|thread| unsafe { &*std::ptr::from_ref(thread) })
    }

    /// `None` if there is no recorder, or if this thread is already using it.
    #[inline(always)]
    pub fn with_recorder<T>(&self, work: impl FnOnce(&mut Recorder) -> Option<T>) -> Option<T> {
        if self.is_recording.replace(true) {
            return None;
        }
        if self.id.get() == 0 {
            self.introduce();
        }
        let lock = NEEDS_LOCK
            .load(Relaxed)
            .then(|| LOCK.lock().unwrap_or_else(PoisonError::into_inner));
        // SAFETY: without the lock only one thread has ever come here, and MPI's thread level
        // forbids a second to come while the first is in a call. The flag rules out reentry.
        let result = match unsafe { &mut *RECORDER.0.get() } {
            Some(recorder) => work(recorder),
            None => None,
        };
        drop(lock);
        self.is_recording.set(false);
        result
    }

    #[cold]
    fn introduce(&self) {
        static ATTACH: Once = Once::new();
        // SAFETY: the call only gives a number.
        self.id
            .set(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
        let mut is_first = false;
        ATTACH.call_once(|| {
            is_first = true;
            // SAFETY: every other thread waits for this before it touches the recorder.
            unsafe { *RECORDER.0.get() = attach() };
        });
        if !is_first {
            require_lock();
            let _lock = LOCK.lock();
            // SAFETY: the lock is held.
            if let Some(recorder) = unsafe { &mut *RECORDER.0.get() } {
                recorder.record.header.is_threaded = 1;
            }
        }
    }
}

/// Maps the guard's record, unless another process of this rank is writing it.
fn attach() -> Option<Recorder> {
    let file = File::options()
        .read(true)
        .write(true)
        .open(std::env::var_os(RECORD_VARIABLE)?)
        .ok()?;
    if file.metadata().ok()?.len() != size_of::<Record>() as u64 {
        return None;
    }
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new mapping of the whole file, at an address that the kernel chooses.
    let address = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            size_of::<Record>(),
            access,
            libc::MAP_SHARED,
            file.as_raw_fd(),
            0,
        )
    };
    // SAFETY: the mapping is never unmapped, any bytes are a `Record`, and the guard only reads
    // it, apart from two flags.
    let record =
        (address != libc::MAP_FAILED).then(|| unsafe { &mut *address.cast::<Record>() })?;
    // SAFETY: the field is aligned, and processes contend for it only here.
    let writer = unsafe { AtomicU32::from_ptr(&raw mut record.header.process) };
    if writer
        .compare_exchange(0, std::process::id(), SeqCst, SeqCst)
        .is_err()
    {
        record.header.has_rival = 1;
        return None;
    }
    let Some(abi) = library::version().and_then(|version| Abi::detect(&version)) else {
        record.header.stage = Stage::Unsupported as u8;
        return None;
    };
    Some(Recorder::new(record, abi))
}
