//! How long the driver waits for what. Every time is in seconds.

use protocol::experiment::{Experiment, Workload};

pub struct Patience {
    /// A standstill this long is a stall.
    pub stall: Option<f64>,
    /// A standstill this long ends the run.
    pub hang: Option<f64>,
    /// The same while some rank is computing outside MPI.
    pub hang_while_computing: Option<f64>,
    /// The hang limit is a guess, so it holds only while some rank waits in MPI.
    pub hang_is_guessed: bool,
    pub timeout: Option<f64>,
    /// For the launcher to start one more rank.
    pub launch: f64,
    /// A host that is silent this long is probed.
    pub silence: f64,
    /// For a probed host to answer.
    pub probe: f64,
    /// A guard reports a rank that has not moved for this long.
    pub quiet: f64,
}

impl Patience {
    pub fn of(experiment: &Experiment) -> Self {
        let limits = experiment.limits;
        let [stall, hang, timeout, longest_pass] = [
            limits.stall_after,
            limits.hang_after,
            limits.timeout,
            limits.longest_pass,
        ]
        .map(|limit| limit.map(|time| time.as_secs_f64()));
        let is_ours = !matches!(experiment.workload, Workload::Program(_));
        let stall = stall.or(is_ours.then_some(30.0));
        let stated_hang = hang.or(is_ours.then_some(600.0));
        let guessed_hang = longest_pass.map(|pass| (20.0 * pass).max(60.0));
        // Silence and probe together name a lost host within the hang limit plus 4 s,
        // which leaves time to end the job.
        let lost_after = stated_hang.unwrap_or(600.0);
        let silence = (lost_after / 2.0).clamp(2.0, 30.0);
        let startup = 120.0 + 0.01 * f64::from(experiment.placement.ranks);
        Self {
            stall,
            hang: stated_hang.or(guessed_hang),
            hang_while_computing: stated_hang.map(|hang| 4.0 * hang),
            hang_is_guessed: stated_hang.is_none(),
            timeout,
            launch: hang.map_or(startup, |hang| hang.max(10.0)),
            silence,
            probe: (lost_after + 4.0 - silence).clamp(4.0, 60.0),
            // Early enough that the survivors have said where they stand when a host is given up.
            quiet: stall
                .unwrap_or(30.0)
                .min(lost_after / 2.0)
                .min(silence / 2.0),
        }
    }
}
