//! What came of an experiment.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cause::{Cause, Caveat};
use crate::diagnosis::{Defect, Profile, WaitGraph};
use crate::event::Event;
use crate::experiment::RunId;
use crate::position::Position;
use crate::solved::Solved;
use crate::traffic::Measured;
pub use crate::verdict::Verdict;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// The run in the journal.
    pub run: RunId,
    pub verdict: Verdict,
    /// `None` for a pass, and in journals of version 0.1.
    pub cause: Option<Cause>,
    pub culprit: Option<Culprit>,
    /// One sentence: "Rank 7 on n4, SIGSEGV in MPI_Waitall, solve, iteration 41; 9 ranks were
    /// waiting". Empty for a pass.
    pub explanation: String,
    /// What to do next, where the kind of failure suggests something.
    pub advice: Option<String>,
    /// Wall time from launch to end.
    pub seconds: f64,
    /// Some host had more ranks than cores, so no time here says anything about scaling.
    pub oversubscribed: bool,
    pub solved: Option<Solved>,
    /// The finite numbers that `--value` found.
    pub values: BTreeMap<String, f64>,
    /// What `--time` found.
    pub program_seconds: Option<f64>,
    /// The first line of a program's output that holds NaN or an infinity.
    pub not_finite: Option<String>,
    /// The ranks' other events, with the rank of each: traffic, probes, failed checks.
    pub events: Vec<(u32, Event)>,
    /// The workload refused its input, with this message. The verdict is then `launch-failed`.
    pub refused: Option<String>,
    /// A user's program's misuse of MPI, also in a run that passed.
    pub defects: Vec<Defect>,
    /// Where the time went, if a user's program was recorded to its end.
    pub profile: Option<Profile>,
    /// Hosts that did not answer a launch of their own afterwards.
    pub lost_hosts: Vec<String>,
    /// Too few hosts were left to launch it, so `--resume` tries again.
    pub skipped: bool,
    pub evidence: Evidence,
    /// Never stored: the sweep's judge works it out from all the runs.
    #[serde(skip)]
    pub compared: Option<Compared>,
    /// Likewise: the reference of each value that was compared with another run's.
    #[serde(skip)]
    pub references: BTreeMap<String, f64>,
}

/// The other runs of the same case that a run's fingerprint was compared with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Compared {
    pub agreeing: u32,
    pub differing: u32,
}

/// What two runs that fail in the same way have in common. The rank and the call may differ.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub verdict: Verdict,
    pub signal: Option<String>,
    pub exit_status: Option<i32>,
    pub in_mpi_init: bool,
}

/// Whom the failure points to. Each part is given only where it is known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Culprit {
    pub rank: Option<u32>,
    pub host: Option<String>,
    /// Such as "SIGSEGV".
    pub signal: Option<String>,
    /// Of a rank that ended with an error and no signal.
    pub exit_status: Option<i32>,
    pub call: Option<String>,
    /// The rank at the other end, and its host.
    pub peer: Option<u32>,
    pub peer_host: Option<String>,
    /// The innermost line of the user's own code, as `file:line`.
    pub source: Option<String>,
    /// What the program, its runtime or a library said about the failure.
    pub message: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The launch, word by word.
    pub command: Vec<String>,
    /// Within the run folder; holds `stdout.txt`, `stderr.txt` and, after a failure, `stacks.txt`.
    pub folder: Option<String>,
    /// The launcher's exit status, where it ended by itself.
    pub exit_status: Option<i32>,
    /// Ranks by where they were, the culprit's group first.
    pub groups: Vec<Group>,
    /// The recorded calls of a user's program that failed.
    pub wait_graph: Option<WaitGraph>,
    /// The last lines that a failed run printed.
    pub output_tail: String,
    /// How long the longest stall lasted.
    pub stall_seconds: Option<f64>,
    /// The longest that any rank waited for a core that other processes held.
    pub starved_seconds: f64,
    /// What limits this evidence, such as that tracing was forbidden.
    pub notes: Vec<String>,
    /// The kind of each note.
    pub caveats: Vec<Caveat>,
}

impl Evidence {
    pub fn add_note(&mut self, caveat: Caveat, text: impl Into<String>) {
        self.caveats.push(caveat);
        self.notes.push(text.into());
    }

    /// The note of this kind, if there is one.
    pub fn note(&self, caveat: Caveat) -> Option<&String> {
        let index = self.caveats.iter().position(|&kind| kind == caveat)?;
        self.notes.get(index)
    }
}

/// Ranks that were in one place.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub ranks: Vec<u32>,
    pub position: Position,
    /// The first rank's stack, innermost frame first.
    pub stack: Vec<String>,
}

impl Outcome {
    pub fn new(verdict: Verdict, explanation: impl Into<String>) -> Self {
        Self {
            verdict,
            explanation: explanation.into(),
            ..Self::default()
        }
    }

    pub fn failure(verdict: Verdict, cause: Cause, explanation: impl Into<String>) -> Self {
        Self {
            cause: Some(cause),
            ..Self::new(verdict, explanation)
        }
    }

    /// Gives the run another verdict, and keeps its evidence.
    pub fn revise(&mut self, verdict: Verdict, cause: Cause, explanation: String) {
        (self.verdict, self.cause, self.explanation) = (verdict, Some(cause), explanation);
        self.advice = None;
    }

    pub fn passed(&self) -> bool {
        self.verdict == Verdict::Pass
    }

    /// Its answer is there to be compared, however long it took.
    pub fn ended_well(&self) -> bool {
        matches!(self.verdict, Verdict::Pass | Verdict::Slow | Verdict::Stall)
    }

    /// A refused run has neither passed nor failed.
    pub fn failed(&self) -> bool {
        !matches!(self.verdict, Verdict::Pass | Verdict::Refused)
    }

    pub fn signature(&self) -> Signature {
        let culprit = self.culprit.clone().unwrap_or_default();
        Signature {
            verdict: self.verdict,
            signal: culprit.signal,
            exit_status: culprit.exit_status,
            in_mpi_init: culprit
                .call
                .is_some_and(|call| call.starts_with("MPI_Init")),
        }
    }

    pub fn fingerprint(&self) -> Option<&str> {
        self.solved.as_ref()?.fingerprint.as_deref()
    }

    /// What a run of traffic measured, with its parts joined.
    pub fn measured(&self) -> Option<Measured> {
        let parts = self.events.iter().filter_map(|(_, event)| match event {
            Event::Measured(part) => Some(Measured::clone(part)),
            _ => None,
        });
        parts.reduce(|mut whole, part| {
            whole.extend(part);
            whole
        })
    }

    /// The time of set-up and solve, or that of the program's own timer, or from `MPI_Init` to
    /// `MPI_Finalize`, or else of the whole run.
    pub fn work_seconds(&self) -> f64 {
        let solve = |solved: &Solved| solved.seconds.setup + solved.seconds.solve;
        self.solved
            .as_ref()
            .map(solve)
            .or(self.program_seconds)
            .or(self.profile.as_ref().map(|profile| profile.seconds))
            .unwrap_or(self.seconds)
    }

    /// Whether other processes held the cores for over a quarter of the time.
    pub fn was_disturbed(&self) -> bool {
        self.evidence.starved_seconds > self.work_seconds() / 4.0
    }

    /// The time to compare between counts; `None` where the run was oversubscribed or
    /// suspended, or did not end well.
    pub fn scaling_seconds(&self) -> Option<f64> {
        let is_fair = !self.oversubscribed && self.evidence.note(Caveat::Suspended).is_none();
        (self.verdict <= Verdict::Slow && is_fair).then(|| self.work_seconds())
    }
}
