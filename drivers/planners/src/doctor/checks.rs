//! Each check: what was found, and the fix if it is not good.

use itertools::Itertools;
use protocol::experiment::Placement;
use protocol::journal::Site;
use protocol::outcome::{Outcome, Verdict};
use protocol::probe::{Fact, Inventory};

use super::check::Check;

/// A rank needs a socket for each peer on TCP, and a launcher several files for each rank.
const FEWEST_OPEN_FILES: u64 = 1024;

fn fact(inventory: &Inventory, fact: Fact) -> &[String] {
    inventory.facts.get(&fact).map_or(&[], Vec::as_slice)
}

/// The MPI library's own name and version come before its files.
fn mpi_version(inventory: &Inventory) -> &str {
    fact(inventory, Fact::Mpi)
        .first()
        .map_or("", String::as_str)
}

pub fn libraries(here: &Inventory) -> [Check; 2] {
    let found = fact(here, Fact::Mpi).join(", ");
    let mpi = match fact(here, Fact::Mpi).len() {
        ..=2 => Check::good("MPI", found),
        _ => Check::problem(
            "MPI",
            format!("two libraries are loaded at once: {found}"),
            "build Shakedown with the MPI that PETSc and HDF5 were built with, and keep others out of LD_LIBRARY_PATH",
        ),
    };
    let petsc = match fact(here, Fact::Petsc) {
        [] => "linked statically".into(),
        files => files.join(", "),
    };
    [mpi, Check::good("PETSc", petsc)]
}

/// Another library's launcher may start its ranks as so many jobs of one rank, and say nothing.
pub fn launcher(site: &Site, here: &Inventory) -> Check {
    let (library, version) = (mpi_version(here), site.launcher_version.as_str());
    let major = |text: &str| {
        text.split(|c: char| !c.is_ascii_digit())
            .find(|digits| !digits.is_empty())
            .map(String::from)
    };
    let says =
        |text: &str, names: &[&str]| names.iter().any(|name| text.to_lowercase().contains(name));
    let is_open_mpi = says(library, &["open mpi"]);
    let matches = match () {
        () if says(version, &["open mpi", "openrte"]) => {
            is_open_mpi && major(library) == major(version)
        }
        () if says(version, &["hydra", "intel"]) => !is_open_mpi,
        () => true,
    };
    let found = [site.launcher.as_str(), version]
        .into_iter()
        .filter(|part| !part.is_empty())
        .join(", ");
    if matches {
        return Check::good("launcher", found);
    }
    Check::problem(
        "launcher",
        format!("{found} does not belong to {library}"),
        format!(
            "put the bin folder of {library} first in PATH, or give the path of its mpirun with --launcher"
        ),
    )
}

pub fn same_libraries(here: &Inventory, ranks: &[Inventory]) -> Check {
    let mut all = ranks.iter().cartesian_product([Fact::Mpi, Fact::Petsc]);
    match all.find(|&(rank, which)| fact(rank, which) != fact(here, which)) {
        None => Check::good("libraries", "the ranks load the same ones as this shell"),
        Some((rank, which)) => Check::problem(
            "libraries",
            format!(
                "a rank loads {}, but this shell {}",
                fact(rank, which).join(", "),
                fact(here, which).join(", ")
            ),
            "install the same versions on every host, and pass the search path on: --env LD_LIBRARY_PATH=\"$LD_LIBRARY_PATH\"",
        ),
    }
}

pub fn binding(ranks: &[Inventory], on_one_host: bool) -> Check {
    let cpus = ranks
        .iter()
        .map(|rank| rank.allowed_cpus.as_str())
        .collect_vec();
    let found = format!("the ranks may run on processors {}", cpus.join(" and "));
    let is_single = |cpus: &str| cpus.parse::<u32>().is_ok();
    match on_one_host && cpus.iter().all_equal() {
        true if is_single(cpus[0]) => Check::warning(
            "binding",
            format!("both ranks are held to processor {}", cpus[0]),
            "ask for more cores, or lift the binding with --bind none",
        ),
        true => Check::warning(
            "binding",
            format!("{found}: they are not bound, so times will vary"),
            "add --bind core",
        ),
        false => Check::good("binding", found),
    }
}

pub fn limits(ranks: &[Inventory]) -> [Check; 2] {
    let locked = |rank| fact(rank, Fact::LockedMemory).concat();
    let has_rdma = |rank| !fact(rank, Fact::Firmware).is_empty();
    let locked = match ranks
        .iter()
        .find(|rank| has_rdma(rank) && locked(rank) != "unlimited")
    {
        Some(rank) => Check::problem(
            "locked memory",
            format!("{}, on a host with an RDMA adapter", locked(rank)),
            "set memlock to unlimited in /etc/security/limits.conf, and LimitMEMLOCK=infinity in slurmd's unit",
        ),
        None if ranks.iter().any(has_rdma) => Check::good("locked memory", "unlimited"),
        None => Check::good(
            "locked memory",
            format!(
                "{}; no RDMA adapter needs more",
                ranks.iter().map(locked).dedup().join(" and ")
            ),
        ),
    };
    let files = match ranks.iter().map(|rank| rank.open_files).min().unwrap_or(0) {
        files @ ..FEWEST_OPEN_FILES => Check::warning(
            "open files",
            format!("{files}, too few for a large job"),
            "raise it with ulimit -n, or nofile in /etc/security/limits.conf",
        ),
        files => Check::good("open files", files.to_string()),
    };
    [locked, files]
}

pub fn tracing(outcome: &Outcome) -> Check {
    match outcome.evidence.note(protocol::cause::Caveat::Untraced) {
        Some(note) => Check::warning(
            "tracing",
            note,
            "allow ptrace: kernel.yama.ptrace_scope at most 1, and SYS_PTRACE in a container",
        ),
        None => Check::good(
            "tracing",
            "allowed, so a crash will name its rank and signal",
        ),
    }
}

pub fn solve(outcome: &Outcome, placement: &Placement) -> Check {
    let place = if placement.hosts.is_empty() {
        "this machine".into()
    } else {
        placement.hosts.join(" and ")
    };
    let fix = match outcome.verdict {
        Verdict::Pass => {
            let fingerprint = outcome.fingerprint().unwrap_or("none");
            return Check::good(
                "solve",
                format!("2 ranks on {place} gave the known fingerprint, {fingerprint}"),
            );
        }
        Verdict::LaunchFailed => {
            "use the launcher of the MPI library above; srun needs --launcher-args=--mpi=pmix for Open MPI and --mpi=pmi2 for MPICH"
        }
        Verdict::Hang | Verdict::Stall | Verdict::NodeLost => {
            "check the firewall between the hosts, and that MPI picks the right interface (--env OMPI_MCA_btl_tcp_if_include=NAME, or UCX_NET_DEVICES)"
        }
        _ => "run `shakedown sweep --ranks 1..2 --out run`, then `shakedown isolate run`",
    };
    failed("solve", outcome, fix)
}

pub fn failed(subject: &'static str, outcome: &Outcome, fix: &str) -> Check {
    Check::problem(
        subject,
        format!("{}. {}", outcome.verdict, outcome.explanation),
        fix,
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::check::Health;

    fn having(fact: Fact, values: &[&str]) -> Inventory {
        Inventory {
            facts: [(fact, values.iter().map(|&value| value.into()).collect())].into(),
            ..Inventory::default()
        }
    }

    #[test]
    fn a_launcher_must_belong_to_the_library() {
        for (version, library, health) in [
            ("mpirun (Open MPI) 4.1.4", "Open MPI v4.1.4", Health::Good),
            (
                "mpirun (Open MPI) 5.0.8",
                "Open MPI v4.1.4",
                Health::Problem,
            ),
            (
                "mpiexec (OpenRTE) 4.1.4",
                "MPICH Version: 4.3.0",
                Health::Problem,
            ),
            ("HYDRA build details:", "Open MPI v4.1.4", Health::Problem),
            (
                "HYDRA build details:",
                "MVAPICH2 Version : 2.3.7",
                Health::Good,
            ),
            ("slurm 22.05.8", "Open MPI v4.1.4", Health::Good),
        ] {
            let site = Site {
                launcher_version: version.into(),
                ..Site::default()
            };
            assert_eq!(
                launcher(&site, &having(Fact::Mpi, &[library])).health,
                health,
                "{version}, {library}"
            );
        }
    }

    #[test]
    fn a_locked_memory_limit_matters_only_with_rdma() {
        let mut rank = having(Fact::LockedMemory, &["64 KiB"]);
        assert_eq!(limits(std::slice::from_ref(&rank))[0].health, Health::Good);
        rank.facts.insert(Fact::Firmware, vec!["20.39".into()]);
        assert_eq!(limits(&[rank])[0].health, Health::Problem);
    }

    #[test]
    fn a_second_or_a_different_library_is_a_problem() {
        let [one, two] =
            [&["v4", "/a"][..], &["v4", "/a", "/b"]].map(|files| having(Fact::Mpi, files));
        assert_eq!(
            [&one, &two].map(|each| libraries(each)[0].health),
            [Health::Good, Health::Problem]
        );
        assert_eq!(
            same_libraries(&one, &[one.clone(), two]).health,
            Health::Problem
        );
    }
}
