//! The virtual cluster of `tests/cluster`: hosts `n1`, `n2`, ... in namespaces, and `head` to launch from.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::{Ran, Scratch, binary, repository, run};

/// A running cluster, taken down with this value.
pub struct Cluster {
    /// The working folder of every command.
    pub scratch: Scratch,
    name: String,
    hosts: u32,
}

impl Cluster {
    /// `None`, after saying so, where namespaces cannot be made. CI must not skip.
    pub fn up(hosts: u32) -> Option<Self> {
        Self::with_mtu(hosts, 1500)
    }

    pub fn with_mtu(hosts: u32, mtu: u32) -> Option<Self> {
        Self::with(hosts, "VC_MTU", mtu)
    }

    /// With one of the settings of `vcluster.sh`, such as `VC_SWITCHES`.
    pub fn with(hosts: u32, setting: &str, value: u32) -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let allowed = Command::new("unshare").args(["--net", "true"]).output();
        if !allowed.is_ok_and(|output| output.status.success()) {
            crate::scratch::skip("the virtual cluster needs root");
            return None;
        }
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let cluster = Self {
            scratch: Scratch::default(),
            name: format!("sd{}x{number}", std::process::id()),
            hosts,
        };
        let mut up = cluster.script("vcluster.sh");
        up.env(setting, value.to_string());
        run(up.args(["up", &hosts.to_string()])).exits(0);
        Some(cluster)
    }

    /// Starts Slurm on the hosts.
    pub fn with_slurm(self) -> Self {
        run(&mut self.script("slurm-up.sh")).exits(0);
        self
    }

    fn script(&self, name: &str) -> Command {
        let state = self.scratch.path("cluster");
        let mut command = Command::new(repository("tests/cluster").join(name));
        command.current_dir(self.scratch.path(""));
        command.env("VC_NAME", &self.name).env("VC_DIR", &state);
        command.env("SLURM_CONF", state.join("slurm/slurm.conf"));
        // Each host believes that it has all of this machine's cores.
        command.env("OMPI_MCA_mpi_yield_when_idle", "1");
        command.env("OMPI_MCA_hwloc_base_binding_policy", "none");
        command.env("HYDRA_LAUNCHER", "ssh");
        for agent in [
            "OMPI_MCA_plm_rsh_agent",
            "PRTE_MCA_plm_ssh_agent",
            "HYDRA_LAUNCHER_EXEC",
        ] {
            command.env(agent, state.join("rsh"));
        }
        command
    }

    /// Runs `vcluster.sh` with, say, "cut n1 n2", "panic n3", "heal" or "ps".
    pub fn control(&self, line: &str) -> Ran {
        run(self.script("vcluster.sh").args(line.split(' '))).exits(0)
    }

    /// `control` as a shell command that a rank can run: see the shim's `run` fault.
    /// It leaves the rank's host first, so that it outlives a panic there.
    pub fn control_from_inside(&self, line: &str) -> String {
        format!(
            "env -u LD_PRELOAD VC_NAME={} VC_DIR={} nsenter -t {} -n -m {} {line}",
            self.name,
            self.scratch.path("cluster").display(),
            std::process::id(),
            repository("tests/cluster/vcluster.sh").display(),
        )
    }

    /// A command on `head`. Add the program.
    pub fn on_head(&self) -> Command {
        let mut command = self.script("vcluster.sh");
        command.args(["run", "head"]);
        command
    }

    /// `shakedown LINE` on `head`. Give it `--hosts`.
    pub fn shakedown(&self, line: &str) -> Ran {
        let mut command = self.on_head();
        command.arg(binary("shakedown"));
        run(command.args(shlex::split(line).unwrap()))
    }

    /// `shakedown LINE` inside a Slurm allocation of every host.
    pub fn shakedown_in_allocation(&self, line: &str) -> Ran {
        let mut command = self.on_head();
        command.args(["salloc", "--no-kill", "--exclusive", "-N"]);
        command.arg(self.hosts.to_string()).arg(binary("shakedown"));
        run(command.args(shlex::split(line).unwrap()))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        run(self.script("vcluster.sh").arg("down"));
    }
}
