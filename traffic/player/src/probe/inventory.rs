//! A host as Linux shows it. Needs no running MPI, so it works where MPI cannot start.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use nix::sys::resource::{RLIM_INFINITY, Resource, getrlimit};
use procfs::process::Process;
use procfs::{CpuInfo, Current};
use protocol::probe::{Fact, Inventory, Reading};

use super::hardware::{add_hardware, kernel_errors, machine_checks};
use super::ports::{add_ports, addressed_interfaces};
use super::report::report;
use super::sysfs::{folders, read};
use crate::maps::mapped_files;

pub fn describe_host() {
    let limit = |resource| getrlimit(resource).map_or(RLIM_INFINITY, |(soft, _)| soft);
    let locked = match limit(Resource::RLIMIT_MEMLOCK) {
        RLIM_INFINITY => "unlimited".into(),
        bytes => format!("{} KiB", bytes >> 10),
    };
    let kernel = nix::sys::utsname::uname().map(|names| names.release().display().to_string());
    let mpi = [
        vec![mpi_version()],
        mapped_files(&["libmpi.so", "libmpich.so"]),
    ];
    let cores = physical_cores();
    let mut inventory = Inventory {
        boot_id: procfs::sys::kernel::random::boot_id()
            .unwrap_or_default()
            .trim()
            .into(),
        cores,
        usable_cores: slurm_cpus().map_or(cores, |cpus| cores.min(cpus)),
        allowed_cpus: allowed_cpus().unwrap_or_default(),
        memory_bytes: comm::memory::total(),
        free_bytes: comm::memory::free(),
        open_files: limit(Resource::RLIMIT_NOFILE),
        facts: BTreeMap::from([
            (Fact::Cpu, processor().into_iter().collect()),
            (Fact::Kernel, kernel.into_iter().collect()),
            (Fact::Mpi, mpi.concat()),
            (Fact::Petsc, mapped_files(&["libpetsc"])),
            (Fact::LockedMemory, vec![locked]),
        ]),
        counters: machine_checks().into_iter().collect(),
        kernel_errors: kernel_errors(),
        ..Inventory::default()
    };
    add_ports(
        &mut inventory,
        Path::new("/sys/class"),
        &addressed_interfaces(),
    );
    add_hardware(&mut inventory, Path::new("/sys"));
    report(Reading::Inventory(Box::new(inventory)));
}

fn mpi_version() -> String {
    let text = mpi::environment::library_version().unwrap_or_default();
    let first = text.split([',', '\n', '\0']).next().unwrap_or_default();
    first.split_whitespace().join(" ")
}

fn processor() -> Option<String> {
    let info = CpuInfo::current().ok()?;
    let keys = ["model name", "CPU part", "cpu"];
    keys.iter()
        .find_map(|key| info.get_field(0, key))
        .map(String::from)
}

/// As Linux lists them: "0-3,8".
fn allowed_cpus() -> Option<String> {
    let ranges = Process::myself().ok()?.status().ok()?.cpus_allowed_list?;
    let show = |&(first, last): &(u32, u32)| [first, last].iter().dedup().join("-");
    Some(ranges.iter().map(show).join(","))
}

fn physical_cores() -> u32 {
    let siblings = folders("/sys/devices/system/cpu")
        .filter_map(|cpu| read(cpu.join("topology/thread_siblings_list")));
    siblings.unique().count().max(1) as u32
}

/// The job's processors on a host. Slurm writes "64(x500)".
fn slurm_cpus() -> Option<u32> {
    let text = std::env::var("SLURM_JOB_CPUS_PER_NODE").ok()?;
    text.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
