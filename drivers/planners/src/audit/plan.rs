//! What an audit is given.

use std::time::Duration;

use protocol::experiment::{Experiment, Placement};

use crate::engine::replay::{Files, Replays};
use crate::isolate::switches::Switch;

const HANG_AFTER: Duration = Duration::from_secs(2);

pub struct Plan<'a> {
    pub placements: Vec<Placement>,
    /// The environment and the limits.
    pub template: Experiment,
    pub budget: Duration,
    pub seed: u64,
    /// The library's switches that bear on these calls.
    pub switches: &'a dyn Fn(&[String]) -> Vec<Switch>,
    pub files: &'a dyn Files,
}

impl Plan<'_> {
    pub(super) fn replays(&self, ranks: u32, switch: Option<&Switch>) -> Replays<'_> {
        let mut like = self.template.clone();
        let placement = self
            .placements
            .iter()
            .find(|placement| placement.ranks == ranks);
        like.placement = placement.expect("only planned counts are run").clone();
        like.env
            .extend(switch.into_iter().flat_map(|switch| switch.env.clone()));
        Replays::new(
            self.files,
            &like,
            like.limits.hang_after.unwrap_or(HANG_AFTER),
        )
    }
}
