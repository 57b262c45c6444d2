//! Does the failure follow the message size? Narrows failing traffic to one pattern, and to the
//! smallest message with which it fails.

use anyhow::Result;
use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::isolation::{Factor, Reading};
use protocol::traffic::{FindingKind, Sizes, Traffic};

use super::findings::Findings;
use super::rerun::Trials;
use crate::engine::significance::Significance;
use crate::engine::trials::{TrialId, bisect};

const TOPIC: &str = "message size";

pub fn ask(trials: &mut Trials, failing: TrialId, findings: &mut Findings) -> Result<()> {
    let Workload::Comm(traffic) = trials[failing].experiment.workload.clone() else {
        return Ok(());
    };
    // No single size shows a cliff, and the traffic has already narrowed and confirmed it.
    let measured = trials.runner.failure.outcome.measured().unwrap_or_default();
    if let Some(cliff) = measured
        .failure()
        .filter(|finding| finding.kind == FindingKind::Cliff)
    {
        findings.follows(Factor::MessageSize, format!("The cliff is in {cliff}."));
        findings.bytes = Some(cliff.bytes);
        return Ok(());
    }
    let mut search = Search {
        trials,
        findings,
        base: failing,
        traffic: *traffic,
    };
    search.keep_one_pattern()?;
    search.find_smallest_size()
}

/// A size that fails accounts for the partition, and for the count if it also fails at `passing_count`.
pub fn explain_other_factors(
    trials: &mut Trials,
    passing_count: Option<TrialId>,
    findings: &mut Findings,
) -> Result<()> {
    if findings.bytes.is_none() {
        return Ok(());
    }
    findings.explain_away(Factor::Partition);
    let Some(placement) = passing_count.map(|id| trials[id].experiment.placement.clone()) else {
        return Ok(());
    };
    let change = format!("the failing size, at {} ranks", placement.ranks);
    let id = trials.vary(findings.smallest, TOPIC, change, |experiment| {
        experiment.placement = placement
    });
    if trials.screen(id, 1)? == Reading::Fails {
        findings.explain_away(Factor::RankCount);
        findings.evidence("Messages of that size fail at that count too, so the count only decides how large they are.");
    }
    Ok(())
}

struct Search<'a, 'b> {
    trials: &'a mut Trials<'b>,
    findings: &'a mut Findings,
    base: TrialId,
    traffic: Traffic,
}

impl Search<'_, '_> {
    fn trial(&mut self, min: u64, max: u64) -> TrialId {
        let sizes = [min, max].iter().dedup().join("..");
        let change = format!(
            "{} at {sizes} bytes",
            self.traffic.patterns.iter().join(", ")
        );
        let traffic = Traffic {
            bytes: Some(Sizes { min, max }),
            ..self.traffic.clone()
        };
        self.trials.vary(self.base, TOPIC, change, |experiment| {
            experiment.workload = Workload::Comm(Box::new(traffic))
        })
    }

    fn fails(&mut self, min: u64, max: u64) -> Result<bool> {
        // One lucky pass spoils a search of twenty steps, so a failure that comes and goes gets more care.
        let care = if self.trials.is_steady() { 1 } else { 2 };
        let id = self.trial(min, max);
        let fails = self.trials.screen(id, care)? == Reading::Fails;
        if fails {
            self.findings.smallest = id;
        }
        Ok(fails)
    }

    fn keep_one_pattern(&mut self) -> Result<()> {
        let (all, sizes) = (self.traffic.clone(), self.traffic.sizes());
        let own = self
            .trials
            .runner
            .failure
            .operation()
            .and_then(|name| name.parse().ok());
        let patterns = all
            .patterns()
            .into_iter()
            .sorted_by_key(|&pattern| Some(pattern) != own);
        for pattern in patterns.filter(|_| all.patterns().len() > 1) {
            self.traffic.patterns = vec![pattern];
            if self.fails(sizes.min, sizes.max)? {
                return Ok(());
            }
        }
        self.traffic = all;
        Ok(())
    }

    fn find_smallest_size(&mut self) -> Result<()> {
        let all = self.traffic.sizes();
        // Some patterns skip messages of a few bytes, which would pass for the wrong reason.
        let sizes = Sizes {
            min: all.min.max(8).min(all.max),
            ..all
        }
        .ladder();
        if sizes.len() < 2 {
            return Ok(());
        } else if self.fails(all.min, sizes[0])? {
            self.findings.irrelevant.push(TOPIC.into());
            return Ok(());
        }
        let first = bisect(0, sizes.len() as u64 - 1, |last| {
            self.fails(all.min, sizes[last as usize])
        })? as usize;
        // Fewer sizes also make fewer calls. Only a single size tells the size from the number of calls.
        let (mut passing, mut failing) = (sizes[first - 1], sizes[first]);
        let alone = self.trial(failing, failing);
        if self.trials.test(alone, Significance::Medium)? != Reading::Fails {
            return Ok(());
        }
        while passing < failing {
            failing = bisect(passing, failing, |bytes| self.fails(bytes, bytes))?;
            let [below, at] = [failing - 1, failing].map(|bytes| self.trial(bytes, bytes));
            // At this size it may fail at another rate than the original does.
            self.trials.measure_control(at)?;
            match self.trials.test(below, Significance::High)? {
                Reading::Passes => {
                    let name = self.traffic.patterns.iter().join(", ");
                    let [above, below] = [at, below].map(|id| self.trials.tally(id));
                    let evidence = format!(
                        "The {name} pattern fails {above} at {failing} bytes, and {below} at one byte less."
                    );
                    self.findings.follows(Factor::MessageSize, evidence);
                    (self.findings.bytes, self.findings.smallest) = (Some(failing), at);
                    break;
                }
                // Its earlier pass was luck, so the search goes on beneath it.
                Reading::Fails if failing > sizes[0] + 1 => {
                    failing -= 1;
                    if passing >= failing {
                        passing = (failing / 2).max(sizes[0]);
                    }
                }
                _ => break,
            }
        }
        Ok(())
    }
}
