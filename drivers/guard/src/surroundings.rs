//! What the launcher tells a process about its place, and what a crowded host needs.

use std::process::Command;

use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use protocol::sighting::Seat;

use super::Orders;

/// Slurm's comes last, because other launchers inherit it from the batch script.
pub const RANK_VARIABLES: [&str; 9] = [
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "PMI_ID",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "ALPS_APP_PE",
    "FLUX_TASK_RANK",
    "SLURM_PROCID",
];

const LOCAL_RANK_VARIABLES: [&str; 6] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "FLUX_TASK_LOCAL_ID",
    "SLURM_LOCALID",
];

const GIVE_WAY: [(&str, &str); 4] = [
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1"),
    ("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "64"),
    ("I_MPI_WAIT_MODE", "1"),
];

fn first_number(variables: &[&str]) -> Option<u32> {
    variables
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
}

pub fn rank() -> u32 {
    first_number(&RANK_VARIABLES).unwrap_or(0)
}

pub fn local_rank() -> Option<u32> {
    first_number(&LOCAL_RANK_VARIABLES)
}

/// Where ranks outnumber cores, a waiting rank must give way or every message costs a time slice.
pub fn give_way_if_crowded(orders: &Orders, seat: &Seat, rank: &mut Command) {
    let is_container = orders.machine.as_ref() == Some(&seat.machine);
    let in_flight = orders.ranks_in_flight.filter(|_| is_container);
    if in_flight.unwrap_or(orders.per_host) > seat.cores {
        let unset = |(name, _): &(&str, &str)| std::env::var_os(name).is_none();
        rank.envs(GIVE_WAY.into_iter().filter(unset));
    }
    if is_container {
        // Each container's launcher daemon binds from the first core on, unaware of the others.
        let mut all = CpuSet::new();
        (0..CpuSet::count()).for_each(|core| all.set(core).unwrap_or_default());
        let _ = sched_setaffinity(Pid::from_raw(0), &all);
    }
}
