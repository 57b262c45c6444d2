//! Open MPI's `mpirun`, versions 4 and 5.

use std::path::Path;

use itertools::Itertools;
use protocol::experiment::{Binding, Mapping};

use super::{Launch, MOST_HOSTS_IN_LINE, Request, lines};

/// Other launchers forward the whole environment; this one only what it is told to.
const FORWARDED: [&str; 4] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "PETSC_OPTIONS",
    "OMP_NUM_THREADS",
];

pub fn arguments(launch: &mut Launch, request: &Request, major: u32, program: &Path) {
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
    let unbound = (is_crowded || request.threads > 1).then_some(Binding::None);
    if let Some(binding) = placement.binding.or(unbound)
        && !request.user_gave(&["--bind-to", "-bind-to"])
    {
        let target = match binding {
            Binding::None => "none",
            Binding::Core => "core:overload-allowed",
            Binding::Socket if major < 5 => "socket:overload-allowed",
            Binding::Socket => "package:overload-allowed",
        };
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

fn name_hosts(launch: &mut Launch, request: &Request, major: u32) {
    let shares = request.placement.shares();
    if shares.len() <= MOST_HOSTS_IN_LINE {
        launch.add(["--host", &request.slots().join(",")]);
    } else {
        launch.host_file = lines(shares.iter().map(|(host, n)| format!("{host} slots={n}")));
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
    for name in inherited.chain(request.forward.iter().copied()) {
        launch.add(["-x", name]);
    }
}

fn default(launch: &mut Launch, request: &Request, name: &str, value: &str) {
    if std::env::var_os(name).is_none() && !request.env.contains_key(name) {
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
    if request.is_ours {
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
