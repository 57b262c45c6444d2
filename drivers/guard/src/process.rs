//! What `/proc` tells of a process or thread. One that is gone gives the empty answer.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use libc::{c_int, pid_t};
use procfs::process::{FDTarget, MMapPath, MemoryMap, Process, Status};

pub fn open(process: pid_t) -> Option<Process> {
    Process::new(process).ok()
}

pub fn status(thread: pid_t) -> Option<Status> {
    open(thread)?.status().ok()
}

fn state(thread: pid_t) -> Option<char> {
    Some(open(thread)?.stat().ok()?.state)
}

pub fn is_runnable(thread: pid_t) -> bool {
    state(thread) == Some('R')
}

/// Whether job control has stopped a process that is not traced.
pub fn is_stopped(process: pid_t) -> bool {
    state(process) == Some('T')
}

/// Whether one of the signal masks of a [`Status`] holds `signal`.
pub fn has_signal(mask: u64, signal: c_int) -> bool {
    mask >> (signal - 1) & 1 == 1
}

/// Whether the process runs a setuid program without its privilege, as it does when traced.
pub fn lacks_privilege(process: pid_t) -> bool {
    let program = open(process).and_then(|process| process.exe().ok()?.metadata().ok());
    let owner = program
        .filter(|file| file.mode() & libc::S_ISUID != 0)
        .map(|file| file.uid());
    owner.is_some_and(|owner| status(process).is_some_and(|now| now.euid != owner && now.euid != 0))
}

/// Bytes read and written so far.
pub fn transferred_bytes(process: pid_t) -> u64 {
    let io = open(process).and_then(|process| process.io().ok());
    io.map_or(0, |io| io.rchar + io.wchar)
}

pub fn peak_bytes(process: pid_t) -> u64 {
    1024 * status(process).and_then(|status| status.vmhwm).unwrap_or(0)
}

/// Of all threads.
pub fn processor_seconds(process: pid_t) -> f64 {
    let stat = open(process).and_then(|process| process.stat().ok());
    stat.map_or(0, |stat| stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64
}

/// How long a thread has been ready to run without a core to run on.
pub fn starved_seconds(thread: pid_t) -> f64 {
    let times = open(thread).and_then(|thread| thread.schedstat().ok());
    times.map_or(0.0, |times| times.run_delay as f64 / 1e9)
}

pub fn maps(process: pid_t) -> Vec<MemoryMap> {
    let maps = open(process).and_then(|process| process.maps().ok());
    maps.map_or(Vec::new(), |maps| maps.0)
}

pub fn mapping(maps: &[MemoryMap], address: u64) -> Option<&MemoryMap> {
    let holds = |map: &&MemoryMap| (map.address.0..map.address.1).contains(&address);
    maps.iter().find(holds)
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or("?")
}

fn has_library(maps: &[MemoryMap], start_of_name: &str) -> bool {
    maps.iter().any(|map| match &map.pathname {
        MMapPath::Path(path) => file_name(path).starts_with(start_of_name),
        _ => false,
    })
}

pub fn uses_mpi(process: pid_t) -> bool {
    has_library(&maps(process), "libmpi")
}

/// Such a child has MPI's libraries and sockets, but is no rank.
pub fn is_forked_from_rank(thread: pid_t) -> bool {
    let program = |process| open(process)?.exe().ok();
    status(thread).is_some_and(|own| program(own.ppid) == program(thread) && uses_mpi(own.ppid))
}

/// Whether the process has a socket open. A rank has one to its launcher until `MPI_Finalize`.
pub fn is_connected(process: pid_t) -> bool {
    let files = open(process).and_then(|process| process.fd().ok());
    let mut files = files.into_iter().flatten().flatten();
    files.any(|file| file.fd > 2 && matches!(file.target, FDTarget::Socket(_)))
}

/// Whether the process's MPI library cannot talk to the launcher, and so runs as a job of one rank.
pub fn is_cut_off_from_launcher(process: pid_t) -> bool {
    let (maps, is_set) = (maps(process), |name| std::env::var_os(name).is_some());
    let has = |name| has_library(&maps, name);
    let has_slurm_pmi = has("libpmi.") || has("libpmi2.");
    let open_mpi_alone = has("libopen-pal")
        && !is_set("PMIX_RANK")
        && (is_set("MPI_LOCALNRANKS") || (is_set("SLURM_STEP_ID") && !has_slurm_pmi));
    let mpich_alone = (has("libmpi.so.12") || has("libmpich"))
        && is_set("OMPI_COMM_WORLD_RANK")
        && !has("libpmix");
    open_mpi_alone || mpich_alone
}
