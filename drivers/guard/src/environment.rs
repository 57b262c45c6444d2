//! The rank's environment: what the launcher says of its place, and what the guard adds.

use std::os::fd::AsFd;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;
use protocol::event::{RANK_VARIABLE, TOKEN_VARIABLE};
use protocol::guard_args::GuardArgs;
use protocol::guard_event::HostInfo;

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

/// Every user of a host can read command lines. So a setting that may be private is only named
/// there, and its value travels in the launcher's environment under this prefix, which even Open
/// MPI forwards unasked.
pub const PRIVATE_PREFIX: &str = "OMPI_SHAKEDOWN_";

/// Set to 0 for programs that cannot run traced, such as debuggers and leak sanitizers.
pub const TRACE_VARIABLE: &str = "SHAKEDOWN_TRACE";

const YIELD_WHEN_IDLE: [(&str, &str); 4] = [
    ("OMPI_MCA_mpi_yield_when_idle", "1"),
    ("MPIR_CVAR_CH4_PROGRESS_THROTTLE", "1"),
    ("MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT", "64"),
    ("I_MPI_WAIT_MODE", "1"),
];

pub fn rank() -> u32 {
    let number = |name| std::env::var(name).ok()?.parse().ok();
    RANK_VARIABLES.into_iter().find_map(number).unwrap_or(0)
}

/// The rank's command, with its settings.
pub fn command(args: &GuardArgs, host: &HostInfo, rank: u32) -> Result<Command> {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    if rank > 0 {
        // Hydra gives these ranks an input that never ends.
        command.stdin(Stdio::null());
    }
    share_cores(args, host, &mut command);
    for setting in &args.env {
        if let Some((name, value)) = setting.split_once('=') {
            command.env(name, value);
            continue;
        }
        let carrier = format!("{PRIVATE_PREFIX}{setting}");
        let value = std::env::var_os(&carrier).with_context(|| {
            format!("with --env {setting}, as the launcher does not forward its environment")
        })?;
        command.env_remove(carrier).env(setting, value);
    }
    command.env(RANK_VARIABLE, rank.to_string());
    command.env(TOKEN_VARIABLE, args.token.to_string());
    Ok(command)
}

/// Whether the launcher has closed the pipe of standard input, and the rank has emptied it.
pub fn is_input_read() -> bool {
    let stdin = std::io::stdin();
    let mut pipe = [PollFd::new(stdin.as_fd(), PollFlags::empty())];
    let is_closed = poll(&mut pipe, PollTimeout::ZERO) == Ok(1);
    is_closed && telemetry::unread_bytes(&stdin) == Some(0)
}

pub fn may_trace(rank: &Command) -> bool {
    let switched_off = (TRACE_VARIABLE.as_ref(), Some("0".as_ref()));
    !rank.get_envs().any(|setting| setting == switched_off)
}

/// Where ranks outnumber cores, a waiting rank must yield or every message costs a time slice.
fn share_cores(args: &GuardArgs, host: &HostInfo, rank: &mut Command) {
    let is_container = args.machine == Some(host.machine);
    let ranks_here = if is_container {
        args.ranks_in_flight
    } else {
        args.per_host
    };
    if ranks_here > host.cores {
        let unset = |(name, _): &(&str, &str)| std::env::var_os(name).is_none();
        rank.envs(YIELD_WHEN_IDLE.into_iter().filter(unset));
    }
    if is_container {
        // Each container's launcher daemon binds from the first core on, unaware of the others.
        let mut all = CpuSet::new();
        (0..CpuSet::count()).for_each(|core| all.set(core).unwrap_or_default());
        let _ = sched_setaffinity(Pid::from_raw(0), &all);
    }
}
