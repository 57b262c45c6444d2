//! The library's words for an error code.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use mpi::ffi;

pub fn describe(call: &str, code: c_int) -> String {
    let mut text = [0u8; ffi::MPI_MAX_ERROR_STRING as usize + 1];
    // SAFETY: the library writes at most MPI_MAX_ERROR_STRING bytes.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut 0) };
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    format!("{call} failed: {}", text.to_string_lossy())
}
