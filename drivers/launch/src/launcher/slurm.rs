//! Slurm's `srun`.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use protocol::experiment::{Binding, Mapping};
use protocol::lists::compress;

use super::openmpi;
use super::syntax::{Identity, Launch, Payload, Request, Syntax};
use crate::programs::{self, output_of};

/// `srun` takes these from the allocation as if they were flags.
const INHERITED: [&str; 22] = [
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
    "SLURM_STDINMODE",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
    "SRUN_ERROR",
    "SLURM_WAIT",
    // A smaller step cannot have the whole job's GPUs. Asking for none, it gets those of its nodes.
    "SLURM_GPUS",
    "SLURM_NTASKS_PER_GPU",
    "SLURM_NTASKS_PER_TRES",
    "SLURM_CPUS_PER_GPU",
    "SLURM_MEM_PER_GPU",
    "SLURM_MEM_PER_CPU",
];

/// These would have a host check wait for GPUs.
const GPU_SHARES: [&str; 4] = [
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPUS_PER_TASK",
    "SLURM_GPUS_PER_SOCKET",
    "SLURM_TRES_PER_TASK",
];

/// A longer node list goes in a file: one argument can only be so long.
const LONGEST_LIST: usize = 30_000;

#[derive(Default)]
struct Slurm {
    /// For `--mpi`.
    plugin: Option<&'static str>,
    /// `None` outside an allocation.
    nodes: Option<Nodes>,
}

/// The least that each node of the allocation offers.
#[derive(Clone, Copy)]
struct Nodes {
    /// Hardware threads, as Slurm counts them.
    cpus: u32,
    threads_per_core: u32,
}

pub fn recognise(program: &Path, version: &str) -> Option<Identity> {
    let version = version.lines().next()?.trim();
    (version.starts_with("slurm") || program.ends_with("srun")).then(|| Identity {
        name: "slurm",
        version: version.into(),
        syntax: Arc::new(Slurm {
            plugin: plugin(program),
            nodes: allocated_nodes(),
        }),
    })
}

impl Syntax for Slurm {
    fn arguments(&self, launch: &mut Launch, request: &Request) {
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
        // With --overlap, a host check can reach a host on which a step still hangs.
        launch.add(["--kill-on-bad-exit=1", "--overlap", "--export=ALL"]);
        if let Some(plugin) = self.plugin.filter(|_| !request.user_gave(&["--mpi"])) {
            launch.add([format!("--mpi={plugin}")]);
        }
        if let Some(nodes) = self.nodes {
            take_share(launch, request, nodes);
        }
        if request.payload == Payload::HostCheck {
            launch.unset.extend(GPU_SHARES);
            launch.add(["--gres=none"]);
        }
        match placement.binding {
            None => {}
            Some(Binding::None) => launch.add(["--cpu-bind=none"]),
            Some(Binding::Core) => launch.add(["--cpu-bind=cores"]),
            Some(Binding::Socket) => launch.add(["--cpu-bind=sockets"]),
        }
        name_hosts(launch, request);
    }
}

/// With `--cpus-per-task` a step gets exactly its CPUs, and by default only their memory.
fn take_share(launch: &mut Launch, request: &Request, nodes: Nodes) {
    if !request.user_gave(&["--mem", "--mem-per-cpu", "--mem-per-gpu"]) {
        launch.add(["--mem=0"]);
    }
    let wanted = request.placement.most_per_host() * request.threads;
    let is_chosen = request.user_gave(&["--threads-per-core", "--hint", "--ntasks-per-core"])
        || ["SLURM_HINT", "SLURM_NTASKS_PER_CORE"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
    if wanted > nodes.cpus {
        launch.add(["--overcommit"]);
    } else if nodes.threads_per_core > 1
        && wanted <= nodes.cpus / nodes.threads_per_core
        && !is_chosen
    {
        // Or ranks would share half as many cores.
        launch.add(["--threads-per-core=1"]);
    }
}

fn name_hosts(launch: &mut Launch, request: &Request) {
    let placement = request.placement;
    let (hosts, shares): (Vec<&str>, Vec<u32>) = placement.shares().into_iter().unzip();
    // Slurm sorts a node list, and deals uneven shares its own way.
    let is_sorted = hosts.is_sorted_by_key(|host| natural_order(host));
    if hosts.is_empty() {
        launch.add(["--nodes=1"]);
    } else if is_sorted && shares.iter().all_equal() {
        let mut list = compress(hosts.iter().copied());
        if list.len() > LONGEST_LIST {
            launch.write_hosts(request, &hosts);
            list = request.host_file.into();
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
        launch.write_hosts(request, placement.host_of_each_rank());
        launch.set("SLURM_HOSTFILE", request.host_file);
        launch.add(["--distribution=arbitrary"]);
    }
}

/// Slurm compares the numbers in a name by their value: `r2n1` comes before `r10n1`.
fn natural_order(host: &str) -> Vec<(usize, &[u8])> {
    let parts = host
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let digits = |part: &[u8]| part.iter().filter(|byte| byte.is_ascii_digit()).count();
    parts.map(|part| (digits(part), part)).collect()
}

/// Whether `srun` says that this allocation will start no more steps, as at `MaxStepCount`.
pub fn is_allocation_spent(line: &str) -> bool {
    line.starts_with("srun: error:")
        && (line.ends_with("Step limit reached for this job")
            || (line.contains("Slurm job") && line.ends_with("has expired")))
}

fn allocated_nodes() -> Option<Nodes> {
    // Such as `72(x2),36`.
    let cpus = std::env::var("SLURM_JOB_CPUS_PER_NODE").ok()?;
    let cpus = cpus
        .split(',')
        .filter_map(|group| group.split('(').next()?.parse().ok());
    let nodes = format!("--nodes={}", std::env::var("SLURM_JOB_NODELIST").ok()?);
    let ask = |sinfo: std::path::PathBuf| {
        output_of(&sinfo, &["--noheader", "--exact", "--format=%Z", &nodes])
    };
    let threads = programs::find("sinfo").map(ask).unwrap_or_default();
    Some(Nodes {
        cpus: cpus.min()?,
        threads_per_core: threads
            .lines()
            .filter_map(|line| line.trim().parse().ok())
            .max()
            .unwrap_or(1),
    })
}

/// The way of starting MPI that suits the library on the path, where the site has chosen none.
fn plugin(srun: &Path) -> Option<&'static str> {
    let settings = output_of(&programs::find("scontrol")?, &["show", "config"]);
    let default = settings
        .lines()
        .find(|line| line.starts_with("MpiDefault"))?;
    let has_choice = !default.ends_with("none") && !default.ends_with("(null)");
    if has_choice || std::env::var_os("SLURM_MPI_TYPE").is_some() {
        return None;
    }
    let mpirun = programs::find("mpirun")?;
    let open_mpi = openmpi::recognise(&mpirun, &output_of(&mpirun, &["--version"]));
    let wanted = open_mpi.map_or("pmi2", |_| "pmix");
    output_of(srun, &["--mpi=list"])
        .contains(wanted)
        .then_some(wanted)
}

#[cfg(test)]
mod tests {
    use protocol::experiment::Placement;

    use super::super::syntax::launch_of;
    use super::*;
    use protocol::lists::Hosts;

    fn launch(hosts: &str) -> Launch {
        let Hosts(hosts) = hosts.parse().unwrap();
        launch_of(
            &Slurm::default(),
            &Placement::on(hosts, 2),
            Payload::BuiltIn,
        )
    }

    #[test]
    fn a_step_gets_all_the_memory_and_whole_cores_where_its_ranks_fit() {
        let nodes = Some(Nodes {
            cpus: 8,
            threads_per_core: 2,
        });
        let slurm = Slurm {
            plugin: None,
            nodes,
        };
        for (ranks, flags) in [
            (4, "--threads-per-core=1 --nodes"),
            (5, "--nodes"),
            (9, "--overcommit"),
        ] {
            let launch = launch_of(&slurm, &Placement::local(ranks), Payload::Program);
            assert!(
                launch.words.join(" ").contains(&format!("--mem=0 {flags}")),
                "{ranks}"
            );
        }
        let check = launch_of(&slurm, &Placement::local(1), Payload::HostCheck);
        assert!(check.words.contains(&"--gres=none".into()));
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
        let file = launch("node[1-10000]-ib").host_file.unwrap().1;
        assert_eq!(file.lines().count(), 10_000);
    }
}
