//! A line for each run, and the time left.

use protocol::experiment::Experiment;
use protocol::outcome::Outcome;

use launch::console;

pub struct Progress {
    done: usize,
    total: usize,
    /// Of recent launches that ended by themselves, since neighbouring counts take alike.
    typical_seconds: Option<f64>,
}

impl Progress {
    pub fn new(done: usize, total: usize) -> Self {
        Self {
            done,
            total,
            typical_seconds: None,
        }
    }

    fn time_left(&self) -> Option<String> {
        let seconds = self.typical_seconds? * self.total.saturating_sub(self.done) as f64;
        (seconds >= 1.0).then(|| format!("about {} left", protocol::text::duration(seconds)))
    }

    pub fn start(&self, experiment: &Experiment) {
        let left = self
            .time_left()
            .map(|left| format!(", {left}"))
            .unwrap_or_default();
        console::show(&format!("running {}{left}", title(experiment)));
    }

    pub fn finish(&mut self, experiment: &Experiment, outcome: &Outcome) {
        self.done += 1;
        if outcome.evidence.exit_status.is_some() {
            let typical = self.typical_seconds.unwrap_or(outcome.seconds);
            self.typical_seconds = Some(0.7 * typical + 0.3 * outcome.seconds);
        }
        let (total, width) = (self.total, self.total.to_string().len());
        let detail = match outcome.passed() {
            true => {
                let time = Some(protocol::text::duration(outcome.seconds));
                let parts = [
                    time,
                    outcome.fingerprint().map(String::from),
                    self.time_left(),
                ];
                format!("  {}", itertools::join(parts.into_iter().flatten(), "  "))
            }
            false => format!(". {}", outcome.explanation),
        };
        let (done, title) = (self.done, title(experiment));
        console::say(&format!(
            "[{done:width$}/{total}] {title}: {}{detail}",
            outcome.verdict
        ));
    }
}

/// "tcp, 16 ranks on 4 nodes".
pub fn title(experiment: &Experiment) -> String {
    let placement = &experiment.placement;
    let variant = experiment.variant.as_ref().map(|name| format!("{name}, "));
    let nodes = (placement.nodes() > 1).then(|| format!(" on {} nodes", placement.nodes()));
    let ranks = protocol::text::plural(placement.ranks as usize, "rank");
    format!(
        "{}{ranks}{}",
        variant.unwrap_or_default(),
        nodes.unwrap_or_default()
    )
}
