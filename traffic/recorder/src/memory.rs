//! What can be known of the program's memory, for verifying.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::OnceLock;

use crate::loader;

/// Whether `span` lies in the frames of this thread's callers.
fn is_on_stack(span: &Range<usize>) -> bool {
    thread_local!(static STACK: OnceCell<(usize, usize)> = const { OnceCell::new() });
    let (bottom, top) = STACK.with(|stack| *stack.get_or_init(stack_bounds));
    let here = (&raw const bottom) as usize;
    bottom <= here && here <= span.start && span.end <= top
}

fn stack_bounds() -> (usize, usize) {
    let (mut attributes, mut bottom, mut size) = (MaybeUninit::uninit(), std::ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once the first call has filled them in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut bottom, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    (bottom as usize, bottom as usize + size)
}

/// The live block from `malloc` that holds `address`, if the heap library has noted it.
pub fn heap_block(address: usize) -> Option<Range<usize>> {
    type Find = unsafe extern "C" fn(usize, *mut usize) -> usize;
    static FIND: OnceLock<Option<usize>> = OnceLock::new();
    if is_on_stack(&(address..address)) {
        return None;
    }
    let find = (*FIND.get_or_init(|| loader::variable(c"shakedown_heap_block")))?;
    let mut size = 0;
    // SAFETY: this is the type that the heap library gives the function.
    let start = unsafe { std::mem::transmute::<usize, Find>(find)(address, &raw mut size) };
    (start != 0).then(|| start..start + size)
}

/// A buffer may be a device's, or already unmapped, and reading it must not crash the program.
pub fn is_readable(span: &Range<usize>) -> bool {
    if is_on_stack(span) || heap_block(span.start).is_some_and(|block| span.end <= block.end) {
        return true;
    }
    let mut copy = [0u8; 2];
    let vector = |address: usize, iov_len| libc::iovec {
        iov_base: address as *mut _,
        iov_len,
    };
    let local = vector(copy.as_mut_ptr() as usize, 2);
    let ends = [vector(span.start, 1), vector(span.end - 1, 1)];
    // SAFETY: the kernel checks the addresses that it reads, and writes only `copy`.
    unsafe { libc::process_vm_readv(libc::getpid(), &local, 1, ends.as_ptr(), 2, 0) == 2 }
}

/// `None` if the memory cannot be read.
pub fn hash(span: &Range<usize>) -> Option<u64> {
    // SAFETY: both ends are readable, and MPI itself is about to touch all between or just has.
    let bytes = || unsafe { std::slice::from_raw_parts(span.start as *const u8, span.len()) };
    is_readable(span).then(|| xxhash_rust::xxh3::xxh3_64(bytes()))
}
