//! Slurm's `srun`.

use std::path::Path;

use itertools::Itertools;
use protocol::experiment::{Binding, Mapping};

use super::{Kind, Launch, Launcher, Request, lines, output_of};
use crate::programs;
use protocol::lists::compress;

/// `srun` takes these from the allocation as if they were flags.
const INHERITED: [&str; 12] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NNODES",
    "SLURM_JOB_NUM_NODES",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",
    "SLURM_NO_KILL",
    "SLURM_LABELIO",
    "SLURM_STDOUTMODE",
    "SLURM_STDERRMODE",
    "SLURM_WAIT",
];

/// A longer node list goes in a file: one argument can only be so long.
const LONGEST_LIST: usize = 30_000;

pub fn arguments(launch: &mut Launch, request: &Request, plugin: Option<&str>) {
    let placement = request.placement;
    launch.unset = INHERITED.into();
    // With this beside it, the binding is not the user's wish but that of the driver's own step.
    if std::env::var_os("SLURM_CPU_BIND_LIST").is_some() {
        launch.unset.push("SLURM_CPU_BIND");
    }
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
    // Slurm sorts a node list, and deals uneven shares its own way.
    let is_sorted = hosts.is_sorted_by_key(|host| natural_order(host));
    if hosts.is_empty() {
        launch.add(["--nodes=1"]);
    } else if is_sorted && shares.iter().all_equal() {
        let mut list = compress(hosts.iter().copied());
        if list.len() > LONGEST_LIST {
            (launch.host_file, list) = (lines(&hosts), request.host_file.into());
        }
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

/// Slurm compares the numbers in a name by their value: `r2n1` comes before `r10n1`.
fn natural_order(host: &str) -> Vec<(usize, &[u8])> {
    let parts = host
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    parts
        .map(|part| {
            (
                if part[0].is_ascii_digit() {
                    part.len()
                } else {
                    0
                },
                part,
            )
        })
        .collect()
}

/// Whether `srun` says that this allocation will start no more steps, as at `MaxStepCount`.
pub fn is_allocation_spent(line: &str) -> bool {
    line.starts_with("srun: error:")
        && (line.ends_with("Step limit reached for this job")
            || (line.contains("Slurm job") && line.ends_with("has expired")))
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

#[cfg(test)]
mod tests {
    use protocol::experiment::Placement;

    use super::*;
    use protocol::lists::Hosts;

    fn launch(hosts: &str) -> Launch {
        let Hosts(hosts) = hosts.parse().unwrap();
        let request = Request {
            placement: &Placement::on(hosts, 2),
            threads: 1,
            args: &[],
            env: &Default::default(),
            forward: Vec::new(),
            is_ours: true,
            host_file: "/run/hosts.txt",
        };
        let mut launch = Launch::default();
        arguments(&mut launch, &request, None);
        launch
    }

    #[test]
    fn only_hosts_in_slurms_order_go_in_a_node_list() {
        for (hosts, word) in [
            ("n[08-11]", "--nodelist=n[08-11]"),
            ("n[8-11]", "--nodelist=n[8-11]"),
            ("r2n1,r10n1", "--nodes=2"),
            ("r10n1,r2n1", "--distribution=arbitrary"),
            ("n2,n1", "--distribution=arbitrary"),
            ("node[1-10000]-ib", "--nodelist=/run/hosts.txt"),
        ] {
            let launch = launch(hosts);
            assert!(launch.words.contains(&word.into()), "{hosts}");
            assert!(launch.unset.contains(&"SLURM_JOB_NUM_NODES"));
        }
        let file = launch("node[1-10000]-ib").host_file.unwrap();
        assert_eq!(file.lines().count(), 10_000);
    }
}
