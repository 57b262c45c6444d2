//! How long the driver waits for what. This alone decides whether a lack of progress is a stall or
//! a hang. Every time is in seconds.

use protocol::experiment::{Experiment, Workload};

use super::deadlock::{current_records, is_in_library};
use super::rank::Rank;
use super::run_state::{RunState, Standstill};

const DEFAULT_STALL: f64 = 30.0;
const DEFAULT_HANG: f64 = 600.0;
/// For a launcher to end the job by itself once a rank has failed.
const AFTER_FAILURE: f64 = 5.0;
/// For a launcher to exit once every rank has ended well.
const AFTER_SUCCESS: f64 = 20.0;
/// The least for MPI to start, during which the work is the launcher's and unseen.
const MPI_START: f64 = 40.0;
/// How many times the hang limit a rank gets that may be working outside MPI.
const OUTSIDE_MPI: f64 = 4.0;

/// Why a job stopped.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    /// The launcher ended by itself, with this status.
    Exited(i32),
    /// The launcher lingered when all was decided.
    Abandoned,
    NotLaunched,
    /// After this long without progress.
    Hang(f64),
    /// The records prove one.
    Deadlock,
    /// At this limit.
    Timeout(f64),
    HostLost,
    Interrupted,
}

/// A standstill that ended, but lasted long enough to count.
pub struct Stall<'a> {
    pub seconds: f64,
    /// As they were in it.
    pub ranks: &'a [Rank],
}

#[derive(Clone)]
pub struct Timeouts {
    /// A standstill this long is a stall. A user's program has no such limit by default: it stalls
    /// only where its records show legal calls, after `DEFAULT_STALL`.
    stall: Option<f64>,
    /// A standstill this long ends the run.
    hang: f64,
    /// The same while some rank is computing. A user's program is cut short only if the user says so.
    hang_while_computing: Option<f64>,
    /// The same where the records show legal calls, which may well end by themselves.
    hang_in_library: f64,
    /// The same while no rank is computing or in MPI.
    hang_while_idle: f64,
    /// For the launcher to start one more rank.
    launch: f64,
    pub timeout: Option<f64>,
    /// For a shell command of the user's, such as `--check`.
    pub command: f64,
    /// A host that is silent this long is checked.
    pub silence: f64,
    /// For a checked host to answer.
    pub host_check: f64,
    /// A guard reports a rank that has made no progress for this long.
    pub report_after: f64,
}

impl Timeouts {
    pub fn of(experiment: &Experiment) -> Self {
        let limits = experiment.limits;
        let [stall, hang, timeout, longest_pass] = [
            limits.stall_after,
            limits.hang_after,
            limits.timeout,
            limits.longest_pass,
        ]
        .map(|limit| limit.map(|time| time.as_secs_f64()));
        let is_built_in = !matches!(experiment.workload, Workload::Program(_));
        let stall = stall.or(is_built_in.then_some(DEFAULT_STALL));
        let stated_hang = hang.or(is_built_in.then_some(DEFAULT_HANG));
        let guessed_hang = longest_pass.map_or(DEFAULT_HANG, |pass| (20.0 * pass).max(60.0));
        // Silence and probe together name a lost host within the hang limit plus 4 s,
        // which leaves time to end the job.
        let lost_after = stated_hang.unwrap_or(DEFAULT_HANG);
        let silence = (lost_after / 2.0).clamp(2.0, 30.0);
        let startup = 120.0 + 0.01 * f64::from(experiment.placement.ranks);
        Self {
            stall,
            hang: stated_hang.unwrap_or(guessed_hang),
            hang_while_computing: stated_hang.map(|hang| OUTSIDE_MPI * hang),
            hang_in_library: stated_hang.unwrap_or(guessed_hang.max(DEFAULT_HANG)),
            hang_while_idle: stated_hang.unwrap_or(OUTSIDE_MPI * guessed_hang.max(DEFAULT_HANG)),
            launch: hang.map_or(startup, |hang| hang.max(10.0)),
            timeout,
            command: timeout.unwrap_or(DEFAULT_HANG),
            silence,
            host_check: (lost_after + 4.0 - silence).clamp(4.0, 60.0),
            // Early enough that the survivors have said where they are when a host is given up.
            report_after: stall
                .unwrap_or(DEFAULT_STALL)
                .min(lost_after / 2.0)
                .min(silence / 2.0),
        }
    }

    /// When guards take a snapshot, in time for the end at `timeout`.
    pub fn last_snapshot(&self) -> Option<f64> {
        self.timeout.map(|limit| (0.9 * limit).max(limit - 5.0))
    }

    /// Why waiting longer is pointless, if it is, apart from `timeout`.
    pub fn reason_to_stop(&self, state: &RunState, now: f64) -> Option<Stop> {
        let waited = |since: Option<f64>, limit| since.is_some_and(|since| now - since >= limit);
        let unrelayed = state.heartbeats.longest_unrelayed();
        if state.launch_error.is_some()
            || waited(state.failed_at, AFTER_FAILURE)
            || waited(state.all_ended_at(), AFTER_SUCCESS)
        {
            Some(Stop::Abandoned)
        } else if state.failed_at.is_none() && state.deadlock.is_confirmed(now) {
            Some(Stop::Deadlock)
        } else if unrelayed >= self.hang {
            Some(Stop::Hang(unrelayed))
        } else if !state.has_launched_all() {
            waited(Some(state.last_launch), self.launch).then_some(Stop::NotLaunched)
        } else {
            let still = state.standstill()?;
            let seconds = now - still.since;
            (seconds >= self.hang_limit(state, &still)?).then_some(Stop::Hang(seconds))
        }
    }

    /// How long `still` may last before it is a hang.
    pub fn hang_limit(&self, state: &RunState, still: &Standstill) -> Option<f64> {
        if still.is_computing {
            self.hang_while_computing
        } else if state.ranks.iter().any(|rank| rank.signal.is_some()) {
            Some(AFTER_FAILURE)
        } else if state.is_starting_mpi() {
            let mut snapshots = state.ranks.iter().filter_map(|rank| rank.snapshot.as_ref());
            let is_cut_off = snapshots.any(|seen| !seen.unanswered.is_empty());
            Some(self.launch.max(if is_cut_off { 0.0 } else { MPI_START }))
        } else if state.deadlock.is_in_library {
            Some(self.hang_in_library)
        } else if still.is_in_mpi {
            Some(self.hang)
        } else {
            Some(self.hang_while_idle)
        }
    }

    pub fn stall<'a>(&self, state: &'a RunState) -> Option<Stall<'a>> {
        let (seconds, ranks) = state.longest_standstill.as_ref()?;
        let in_library = || is_in_library(&current_records(ranks)).then_some(DEFAULT_STALL);
        (*seconds >= self.stall.or_else(in_library)?).then_some(Stall {
            seconds: *seconds,
            ranks,
        })
    }
}
