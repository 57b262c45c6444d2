//! `shakedown host-check`: how the driver reaches a run's guards on a host, past a job that is stuck.

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use procfs::process::Process;

use crate::process;

/// Makes a guard report where its rank is. Nothing else sends it, and by default it is ignored.
pub(crate) const SNAPSHOT_SIGNAL: Signal = Signal::SIGURG;

/// What a host check prints, to show that the host runs programs.
pub const ANSWER: &str = "shakedown: this host answers";
/// What it adds if the run's guards are all stopped.
pub const SUSPENDED: &str = "and the job is suspended here";

/// Daemons that serve one job only, as `/proc` shortens their names.
const JOB_DAEMONS: [&str; 4] = ["orted", "prted", "hydra_pmi_proxy", "pmi_proxy"];

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Answer,
    /// Have each guard report where its rank is.
    Snapshot,
    /// Kill the guards, whose ranks die with them, and their daemon.
    Kill,
}

impl Action {
    fn word(self) -> &'static str {
        match self {
            Self::Answer => "answer",
            Self::Snapshot => "snapshot",
            Self::Kill => "kill",
        }
    }

    /// The arguments after `shakedown host-check`.
    pub fn to_words(self, token: u64) -> Vec<String> {
        vec![self.word().into(), token.to_string()]
    }

    /// Acts on this host's guards of the run that `token` names. True if they are all stopped.
    pub fn apply(self, token: u64) -> bool {
        let flag = format!("--token={token}");
        let is_guard = |process: &Process| {
            let words = process.cmdline().unwrap_or_default();
            words.get(1).is_some_and(|word| word == "guard") && words.contains(&flag)
        };
        let all = procfs::process::all_processes().into_iter().flatten();
        let guards: Vec<_> = all
            .flatten()
            .filter(is_guard)
            .map(|guard| guard.pid)
            .collect();
        let send = |process, signal| kill(Pid::from_raw(process), signal).unwrap_or_default();
        for &guard in &guards {
            match self {
                Self::Answer => {}
                Self::Snapshot => send(guard, SNAPSHOT_SIGNAL),
                Self::Kill => {
                    let parent = process::status(guard).and_then(|own| process::status(own.ppid));
                    let daemon = parent.filter(|parent| JOB_DAEMONS.contains(&&*parent.name));
                    daemon.inspect(|daemon| send(daemon.pid, Signal::SIGKILL));
                    send(guard, Signal::SIGKILL);
                }
            }
        }
        !guards.is_empty() && guards.into_iter().all(process::is_stopped)
    }
}

pub(crate) fn run(words: &[String]) -> Result<()> {
    let actions = [Action::Answer, Action::Snapshot, Action::Kill];
    let request = words.get(1).and_then(|token| {
        let action = actions.into_iter().find(|action| action.word() == words[0]);
        action.zip(token.parse().ok())
    });
    let (action, token) = request.context("a host check takes an action and a run's token")?;
    let is_suspended = action.apply(token);
    println!("{ANSWER} {}", if is_suspended { SUSPENDED } else { "" });
    Ok(())
}
