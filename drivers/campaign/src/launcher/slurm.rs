//! Slurm's `srun`.

use std::path::Path;

use itertools::Itertools;
use records::experiment::{Binding, Mapping};

use super::{Kind, Launch, Launcher, Request, lines, output_of};
use crate::lists::{Hosts, compress};
use crate::programs;

/// `srun` takes these from the allocation as if they were flags.
const INHERITED: [&str; 8] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NNODES",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
    "SLURM_NO_KILL",
    "SLURM_LABELIO",
];

pub fn arguments(launch: &mut Launch, request: &Request, plugin: Option<&str>) {
    let placement = request.placement;
    launch.unset = &INHERITED;
    launch.add([
        format!("--ntasks={}", placement.ranks),
        format!("--cpus-per-task={}", request.threads),
    ]);
    // With --overlap, a probe can reach a host on which a step still hangs.
    launch.add(["--kill-on-bad-exit=1", "--overlap", "--export=ALL"]);
    if let Some(plugin) = plugin.filter(|_| !request.user_gave(&["--mpi"])) {
        launch.add([format!("--mpi={plugin}")]);
    }
    if fewest_cpus().is_some_and(|cpus| placement.most_per_host() * request.threads > cpus) {
        launch.add(["--overcommit"]);
    }
    match placement.binding {
        None => {}
        Some(Binding::None) => launch.add(["--cpu-bind=none"]),
        Some(Binding::Core) => launch.add(["--cpu-bind=cores"]),
        Some(Binding::Socket) => launch.add(["--cpu-bind=sockets"]),
    }

    let (hosts, shares): (Vec<&str>, Vec<u32>) = placement.shares().into_iter().unzip();
    let list = compress(hosts.iter().copied());
    // Slurm sorts a node list, and deals uneven shares its own way.
    let is_sorted = list.parse().is_ok_and(|Hosts(sorted)| sorted == hosts);
    if hosts.is_empty() {
        launch.add(["--nodes=1"]);
    } else if is_sorted && shares.iter().all_equal() {
        let is_cyclic = placement.mapping == Mapping::Cyclic;
        launch.add([
            format!("--nodes={}", hosts.len()),
            format!("--nodelist={list}"),
            format!("--ntasks-per-node={}", shares[0]),
            format!(
                "--distribution={}",
                if is_cyclic { "cyclic" } else { "block" }
            ),
        ]);
    } else {
        launch.host_file = lines(placement.host_of_each_rank());
        launch.set("SLURM_HOSTFILE", request.host_file);
        launch.add(["--distribution=arbitrary"]);
    }
}

/// From `72(x2),36`.
fn fewest_cpus() -> Option<u32> {
    let counts = std::env::var("SLURM_JOB_CPUS_PER_NODE").ok()?;
    let count = |group: &str| group.split('(').next()?.parse().ok();
    counts.split(',').filter_map(count).min()
}

/// The way of starting MPI that suits the library on the path, where the site has chosen none.
pub fn plugin(srun: &Path) -> Option<&'static str> {
    let settings = output_of(&programs::find("scontrol")?, &["show", "config"]);
    let default = settings
        .lines()
        .find(|line| line.starts_with("MpiDefault"))?;
    let has_choice = !default.ends_with("none") && !default.ends_with("(null)");
    if has_choice || std::env::var_os("SLURM_MPI_TYPE").is_some() {
        return None;
    }
    let wanted = match Launcher::identify("mpirun")?.kind {
        Kind::OpenMpi { .. } => "pmix",
        _ => "pmi2",
    };
    output_of(srun, &["--mpi=list"])
        .contains(wanted)
        .then_some(wanted)
}
