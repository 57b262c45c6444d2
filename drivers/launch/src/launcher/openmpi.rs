//! Open MPI's `mpirun`, versions 4 and 5.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use protocol::experiment::{Binding, Mapping};

use super::syntax::{Identity, Launch, MOST_HOSTS_IN_LINE, Payload, Request, Syntax};

/// Other launchers forward the whole environment; this one only `OMPI_*` and what it is told to.
const FORWARDED: [&str; 4] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "PETSC_OPTIONS",
    "OMP_NUM_THREADS",
];

/// How a site or a user chooses a binding for version 5 without a flag.
const BINDING_VARIABLES: [&str; 2] = [
    "PRTE_MCA_hwloc_default_binding_policy",
    "OMPI_MCA_hwloc_base_binding_policy",
];

struct OpenMpi {
    major: u32,
    program: PathBuf,
}

pub fn recognise(program: &Path, version: &str) -> Option<Identity> {
    let is_open_mpi = version.contains("Open MPI") || version.contains("OpenRTE");
    let version = version.lines().next().filter(|_| is_open_mpi)?.trim();
    let major = version
        .rsplit(' ')
        .next()?
        .split('.')
        .next()?
        .parse()
        .unwrap_or(5);
    let syntax = Arc::new(OpenMpi {
        major,
        program: program.into(),
    });
    Some(Identity {
        name: "openmpi",
        version: version.into(),
        syntax,
    })
}

impl Syntax for OpenMpi {
    fn arguments(&self, launch: &mut Launch, request: &Request) {
        let (major, program) = (self.major, &self.program);
        let placement = request.placement;
        launch.add(["-n", &placement.ranks.to_string()]);
        if nix::unistd::geteuid().is_root() {
            launch.add(["--allow-run-as-root"]);
        }
        // Allowed to oversubscribe, a mapping by node would ignore the slots of each host.
        if placement.nodes() == 1 || placement.mapping == Mapping::Block {
            launch.add(["--oversubscribe"]);
        }
        if placement.hosts.is_empty() {
            skip_absent_hardware(launch, request, program);
        } else {
            name_hosts(launch, request, major);
        }
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
        let is_crowded = placement.hosts.is_empty() && placement.ranks > cores;
        let is_chosen = || {
            BINDING_VARIABLES.iter().any(|name| is_set(request, name))
                || request.user_gave(&["--map-by", "-map-by"])
        };
        let target = match placement.binding {
            _ if request.user_gave(&["--bind-to", "-bind-to"]) => None,
            Some(Binding::None) => Some("none"),
            Some(Binding::Core) => Some("core:overload-allowed"),
            Some(Binding::Socket) if major < 5 => Some("socket:overload-allowed"),
            Some(Binding::Socket) => Some("package:overload-allowed"),
            None if is_crowded || request.threads > 1 => Some("none"),
            // In version 5, --oversubscribe alone would unbind every rank.
            None if major >= 5 && !is_chosen() => Some("core:overload-allowed:if-supported"),
            None => None,
        };
        if let Some(target) = target {
            launch.add(["--bind-to", target]);
        }
        if is_crowded {
            // Also where a control group, and not the hardware, limits the cores.
            default(launch, request, "OMPI_MCA_mpi_yield_when_idle", "1");
        }
        if major < 5 && placement.most_per_host() >= 32 {
            // From here on `mpirun` would fork from several threads, and often hang doing so.
            default(launch, request, "OMPI_MCA_odls_base_cutoff", "100000");
        }
    }
}

fn name_hosts(launch: &mut Launch, request: &Request, major: u32) {
    let shares = request.placement.shares();
    if shares.len() <= MOST_HOSTS_IN_LINE {
        launch.add(["--host", &request.slots().join(",")]);
    } else {
        launch.write_hosts(
            request,
            shares.iter().map(|(host, n)| format!("{host} slots={n}")),
        );
        launch.add(["--hostfile", request.host_file]);
    }
    match request.placement.mapping {
        _ if request.user_gave(&["--map-by", "-map-by"]) => {}
        Mapping::Cyclic => launch.add(["--map-by", "node"]),
        // The default of version 5 goes by cores, whatever the slots.
        Mapping::Block if major >= 5 => launch.add(["--map-by", "slot"]),
        Mapping::Block => {}
    }
    let inherited = FORWARDED
        .into_iter()
        .filter(|name| std::env::var_os(name).is_some());
    for name in inherited {
        launch.add(["-x", name]);
    }
}

fn is_set(request: &Request, name: &str) -> bool {
    std::env::var_os(name).is_some() || request.env.contains_key(name)
}

fn default(launch: &mut Launch, request: &Request, name: &str, value: &str) {
    if !is_set(request, name) {
        launch.set(name, value);
    }
}

/// Looking for network cards takes half of a small job's time. On a host that has none, and where
/// nobody has asked for their drivers, not looking leaves the same transports in use.
fn skip_absent_hardware(launch: &mut Launch, request: &Request, program: &Path) {
    let has_cards = ["/sys/class/infiniband", "/sys/class/cxi"]
        .iter()
        .any(|class| {
            Path::new(class)
                .read_dir()
                .is_ok_and(|mut cards| cards.next().is_some())
        });
    if has_cards || chooses_transport(request, program) {
        return;
    }
    launch.set("OMPI_MCA_mtl", "^ofi,psm,psm2");
    if request.payload == Payload::BuiltIn {
        default(
            launch,
            request,
            "HWLOC_COMPONENTS",
            "-opencl,-gl,-pci,-linuxio",
        );
    }
}

fn chooses_transport(request: &Request, program: &Path) -> bool {
    let files = [
        Some("/etc/openmpi/openmpi-mca-params.conf".into()),
        program
            .ancestors()
            .nth(2)
            .map(|prefix| prefix.join("etc/openmpi-mca-params.conf")),
        std::env::home_dir().map(|home| home.join(".openmpi/mca-params.conf")),
    ];
    let texts = files
        .into_iter()
        .flatten()
        .flat_map(std::fs::read_to_string)
        .join("\n");
    let choices = texts
        .lines()
        .filter(|line| !line.starts_with('#') && !line.contains('^'));
    let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut settings = choices
        .map(String::from)
        .chain(inherited.filter(|name| name.starts_with("OMPI_MCA_")))
        .chain(request.env.keys().chain(request.args).cloned());
    settings.any(|setting| setting.contains("mtl") || setting.contains("pml"))
}

#[cfg(test)]
mod tests {
    use protocol::experiment::Placement;

    use super::super::syntax::launch_of;
    use super::*;

    #[test]
    fn version_5_binds_its_ranks_unless_they_are_crowded() {
        let launcher = OpenMpi {
            major: 5,
            program: "mpirun".into(),
        };
        for (ranks, target) in [(1, "core"), (100_000, "none")] {
            let launch = launch_of(&launcher, &Placement::local(ranks), Payload::Program);
            assert!(
                launch
                    .words
                    .join(" ")
                    .contains(&format!("--bind-to {target}"))
            );
        }
    }
}
