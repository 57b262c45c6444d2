//! Puts the recorder and its record into a rank's environment. Neither has a name in any file
//! system: the rank opens them through the guard's `/proc` entry, and they go with the guard.
#![allow(unsafe_code)]

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::fd::IntoRawFd;
use std::process::Command;

use calls::layout::{Header, RECORD_VARIABLE, Record};
use memmap2::MmapRaw;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use protocol::record::Recording;

use crate::preloaded::{HEAP, Library, RECORDER};
use crate::process;

/// In an image with an older C library than the guard's, the recorder would keep programs from starting.
const CONTAINER_RUNTIMES: [&str; 8] = [
    "apptainer",
    "singularity",
    "shifter",
    "ch-run",
    "enroot",
    "sarus",
    "podman",
    "docker",
];

/// The record, which the rank writes while the guard reads.
pub struct SharedRecord(MmapRaw);

impl SharedRecord {
    pub fn header(&self) -> Header {
        // SAFETY: the mapping is page-aligned and holds a `Record`, for which any bytes are valid.
        unsafe { (&raw const (*self.0.as_ptr().cast::<Record>()).header).read_volatile() }
    }

    /// What is read through it is consistent only if the header's `progress` stays the same.
    pub fn view(&self) -> &Record {
        // SAFETY: as above. Its readers trust no number that they find there.
        unsafe { std::hint::black_box(&*self.0.as_ptr().cast::<Record>()) }
    }

    fn set_flag(&self, offset: usize) {
        // SAFETY: callers give the offset of a byte of the header that only the guard writes.
        unsafe {
            self.0
                .as_mut_ptr()
                .add(offset_of!(Record, header) + offset)
                .write_volatile(1)
        };
    }

    /// Lets a failing rank go on to its end.
    pub fn acknowledge_failure(&self) {
        self.set_flag(offset_of!(Header, failure_is_read));
    }
}

pub fn install(rank: &mut Command, recording: Recording) -> io::Result<SharedRecord> {
    let words = [rank.get_program()].into_iter().chain(rank.get_args());
    if words
        .map(|word| process::file_name(word.as_ref()))
        .any(|name| CONTAINER_RUNTIMES.contains(&name))
    {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let size = size_of::<Record>() as u64;
    // Passing the limit, even in memory, would bring SIGXFSZ.
    if getrlimit(Resource::RLIMIT_FSIZE)?.0 < size {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let file = File::from(memfd_create("shakedown_record", MFdFlags::MFD_CLOEXEC)?);
    file.set_len(size)?;
    let record = SharedRecord(MmapRaw::map_raw(&file)?);
    let mut libraries = share(&RECORDER)?;
    if recording == Recording::Verify {
        record.set_flag(offset_of!(Header, verify));
        libraries.extend([":".into(), share(&HEAP)?]);
    }
    rank.env(RECORD_VARIABLE, keep_open(file)?);
    // First, so that it sees the program's own calls, whatever other tools make of them.
    prepend(rank, "LD_PRELOAD", libraries);
    // AddressSanitizer would refuse to start after another library.
    prepend(rank, "ASAN_OPTIONS", "verify_asan_link_order=0".into());
    Ok(record)
}

fn share(library: &Library) -> io::Result<OsString> {
    let mut file = File::from(memfd_create(library.name, MFdFlags::MFD_CLOEXEC)?);
    file.write_all(library.bytes)?;
    // A site may forbid code from memory, and the loader would complain in every process.
    // SAFETY: the mapping is dropped unread.
    unsafe { memmap2::MmapOptions::new().map_exec(&file) }?;
    keep_open(file)
}

/// The file's path. It holds even in a script's child that has closed all inherited descriptors.
fn keep_open(file: File) -> io::Result<OsString> {
    let guard = std::fs::canonicalize("/proc/self")?;
    Ok(guard.join(format!("fd/{}", file.into_raw_fd())).into())
}

fn prepend(rank: &mut Command, name: &str, mut list: OsString) {
    let set = rank.get_envs().find(|setting| setting.0 == name);
    let rest = set.map_or_else(
        || std::env::var_os(name),
        |setting| setting.1.map(Into::into),
    );
    if let Some(rest) = rest.filter(|rest| !rest.is_empty()) {
        list.extend([":".into(), rest]);
    }
    rank.env(name, list);
}
