//! `shakedown comm`: which traffic to send, and what came of it.

mod measured;
mod names;
mod sizes;

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::case::Case;
use crate::choice::Choice;
pub use measured::{Curve, Finding, FindingKind, Measured, Point, Skipped};
pub use names::{Form, Pattern};
pub use sizes::Sizes;

/// The flags of `comm` that say what to send, as the journal holds them. The methods give the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Traffic {
    pub patterns: Vec<Pattern>,
    pub bytes: Option<Sizes>,
    pub forms: Vec<Form>,
    pub rounds: Option<u32>,
    pub duration: Option<Duration>,
    pub stall_after: Option<Duration>,
    pub hang_after: Option<Duration>,
    pub memory: Option<f64>,
    pub scratch: Option<PathBuf>,
    pub strict: bool,
    pub no_cliffs: bool,
    /// The solve whose neighbours the halo pattern takes.
    pub case: Case,
}

impl Traffic {
    /// These patterns, with default settings.
    pub fn of(patterns: &[Pattern]) -> Self {
        Self {
            patterns: patterns.to_vec(),
            ..Self::default()
        }
    }

    /// The patterns to run, each once, with `all` spelt out.
    pub fn patterns(&self) -> Vec<Pattern> {
        let asked = match self.patterns.as_slice() {
            [] => &[Pattern::All],
            named => named,
        };
        let mut patterns = Vec::new();
        for pattern in asked.iter().flat_map(|pattern| pattern.members()) {
            if !patterns.contains(&pattern) {
                patterns.push(pattern);
            }
        }
        patterns
    }

    /// The forms to run. `huge` sets its own size, so `--bytes` leaves it out unless it is named.
    pub fn forms(&self) -> Vec<Form> {
        let wanted = |form: &Form| match self.forms.as_slice() {
            [] => *form != Form::Huge || self.bytes.is_none(),
            named => named.contains(form),
        };
        let all = Form::ALL.iter().copied();
        all.filter(wanted).collect()
    }

    pub fn sizes(&self) -> Sizes {
        self.bytes.unwrap_or(Sizes {
            min: 0,
            max: 4 << 20,
        })
    }

    pub fn stall_after(&self) -> Duration {
        self.stall_after.unwrap_or(Duration::from_secs(2))
    }

    pub fn hang_after(&self) -> Duration {
        self.hang_after.unwrap_or(Duration::from_secs(600))
    }

    pub fn memory(&self) -> f64 {
        self.memory.unwrap_or(0.25)
    }

    /// The arguments that give this traffic to `shakedown comm`.
    pub fn to_args(&self) -> Vec<String> {
        fn flag(name: &str, value: Option<impl ToString>) -> Option<String> {
            value.map(|value| format!("--{name}={}", value.to_string().replace(' ', "")))
        }
        let time = |name, time: Option<Duration>| flag(name, time.map(humantime::format_duration));
        let flags = [
            flag("bytes", self.bytes),
            flag("rounds", self.rounds),
            time("duration", self.duration),
            time("stall-after", self.stall_after),
            time("hang-after", self.hang_after),
            flag("memory", self.memory),
            (self.scratch.as_ref()).map(|folder| format!("--scratch={}", folder.display())),
            self.strict.then(|| "--strict".into()),
            self.no_cliffs.then(|| "--no-cliffs".into()),
        ];
        (self.patterns.iter().map(Pattern::to_string))
            .chain(self.forms.iter().map(|form| format!("--forms={form}")))
            .chain(flags.into_iter().flatten())
            .chain(self.case.to_args())
            .collect()
    }
}

/// What follows `comm:` in a workload: `gather`, `gather,bcast` or `all`.
impl FromStr for Traffic {
    type Err = String;

    fn from_str(names: &str) -> Result<Self, String> {
        let patterns: Result<Vec<_>, _> = names.split(',').map(str::parse).collect();
        Ok(Self::of(&patterns?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_names_every_pattern_once() {
        let patterns = "gather, all".parse::<Traffic>().unwrap().patterns();
        assert_eq!(patterns[..2], [Pattern::Gather, Pattern::Pingpong]);
        assert_eq!(patterns.len(), Pattern::ALL.len() - 1);
        assert!("gater".parse::<Traffic>().unwrap_err().contains("gatherv"));
    }
}
