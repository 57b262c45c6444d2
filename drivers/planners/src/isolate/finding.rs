//! Collects what has been established, and puts it into words.

use itertools::Itertools;
use protocol::isolation::{Factor, Workaround};

use super::changes::Change;
use super::lab::{ORIGINAL, TrialId};
use super::switches::Switch;

/// Only what has passed its test is entered, so this is true whenever the experiments stop.
pub struct Found {
    /// Each sentence of evidence, with the factor that it establishes.
    claims: Vec<(Option<Factor>, String)>,
    caveats: Vec<String>,
    pub hosts: Vec<String>,
    pub bytes: Option<u64>,
    /// Topics in which no change helped.
    pub no_matter: Vec<String>,
    pub cures: Vec<(Change, Workaround)>,
    /// The trials of library switches.
    pub switches: Vec<(TrialId, Switch)>,
    /// The simplest trial that failed.
    pub smallest: TrialId,
    /// The original on other hosts or at another count, passing.
    pub neighbour: Option<TrialId>,
}

impl Found {
    pub fn new() -> Self {
        Self {
            claims: Vec::new(),
            caveats: Vec::new(),
            hosts: Vec::new(),
            bytes: None,
            no_matter: Vec::new(),
            cures: Vec::new(),
            switches: Vec::new(),
            smallest: ORIGINAL,
            neighbour: None,
        }
    }

    pub fn follows(&mut self, factor: Factor, evidence: impl Into<String>) {
        self.claims.push((Some(factor), evidence.into()));
    }

    pub fn evidence(&mut self, sentence: impl Into<String>) {
        self.claims.push((None, sentence.into()));
    }

    pub fn caveat(&mut self, sentence: impl Into<String>) {
        self.caveats.push(sentence.into());
    }

    pub fn blame(&mut self, hosts: Vec<String>, without: TrialId, small: Option<TrialId>) {
        (self.hosts, self.neighbour) = (hosts, Some(without));
        self.smallest = small.unwrap_or(self.smallest);
    }

    /// Keeps the evidence for a factor, but no longer names it: another one accounts for it.
    pub fn explain_away(&mut self, factor: Factor) {
        for (claimed, _) in &mut self.claims {
            claimed.take_if(|claimed| *claimed == factor);
        }
    }

    pub fn factors(&self) -> Vec<Factor> {
        self.claims
            .iter()
            .filter_map(|claim| claim.0)
            .sorted()
            .dedup()
            .collect()
    }

    /// The conclusion, then `rate`, then the evidence, the strongest first, then its limits.
    pub fn in_words(&self, rate: String, unfinished: Option<&str>) -> Vec<String> {
        let factors = self
            .factors()
            .into_iter()
            .map(|factor| self.name(factor))
            .collect_vec();
        let conclusion = match (factors.is_empty(), self.cures.is_empty(), unfinished) {
            (false, ..) => format!("The failure follows {}.", list(&factors, "and")),
            (true, false, _) => {
                "Some settings pass, but they point to no one part of the system.".into()
            }
            (true, true, None) => {
                "No finding: none of the changes made the failure go away.".into()
            }
            (true, true, Some(_)) => "No finding: the evidence is too thin.".into(),
        };
        let claims = self
            .claims
            .iter()
            .sorted_by_key(|(factor, _)| (factor.is_none(), *factor));
        let no_matter = self.no_matter.iter().unique().cloned().collect_vec();
        let no_matter = (!no_matter.is_empty()).then(|| {
            format!(
                "It still fails with every change of {} that was tried.",
                list(&no_matter, "or")
            )
        });
        [conclusion, rate]
            .into_iter()
            .chain(claims.map(|(_, sentence)| sentence.clone()))
            .chain(no_matter)
            .chain(self.caveats.iter().cloned())
            .chain(unfinished.map(|why| format!("The experiments stopped early: {why}.")))
            .collect()
    }

    fn name(&self, factor: Factor) -> String {
        let hosts = some_hosts(&self.hosts);
        match (factor, self.bytes) {
            (Factor::Host, _) if self.hosts.len() == 1 => format!("the host {hosts}"),
            (Factor::Host, _) => format!("the hosts {hosts}"),
            (Factor::Link, _) => format!("the link between {hosts}"),
            (Factor::MessageSize, Some(bytes)) => format!("the message size (from {bytes} bytes)"),
            _ => format!("the {}", factor.to_string().replace('-', " ")),
        }
    }
}

/// "n1", "n1 and n2", or "500 hosts (n1 ... n500)".
pub fn some_hosts(hosts: &[String]) -> String {
    match hosts {
        [first, _, _, _, .., last] => format!("{} hosts ({first} ... {last})", hosts.len()),
        few => list(few, "and"),
    }
}

fn list(items: &[String], conjunction: &str) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => {
            format!("{} {conjunction} {last}", most.join(", "))
        }
        _ => items.concat(),
    }
}
