//! PETSc's error codes and messages, to and from `Result`.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;

use crate::ffi;

#[derive(Debug, thiserror::Error)]
#[error("PETSc: {message}")]
pub struct Error {
    message: String,
    code: i64,
}

impl Error {
    pub(crate) fn bad_options(message: String) -> Self {
        Self { message, code: 62 }
    }

    /// Whether PETSc refused what it was asked for, as opposed to failing at it.
    pub fn is_refusal(&self) -> bool {
        // Unsupported, bad argument, wrong state, unknown type, no such solver or rank count, bad input.
        self.is_refusal_even_alone()
            || matches!(self.code, 56..=58 | 60..=63 | 73 | 75 | 86 | 92 | 94..=96)
    }

    /// Whether the request is at fault even if the other ranks have no error. Only rank 0 opens
    /// the files that options name, and only the fullest rank may outgrow a `PetscInt`.
    pub fn is_refusal_even_alone(&self) -> bool {
        matches!(self.code, 65 | 66 | 79 | 83 | 84)
    }
}

thread_local! {
    static MESSAGE: RefCell<String> = RefCell::default();
}

type Hook = Box<dyn Fn(&Error) + Send + Sync>;
static ON_ERROR: OnceLock<Hook> = OnceLock::new();

/// Has `hear` called as soon as a call fails, before any object is destroyed.
pub fn on_error(hear: impl Fn(&Error) + Send + Sync + 'static) {
    ON_ERROR.get_or_init(|| Box::new(hear));
}

pub(crate) fn check(code: ffi::PetscErrorCode) -> Result<(), Error> {
    if code == 0 {
        return Ok(());
    }
    let message = Some(MESSAGE.take()).filter(|message| !message.is_empty());
    let error = Error {
        message: message.unwrap_or_else(|| format!("error {code}")),
        code: code.into(),
    };
    if let Some(hear) = ON_ERROR.get() {
        hear(&error);
    }
    Err(error)
}

/// The code that a callback returns to PETSc. The message waits for the `check` of the outer call.
pub(crate) fn status(result: Result<(), Error>) -> ffi::PetscErrorCode {
    const ERROR_IN_LIBRARY: ffi::PetscErrorCode = 76;
    let Err(error) = result else { return 0 };
    MESSAGE.set(error.message);
    ERROR_IN_LIBRARY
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
