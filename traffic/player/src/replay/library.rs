//! The MPI library by name: its functions, as a program would find them, and its constants.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};

use calls::call::MOST_ARGUMENTS;
use trace::Trace;

/// Every argument of an MPI call is an integer or a pointer.
pub type Word = usize;

unsafe extern "C" {
    fn shakedown_mpi_constant(name: *const c_char, value: *mut Word) -> c_int;
}

fn constant(name: &str) -> Option<Word> {
    let (name, mut value) = (CString::new(name).ok()?, 0);
    // SAFETY: the name ends in a nul, and `value` is a word.
    (unsafe { shakedown_mpi_constant(name.as_ptr(), &mut value) } != 0).then_some(value)
}

/// A preloaded library comes first, as it would for the program.
fn function(name: &str) -> Option<Word> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name ends in a nul.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address as Word)
}

/// Names a call or a datatype of the trace that this library lacks.
pub fn check_support(trace: &Trace) -> Result<(), String> {
    let mut types = trace.types.iter().filter_map(|datatype| datatype.name());
    let lacks_type =
        |name: &&str| constant(name).is_none() || constant(name) == constant("MPI_DATATYPE_NULL");
    let lacking = trace
        .call_names()
        .into_iter()
        .find(|name| function(name).is_none());
    match lacking.or_else(|| types.find(lacks_type)) {
        Some(name) => Err(format!("{name} cannot be replayed with this MPI library")),
        None => Ok(()),
    }
}

#[derive(Default)]
pub struct Library(HashMap<String, Word>);

impl Library {
    fn find(&mut self, name: &str, look_up: fn(&str) -> Option<Word>) -> Word {
        self.0.get(name).copied().unwrap_or_else(|| {
            let found = look_up(name).unwrap_or_else(|| panic!("every MPI library has {name}"));
            self.0.insert(name.into(), found);
            found
        })
    }

    pub fn constant(&mut self, name: &str) -> Word {
        self.find(name, constant)
    }

    /// Gives the error code.
    ///
    /// # Safety
    /// The arguments must be those that MPI lays down for the function.
    pub unsafe fn call(&mut self, name: &str, arguments: &[Word]) -> c_int {
        type W = Word;
        type Function = unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> c_int;
        let mut w = [0; MOST_ARGUMENTS];
        w[..arguments.len()].copy_from_slice(arguments);
        // SAFETY: the caller answers for the arguments, and a C function ignores further ones.
        unsafe {
            let function = std::mem::transmute::<Word, Function>(self.find(name, function));
            function(
                w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12],
            )
        }
    }
}
