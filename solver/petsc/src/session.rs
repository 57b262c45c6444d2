//! Starting PETSc, its options and its log stages.

use std::ffi::{CStr, CString, c_int};
use std::marker::PhantomData;
use std::ptr::{null, null_mut};

use crate::error::{Error, check, get, remember, text};
use crate::ffi;

const NO_SIGNAL_HANDLER: &str = "-no_signal_handler";

/// PETSc between its start and its end. MPI must outlive it.
pub struct Session {
    words: Vec<String>,
    single_thread: PhantomData<*const ()>,
}

impl Session {
    /// `options` are split as a shell would, and join those of `PETSC_OPTIONS`.
    pub fn start(options: &str) -> Result<Self, Error> {
        let malformed = |message: &str| Error::bad_options(format!("{message}: {options}"));
        let words = shlex::split(options)
            .ok_or_else(|| malformed("a quote is not closed in the options"))?;
        let is_stray = |(index, word): (usize, &String)| {
            !word.starts_with('-') && (index == 0 || !words[index - 1].starts_with('-'))
        };
        if words.iter().enumerate().any(is_stray) {
            return Err(malformed("each option must start with a dash"));
        }
        // PETSc's handler would turn a segfault into an abort, and hide it from the guard.
        let all = ["shakedown", NO_SIGNAL_HANDLER]
            .into_iter()
            .chain(words.iter().map(String::as_str));
        let all: Result<Vec<_>, _> = all
            .map(|word| CString::new(word).map(CString::into_raw))
            .collect();
        let mut all = all.map_err(|_| malformed("the options hold a NUL"))?;
        let mut count = all.len() as c_int;
        all.push(null_mut());
        // SAFETY: the arguments are C strings, leaked because PETSc keeps them.
        keeping_mpi_errors_fatal(|| unsafe {
            check(ffi::PetscPushErrorHandler(Some(remember), null_mut()))?;
            let mut all = all.leak().as_mut_ptr();
            check(ffi::PetscInitialize(&mut count, &mut all, null(), null()))?;
            // `-fp_trap` would stop at SIMD lanes that hold no cell, whose results are never used.
            check(ffi::PetscSetFPTrap(ffi::PETSC_FP_TRAP_OFF))
        })?;
        Ok(Self {
            words,
            single_thread: PhantomData,
        })
    }

    /// A session of this rank alone, whose start and end send no message to any other.
    pub fn start_alone() -> Result<Self, Error> {
        // SAFETY: PETSc reads this variable when it starts, and has no threads before then.
        unsafe { ffi::PETSC_COMM_WORLD = mpi::ffi::RSMPI_COMM_SELF };
        Self::start("")
    }

    pub fn has_option(&self, name: &CStr) -> bool {
        // SAFETY: PETSc has started, and a null database is the global one.
        unsafe { get!(PetscOptionsHasName(null_mut(), null(), name.as_ptr())) }.is_ok_and(is_true)
    }

    /// The value of an option that has one.
    pub fn option(&self, name: &CStr) -> Option<String> {
        let mut value = [0; 4096];
        // SAFETY: as in `has_option`, and PETSc writes a C string of at most that length.
        let value = unsafe {
            get!(PetscOptionsGetString(
                null_mut(),
                null(),
                name.as_ptr(),
                value.as_mut_ptr(),
                value.len()
            ))
            .ok()?;
            text(value.as_ptr())
        };
        Some(value).filter(|value| !value.is_empty())
    }

    /// The file that `-log_view` names, which PETSc opens only when it ends.
    pub fn log_file(&self) -> Option<String> {
        let viewer = self.option(c"-log_view")?;
        let name = viewer.split(':').nth(1)?;
        (!["", "stdout", "stderr"].contains(&name)).then(|| name.into())
    }

    /// Ends PETSc, which then writes what options such as `-log_view` ask for.
    pub fn finish(self) -> Result<(), Error> {
        std::mem::forget(self);
        // SAFETY: every PETSc object borrows the session, so none is left.
        check(unsafe { ffi::PetscFinalize() })
    }

    pub fn set_option(&self, name: &CStr, value: &CStr) -> Result<(), Error> {
        // SAFETY: as in `has_option`, and PETSc copies both strings.
        check(unsafe { ffi::PetscOptionsSetValue(null_mut(), name.as_ptr(), value.as_ptr()) })
    }

    /// The names of the user's options, wherever they came from.
    pub fn option_names(&self) -> Vec<String> {
        // SAFETY: PETSc has started. The text is ours, and too small to be worth its allocator's free.
        let all = unsafe { get!(PetscOptionsGetAll(null_mut())).map(|all| text(all)) };
        all.unwrap_or_default()
            .split_whitespace()
            .filter(|word| word.starts_with('-') && *word != NO_SIGNAL_HANDLER)
            .map(str::to_lowercase)
            .collect()
    }

    /// The solver options given to `start` that nothing has asked for.
    pub fn unused_options(&self) -> Vec<&str> {
        let for_solver = |word: &&String| {
            ["-ksp", "-pc", "-mg_", "-sub_"]
                .iter()
                .any(|prefix| word.starts_with(prefix))
        };
        let is_unused = |word: &&String| {
            let name = CString::new(&word[1..]).unwrap_or_default();
            // SAFETY: as in `has_option`.
            !unsafe { get!(PetscOptionsUsed(null_mut(), name.as_ptr())) }.is_ok_and(is_true)
        };
        self.words
            .iter()
            .filter(for_solver)
            .filter(is_unused)
            .map(String::as_str)
            .collect()
    }

    /// Does `work` as a named stage of `-log_view`.
    pub fn stage<R>(&self, name: &CStr, work: impl FnOnce() -> R) -> R {
        if !self.has_option(c"-log_view") {
            return work();
        }
        // SAFETY: PETSc has started, and copies the name.
        let stage = unsafe {
            let known = get!(PetscLogStageGetId(name.as_ptr()))
                .ok()
                .filter(|&stage| stage >= 0);
            known
                .map_or_else(|| get!(PetscLogStageRegister(name.as_ptr())), Ok)
                .and_then(|stage| check(ffi::PetscLogStagePush(stage)))
        };
        let result = work();
        if stage.is_ok() {
            // SAFETY: pushed above.
            unsafe { ffi::PetscLogStagePop() };
        }
        result
    }
}

/// PETSc's start makes MPI return its errors, and nobody else here looks at what MPI returns.
fn keeping_mpi_errors_fatal<R>(start: impl FnOnce() -> R) -> R {
    use mpi::ffi::*;
    // SAFETY: MPI has started. Each handler is a reference of our own, freed after its last use.
    unsafe {
        let saved = [RSMPI_COMM_WORLD, RSMPI_COMM_SELF].map(|communicator| {
            let mut handler = std::mem::zeroed();
            MPI_Comm_get_errhandler(communicator, &mut handler);
            (communicator, handler)
        });
        let result = start();
        for (communicator, mut handler) in saved {
            MPI_Comm_set_errhandler(communicator, handler);
            MPI_Errhandler_free(&mut handler);
        }
        result
    }
}

/// `PetscBool` is an integer in some versions and a `bool` in others.
fn is_true(flag: ffi::PetscBool) -> bool {
    flag != ffi::PetscBool::default()
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: every PETSc object borrows the session, so none is left.
        unsafe { ffi::PetscFinalize() };
    }
}

/// The version of the library that is loaded.
pub fn version() -> String {
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    // SAFETY: it only writes the numbers, and needs no session.
    unsafe { ffi::PetscGetVersionNumber(&mut major, &mut minor, &mut patch, null_mut()) };
    format!("{major}.{minor}.{patch}")
}
