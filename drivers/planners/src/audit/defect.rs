//! A defect that has been found, and the cases that would only find it again.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use protocol::audit::LibraryDefect;
use protocol::outcome::Signature;

use super::generator::{Batch, Case};
use crate::isolate::switches::Switch;

/// What is replayed to see a failure.
#[derive(Clone)]
pub struct Suspect {
    pub case: Case,
    /// Cases that must follow, if it only leaves damage behind.
    pub then: Vec<Case>,
    pub ranks: u32,
    pub switch: Option<Switch>,
}

impl Suspect {
    pub fn trace(&self) -> trace::Trace {
        let cases = [&self.case].into_iter().chain(&self.then);
        Batch::of(cases, self.ranks).trace.repeated()
    }

    pub fn with(&self, name: &'static str, option: &'static str) -> Self {
        let mut changed = self.clone();
        changed.case.insert(name, option);
        changed
    }
}

/// The choices that matter, each with the options that fail.
pub type Needs = BTreeMap<&'static str, BTreeSet<&'static str>>;

pub struct Defect {
    pub simplest: Suspect,
    pub signature: Signature,
    pub needs: Needs,
    /// The counts at which it was looked for and not seen.
    pub absent_at: BTreeSet<u32>,
    /// All but what it needs.
    pub report: LibraryDefect,
    pub has_had_switches_tried: bool,
}

impl Defect {
    /// The choices in which a case is not as this defect needs.
    pub fn mismatches(&self, case: &Case) -> Vec<&'static str> {
        let needs = self.needs.iter();
        let unmet = needs
            .filter(|(name, options)| case.get(*name).is_none_or(|taken| !options.contains(taken)));
        unmet.map(|(&name, _)| name).collect()
    }

    pub fn can_strike_under(&self, switch: Option<&Switch>) -> bool {
        self.simplest
            .switch
            .as_ref()
            .is_none_or(|needed| Some(needed) == switch)
    }

    pub fn would_strike(&self, case: &Case, ranks: u32, switch: Option<&Switch>) -> bool {
        self.can_strike_under(switch)
            && !self.absent_at.contains(&ranks)
            && self.mismatches(case).is_empty()
    }

    pub fn report(&self) -> LibraryDefect {
        let needs = self
            .needs
            .iter()
            .map(|(name, options)| (name.to_string(), options.iter().join(" or ")));
        LibraryDefect {
            needs: needs.collect(),
            ..self.report.clone()
        }
    }
}
