//! Walks the calling thread's stack, with the unwinder that C++ exceptions use. It takes
//! microseconds, so callers keep what they learn.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};

/// A frame at the moment of a call.
#[derive(Clone, Copy)]
pub struct Caller {
    pub return_address: usize,
    pub stack_pointer: usize,
}

type Step = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(step: Step, state: *mut c_void) -> c_int;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// The frame that holds `address`, and the one that called it.
pub fn frame_around(address: usize) -> Option<(Caller, Caller)> {
    struct Search {
        address: usize,
        inner: Option<Caller>,
        outer: Option<Caller>,
    }
    extern "C" fn step(context: *mut c_void, search: *mut c_void) -> c_int {
        // SAFETY: the unwinder gives a live context, and the state given below.
        let (search, frame) = unsafe {
            let (return_address, stack_pointer) = (_Unwind_GetIP(context), _Unwind_GetCFA(context));
            (
                &mut *search.cast::<Search>(),
                Caller {
                    return_address,
                    stack_pointer,
                },
            )
        };
        let is_past = frame.stack_pointer > search.address;
        *if is_past {
            &mut search.outer
        } else {
            &mut search.inner
        } = Some(frame);
        c_int::from(is_past)
    }
    let mut search = Search {
        address,
        inner: None,
        outer: None,
    };
    // SAFETY: `search` outlives the walk.
    unsafe { _Unwind_Backtrace(step, (&raw mut search).cast()) };
    search.inner.zip(search.outer)
}

/// The word at `offset` above a live frame's stack pointer, within that frame.
#[inline(always)]
pub fn word(caller: Caller, offset: usize) -> usize {
    // SAFETY: the frame is on this thread's stack, and the unwinder gave its size.
    unsafe { *((caller.stack_pointer + offset) as *const usize) }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = clear_leftovers;

/// Loading the recorder leaves other leftovers where the variables of `main` will lie. Programs that
/// read a field which they and MPI never set then find zeros, as on a fresh stack.
extern "C" fn clear_leftovers() {
    std::hint::black_box(&mut [0u8; 8192]);
}
