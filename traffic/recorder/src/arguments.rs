//! One call's arguments, read by their roles, and the function that the call goes on to.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use calls::call::{Call, MOST_ARGUMENTS, Role};
use calls::table::CallId;

use crate::abi::{Abi, Handle, Status, StatusWords};
use crate::loader;

pub type Words = [Cell<usize>; MOST_ARGUMENTS];

/// The type of a call's counts and offsets.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Int,
    Large,
}

/// An exported name.
pub struct Symbol {
    name: &'static CStr,
    pub id: CallId,
    pub call: &'static Call,
    width: Width,
    next: AtomicUsize,
}

impl Symbol {
    pub const fn new(name: &'static str, id: CallId, width: Width) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else {
            panic!("a name ends in a zero");
        };
        Self {
            name,
            id,
            call: id.call(),
            width,
            next: AtomicUsize::new(0),
        }
    }

    #[cold]
    fn find_next(&self) -> usize {
        /// `MPI_ERR_OTHER` or `MPI_ERR_UNKNOWN`, by the library.
        extern "C" fn missing() -> usize {
            16
        }
        let next = loader::next(self.name);
        self.next.store(next.unwrap_or(0), Relaxed);
        next.unwrap_or(missing as extern "C" fn() -> usize as usize)
    }
}

#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub symbol: &'static Symbol,
    /// The symbol's, where the compiler may know it.
    pub call: &'static Call,
    pub words: &'a Words,
}

impl Arguments<'_> {
    /// Makes the call, in the next library that has this name: another tool, or MPI itself.
    #[inline(always)]
    pub fn pass_on(&self) -> usize {
        type W = usize;
        type Short = unsafe extern "C-unwind" fn(W, W, W, W, W, W) -> W;
        type Long = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> W;
        let next = match self.symbol.next.load(Relaxed) {
            0 => self.symbol.find_next(),
            next => next,
        };
        let w = |at: usize| self.words[at].get();
        // SAFETY: the function gets the words that the program gave it, and C ignores further ones.
        unsafe {
            if self.call().arguments.len() <= 6 {
                std::mem::transmute::<W, Short>(next)(w(0), w(1), w(2), w(3), w(4), w(5))
            } else {
                let next = std::mem::transmute::<W, Long>(next);
                next(
                    w(0),
                    w(1),
                    w(2),
                    w(3),
                    w(4),
                    w(5),
                    w(6),
                    w(7),
                    w(8),
                    w(9),
                    w(10),
                    w(11),
                    w(12),
                )
            }
        }
    }

    #[inline(always)]
    pub fn call(&self) -> &'static Call {
        self.call
    }

    #[inline(always)]
    pub fn has(&self, role: Role) -> bool {
        self.call().has(role)
    }

    /// Zero if the call has no such argument.
    #[inline(always)]
    pub fn word(&self, role: Role) -> usize {
        self.call()
            .position(role)
            .and_then(|at| self.words.get(at))
            .map_or(0, Cell::get)
    }

    #[inline(always)]
    pub fn int(&self, role: Role) -> i32 {
        self.word(role) as i32
    }

    #[inline(always)]
    pub fn count(&self, role: Role) -> i64 {
        match self.symbol.width {
            Width::Int => self.int(role).into(),
            Width::Large => self.word(role) as i64,
        }
    }

    #[inline(always)]
    pub fn handle(&self, abi: &Abi, role: Role) -> Handle {
        abi.handle(self.word(role))
    }

    /// Item `at` of the array that an argument points to. Zero if the pointer is null, which the
    /// library will object to.
    #[inline(always)]
    fn item<T: Default>(&self, role: Role, at: usize) -> T {
        let array = self.word(role) as *const T;
        if array.is_null() {
            T::default()
        } else {
            // SAFETY: callers read only the items that the MPI standard has the library read or write.
            unsafe { array.add(at).read_unaligned() }
        }
    }

    #[inline(always)]
    pub fn int_at(&self, role: Role, at: usize) -> i32 {
        self.item(role, at)
    }

    pub fn count_at(&self, role: Role, at: usize) -> i64 {
        match self.symbol.width {
            Width::Int => self.int_at(role, at).into(),
            Width::Large => self.item(role, at),
        }
    }

    #[inline(always)]
    pub fn handle_at(&self, abi: &Abi, role: Role, at: usize) -> Handle {
        // A file is a pointer in every library.
        if abi.handle_size == 8 || matches!(role, Role::NewFile | Role::FileRef) {
            self.item(role, at)
        } else {
            self.item::<u32>(role, at) as Handle
        }
    }

    /// Has the library write `count` statuses into `room`, if the program ignores them.
    #[inline(always)]
    pub fn ask_for_statuses(&self, abi: &Abi, count: usize, room: &mut Vec<StatusWords>) {
        if let Some(at) = self.call().position(Role::Statuses)
            && self.words[at].get() == abi.status_ignore
        {
            room.resize(count.max(room.len()), StatusWords::default());
            self.words[at].set(room.as_mut_ptr() as usize);
        }
    }

    /// `None` if it was not asked for.
    #[inline(always)]
    pub fn status(&self, abi: &Abi, at: usize) -> Option<Status> {
        let field = |field| self.item(Role::Statuses, at * abi.status_size / 4 + field);
        (self.word(Role::Statuses) > 1).then(|| abi.status(field))
    }
}
