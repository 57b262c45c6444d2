//! PETSc's error codes and messages, to and from `Result`.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};

use crate::ffi;

#[derive(Debug, thiserror::Error)]
#[error("PETSc: {message}")]
pub struct Error {
    message: String,
    code: i64,
}

/// What an error code says of its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A file that an option names, an option's value, or an unknown type.
    Input,
    /// PETSc would not or could not do what it was asked: an option may have led to that, and so may corrupted data.
    Request,
    Memory,
    Other,
}

impl Error {
    pub(crate) fn bad_options(message: String) -> Self {
        Self { message, code: 83 }
    }

    /// The codes are those of `petscerror.h`.
    pub fn cause(&self) -> Cause {
        match self.code {
            65..=67 | 79 | 83 | 86 => Cause::Input,
            56..=58 | 60..=63 | 71..=73 | 75 | 81 | 82 | 84 | 85 | 91 | 92 | 94..=96 => {
                Cause::Request
            }
            55 => Cause::Memory,
            _ => Cause::Other,
        }
    }
}

thread_local! {
    static MESSAGE: RefCell<String> = RefCell::default();
}

pub(crate) fn check(code: ffi::PetscErrorCode) -> Result<(), Error> {
    if code == 0 {
        return Ok(());
    }
    let message = Some(MESSAGE.take()).filter(|message| !message.is_empty());
    Err(Error {
        message: message.unwrap_or_else(|| format!("error {code}")),
        code: code.into(),
    })
}

/// The code that a callback returns to PETSc. The message waits for the `check` of the outer call.
pub(crate) fn status(result: Result<(), Error>) -> ffi::PetscErrorCode {
    let Err(error) = result else { return 0 };
    MESSAGE.set(error.message);
    error.code as ffi::PetscErrorCode
}

/// Calls a PETSc function for the value that it leaves in its last argument.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        let mut value = std::mem::MaybeUninit::zeroed();
        $crate::error::check($crate::ffi::$function($($argument,)* value.as_mut_ptr())).map(|()| value.assume_init())
    }};
}
pub(crate) use get;

/// # Safety
/// `pointer` is null or a C string.
pub(crate) unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe {
        pointer
            .as_ref()
            .map(|first| CStr::from_ptr(first).to_string_lossy().into_owned())
            .unwrap_or_default()
    }
}

/// Keeps an error's own message, where PETSc would print a page on every rank.
pub(crate) unsafe extern "C" fn remember(
    _: mpi::ffi::MPI_Comm,
    _: c_int,
    _: *const c_char,
    _: *const c_char,
    code: ffi::PetscErrorCode,
    kind: ffi::PetscErrorType,
    message: *const c_char,
    _: *mut c_void,
) -> ffi::PetscErrorCode {
    if kind == ffi::PETSC_ERROR_INITIAL {
        // SAFETY: PETSc passes a C string or null.
        MESSAGE.set(unsafe { text(message) });
    }
    code
}

/// The start of an array. An empty slice's own pointer dangles, and a debug build of PETSc reads from it.
pub(crate) fn start_of<T>(values: &[T]) -> *const T {
    static PLACEHOLDER: [u128; 4] = [0; 4];
    match values {
        [] => PLACEHOLDER.as_ptr().cast(),
        _ => values.as_ptr(),
    }
}
