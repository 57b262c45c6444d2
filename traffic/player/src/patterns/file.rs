//! Every rank writes a block of one file, and reads back the block of the rank before it.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mpi::ffi::{self, MPI_File};
use mpi::traits::*;
use protocol::traffic::Form;
use telemetry::status;
use tempfile::TempPath;

use crate::control::Control;
use crate::error_text::describe;
use crate::plan::{Call, Pattern, Plan, Shape, Traits};

pub struct SharedFile {
    path: CString,
    /// Rank 0 removes the file when the pattern ends.
    _made: Option<TempPath>,
}

impl SharedFile {
    pub fn new(control: &Control, folder: Option<&Path>) -> Result<Self, String> {
        let folder = folder.unwrap_or(Path::new("."));
        let advice = "give --scratch a folder that all ranks share";
        let make = || {
            tempfile::Builder::new()
                .prefix("shakedown-comm-")
                .tempfile_in(folder)
        };
        let refusal = |error: io::Error| {
            format!(
                "cannot write in {}: {}; {advice}",
                folder.display(),
                error.kind()
            )
        };
        let made = control.agree((control.rank == 0).then(make).transpose().map_err(refusal))?;
        let made = made.map(|file| file.into_temp_path());
        let name = made
            .as_ref()
            .and_then(|path| Some(path.file_name()?.to_str()?.into()));
        let path: PathBuf = folder.join(control.share(name));
        if control.any(!path.exists()) {
            return Err(format!(
                "not every rank sees {}; {advice}",
                folder.display()
            ));
        }
        let path = CString::new(path.as_os_str().as_bytes()).expect("the file exists");
        Ok(Self { path, _made: made })
    }

    /// Opens the file, makes one collective call on it, and closes it.
    fn access(
        &self,
        call: &Call,
        name: &str,
        io: impl FnOnce(MPI_File) -> c_int,
    ) -> Result<(), String> {
        let (world, mode) = (call.world.as_raw(), ffi::MPI_MODE_RDWR as c_int);
        // SAFETY: a constant of the library.
        let mut file = unsafe { ffi::RSMPI_FILE_NULL };
        // SAFETY: the path ends in a nul, and `file` outlives the call.
        checked("MPI_File_open", || unsafe {
            ffi::MPI_File_open(
                world,
                self.path.as_ptr(),
                mode,
                ffi::RSMPI_INFO_NULL,
                &mut file,
            )
        })?;
        let outcome = checked(name, || io(file));
        // SAFETY: the file is open.
        outcome.and(checked("MPI_File_close", || unsafe {
            ffi::MPI_File_close(&mut file)
        }))
    }
}

/// Calls on files return their errors, where all others end the job.
fn checked(name: &str, call: impl FnOnce() -> c_int) -> Result<(), String> {
    let _call = status::call(name, None);
    let code = call();
    if code == 0 {
        return Ok(());
    }
    Err(describe(name, code))
}

impl Pattern for SharedFile {
    fn traits(&self) -> Traits {
        Traits {
            steady: false,
            // Other jobs load a shared file system too.
            extra_time: Duration::from_secs(10),
            ..Traits::new("MPI_File_read_at_all", &[Form::Unaligned])
        }
    }

    fn plan(&self, shape: &Shape) -> Plan {
        Plan::round_all_ranks(shape)
    }

    fn call(&self, call: Call) -> Result<(), String> {
        let (bytes, kind) = (call.shape.bytes, u8::equivalent_datatype().as_raw());
        // Open MPI 4.1 loses bytes of a small collective write that does not start the file.
        let start = usize::from(call.shape.style.strict) * call.shape.style.skew;
        let offset = |rank: u32| (start + rank as usize * bytes) as ffi::MPI_Offset;
        let (from, to) = (call.send.as_ptr().cast(), call.receive.as_mut_ptr().cast());
        let (mine, theirs) = (offset(call.shape.rank), offset(call.shape.neighbour(-1)));
        // SAFETY: the plan gives the send buffer `bytes` bytes.
        let written = self.access(&call, "MPI_File_write_at_all", |file| unsafe {
            ffi::MPI_File_write_at_all(
                file,
                mine,
                from,
                bytes as c_int,
                kind,
                ffi::RSMPI_STATUS_IGNORE,
            )
        });
        // Close, barrier, open: MPI's rule for seeing what another rank wrote.
        let waiting = status::call("MPI_Barrier", None);
        call.world.barrier();
        drop(waiting);
        // SAFETY: the plan gives the receive buffer `bytes` bytes.
        written.and(self.access(&call, "MPI_File_read_at_all", |file| unsafe {
            ffi::MPI_File_read_at_all(
                file,
                theirs,
                to,
                bytes as c_int,
                kind,
                ffi::RSMPI_STATUS_IGNORE,
            )
        }))
    }
}
