//! Collects what has been established, and puts it into words.

use itertools::Itertools;
use protocol::isolation::{Factor, Workaround};
use protocol::text::list;

use super::change::Change;
use super::switches::Switch;
use crate::engine::host_search::{Part, some_hosts};
use crate::engine::trials::TrialId;

/// Only what has passed its test is entered, so this is true whenever the experiments stop.
#[derive(Default)]
pub struct Findings {
    /// Each sentence of evidence, with the factor that it establishes.
    evidence: Vec<(Option<Factor>, String)>,
    caveats: Vec<String>,
    /// The hosts and links to blame.
    pub parts: Vec<Part>,
    /// The smallest message that fails.
    pub bytes: Option<u64>,
    /// The topics in which no change helped.
    pub irrelevant: Vec<String>,
    pub workarounds: Vec<(Change, Workaround)>,
    pub switches_tried: Vec<(TrialId, Switch)>,
    /// The simplest trial that failed.
    pub smallest: TrialId,
    /// The original on other hosts or at another count, where it passes.
    pub passing_neighbour: Option<TrialId>,
    /// That the program passes at another count, to be weighed once its replay has cleared the hosts.
    pub other_count: Option<String>,
    /// The text of `repro.c`.
    pub program: Option<String>,
}

impl Findings {
    pub fn follows(&mut self, factor: Factor, evidence: impl Into<String>) {
        self.evidence.push((Some(factor), evidence.into()));
    }

    pub fn evidence(&mut self, sentence: impl Into<String>) {
        self.evidence.push((None, sentence.into()));
    }

    pub fn caveat(&mut self, sentence: impl Into<String>) {
        self.caveats.push(sentence.into());
    }

    /// Keeps the evidence for a factor, but no longer names it: another one accounts for it.
    pub fn explain_away(&mut self, factor: Factor) {
        for (claimed, _) in &mut self.evidence {
            claimed.take_if(|claimed| *claimed == factor);
        }
    }

    pub fn factors(&self) -> Vec<Factor> {
        self.evidence
            .iter()
            .filter_map(|claim| claim.0)
            .sorted()
            .dedup()
            .collect()
    }

    pub fn hosts(&self) -> Vec<String> {
        self.parts
            .iter()
            .flat_map(Part::hosts)
            .unique()
            .cloned()
            .collect()
    }

    /// The conclusion, then `rate`, then the evidence, the strongest first, then its limits.
    pub fn in_words(&self, rate: String, unfinished: Option<&str>) -> Vec<String> {
        let factors = self
            .factors()
            .into_iter()
            .map(|factor| self.name(factor))
            .collect_vec();
        let conclusion = match unfinished {
            _ if !factors.is_empty() => format!("The failure follows {}.", list(&factors, "and")),
            _ if !self.workarounds.is_empty() => {
                "Some settings pass, but they point to no one part of the system.".into()
            }
            None => "No finding: none of the changes made the failure go away.".into(),
            Some(_) => "No finding: the evidence is too thin.".into(),
        };
        let evidence = self
            .evidence
            .iter()
            .sorted_by_key(|(factor, _)| (factor.is_none(), *factor));
        let irrelevant = self.irrelevant.iter().unique().cloned().collect_vec();
        let irrelevant = (!irrelevant.is_empty()).then(|| {
            format!(
                "It still fails with every change of {} that was tried.",
                list(&irrelevant, "or")
            )
        });
        [conclusion, rate]
            .into_iter()
            .chain(evidence.map(|(_, sentence)| sentence.clone()))
            .chain(irrelevant)
            .chain(self.caveats.iter().cloned())
            .chain(unfinished.map(|why| format!("The experiments stopped early: {why}.")))
            .collect()
    }

    fn name(&self, factor: Factor) -> String {
        let (mut hosts, mut links) = (Vec::new(), Vec::new());
        for part in &self.parts {
            match part {
                Part::Host(host) => hosts.push(host.clone()),
                Part::Link(ends) => links.push(format!("the link between {}", list(ends, "and"))),
            }
        }
        match (factor, self.bytes) {
            (Factor::Host, _) if hosts.len() == 1 => format!("the host {}", hosts[0]),
            (Factor::Host, _) => format!("the hosts {}", some_hosts(&hosts)),
            (Factor::Link, _) => links.join(", "),
            (Factor::MessageSize, Some(bytes)) => format!("the message size (from {bytes} bytes)"),
            _ => format!("the {}", factor.in_words()),
        }
    }
}
