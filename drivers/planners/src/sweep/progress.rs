//! A line for each run, and the time left.

use protocol::experiment::Experiment;
use protocol::outcome::Outcome;
use protocol::text::duration;

pub struct Progress {
    done: usize,
    total: usize,
    /// Of recent launches that ended by themselves, since neighbouring counts take alike.
    typical_seconds: Option<f64>,
}

impl Progress {
    pub fn new(total: usize) -> Self {
        Self {
            done: 0,
            total,
            typical_seconds: None,
        }
    }

    /// Counts a run that an earlier call has made.
    pub fn skip(&mut self) {
        self.done += 1;
    }

    fn time_left(&self) -> Option<String> {
        let seconds = self.typical_seconds? * self.total.saturating_sub(self.done) as f64;
        (seconds >= 1.0).then(|| format!("about {} left", duration(seconds)))
    }

    pub fn starting(&self, experiment: &Experiment) -> String {
        let left = self.time_left().map(|left| format!(", {left}"));
        format!("running {}{}", experiment.title(), left.unwrap_or_default())
    }

    pub fn finished(&mut self, experiment: &Experiment, outcome: &Outcome) -> String {
        self.done += 1;
        if outcome.evidence.exit_status.is_some() {
            let typical = self.typical_seconds.unwrap_or(outcome.seconds);
            self.typical_seconds = Some(0.7 * typical + 0.3 * outcome.seconds);
        }
        let detail = if outcome.passed() {
            let fingerprint = outcome.fingerprint().map(String::from);
            let parts = [
                Some(duration(outcome.seconds)),
                fingerprint,
                self.time_left(),
            ];
            format!("  {}", itertools::join(parts.into_iter().flatten(), "  "))
        } else {
            format!(". {}", outcome.explanation)
        };
        let (done, total, width) = (self.done, self.total, self.total.to_string().len());
        format!(
            "[{done:width$}/{total}] {}: {}{detail}",
            experiment.title(),
            outcome.verdict
        )
    }
}
