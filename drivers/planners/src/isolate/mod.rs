//! From "it fails at 10 and 11" to what the failure follows: controlled experiments, one change at a time.

mod changes;
mod evidence;
pub mod failure;
mod finding;
mod hosts;
mod lab;
mod layers;
pub mod switches;

use std::time::Duration;

use anyhow::Result;
use protocol::experiment::Experiment;
use protocol::isolation::{self, Factor, Isolation};
use protocol::journal::Run;
use protocol::outcome::Verdict;

use evidence::Bar;
use failure::Failure;
use finding::Found;
use hosts::Hosts;
use lab::{Lab, ORIGINAL, Stop};
use protocol::runner::{Interrupted, Runner};
use switches::Switch;

/// One isolation to make.
pub struct Inquiry<'a> {
    pub failure: &'a Failure,
    pub switches: &'a [Switch],
    pub budget: Duration,
    /// The runs of the isolation that this one resumes.
    pub earlier: Vec<Run>,
    /// What a run printed, given the folder in its evidence.
    pub output: &'a dyn Fn(&str) -> String,
}

pub struct Answer {
    /// Without its commands, which are written from the two experiments below.
    pub isolation: Isolation,
    /// The smallest case that failed, and how many runs it takes to see it fail.
    pub smallest: Option<(Experiment, u32)>,
    pub nearest_passing: Option<Experiment>,
}

impl Inquiry<'_> {
    pub fn run(self, runner: &mut dyn Runner) -> Result<Answer> {
        let mut lab = Lab::new(self.failure, runner, self.budget, self.earlier);
        let mut found = Found::new();
        let unfinished = match examine(&mut lab, self.switches, &mut found) {
            Ok(()) => None,
            Err(why) if why.is::<Stop>() || why.is::<Interrupted>() => Some(why.to_string()),
            Err(error) => return Err(error),
        };

        let rows = lab.trials().map(|(id, trial)| {
            let mut row = trial.row.clone();
            let switch = found.switches.iter().find(|(tried, _)| *tried == id);
            if let (Some((_, switch)), Some(folder)) = (switch, &trial.first_folder) {
                row.took_effect = switch.took_effect(&trial.experiment.env, &(self.output)(folder));
            }
            row
        });
        let Failure {
            experiment,
            outcome,
            ..
        } = self.failure;
        let rate = format!("Unchanged, it fails {}.", lab.tally(ORIGINAL));
        let isolation = Isolation {
            version: isolation::VERSION,
            run: outcome.run,
            failure: self.failure.title(),
            follows: found.factors(),
            hosts: found.hosts.clone(),
            bytes: found.bytes,
            finding: found.in_words(rate, unfinished.as_deref()),
            passes_with: found
                .cures
                .iter()
                .map(|(_, workaround)| workaround.clone())
                .collect(),
            experiments: rows.collect(),
            unfinished,
            launches: lab.launches,
            ..Isolation::default()
        };
        let cured = found.cures.first().map(|(change, _)| {
            let mut cured = experiment.clone();
            change.apply(&mut cured);
            cured
        });
        let (smallest, tally) = (&lab[found.smallest], lab.tally(found.smallest));
        // One failure in one run says nothing of a rate.
        let rarest = if tally.passed > lab.tally(ORIGINAL).passed {
            tally
        } else {
            lab.tally(ORIGINAL)
        };
        let runs = (1..).find(|&runs| Bar::Steer(1).is_cleared(rarest, runs));
        let repeats = runs
            .filter(|_| rarest.passed > 0)
            .map_or(1, |runs| 2 * runs);
        Ok(Answer {
            isolation,
            smallest: (tally.failed > 0).then(|| (smallest.experiment.clone(), repeats)),
            nearest_passing: cured.or(found.neighbour.map(|id| lab[id].experiment.clone())),
        })
    }
}

/// The questions, in the order of what they are worth if the budget ends among them.
fn examine(lab: &mut Lab, switches: &[Switch], found: &mut Found) -> Result<()> {
    lab.compare_with(ORIGINAL)?;
    let hosts = hosts::examine(lab, found)?;
    if hosts != Hosts::Blamed {
        examine_software(lab, hosts, switches, found)?;
    } else if matches!(lab.failure.outcome.verdict, Verdict::Hang | Verdict::Stall) {
        // A port with the wrong MTU lets small messages through.
        if let Some(traffic) = layers::peel(lab, found.smallest, found)?.traffic {
            layers::shrink_messages(lab, traffic, found)?;
        }
        if found.bytes.is_some() {
            found.caveat("A port with too small an MTU does this: compare the MTUs of the hosts and of their switch ports.");
        }
    }
    lab.end_with_the_original()
}

fn examine_software(
    lab: &mut Lab,
    hosts: Hosts,
    switches: &[Switch],
    found: &mut Found,
) -> Result<()> {
    let other_count = layers::passing_count(lab, found)?;
    match other_count {
        Some(id) => {
            let sentence = format!(
                "At {} on the same hosts it fails {}.",
                lab[id].row.change,
                lab.tally(id)
            );
            found.neighbour = Some(id);
            match hosts {
                Hosts::Cleared => found.follows(Factor::RankCount, sentence),
                _ => found.evidence(sentence),
            }
        }
        None if lab
            .trials()
            .any(|(_, trial)| trial.row.topic == "rank count" && trial.row.tally.failed > 0) =>
        {
            found.no_matter.push("rank count".into());
        }
        None => {}
    }

    let layers = layers::peel(lab, found.smallest, found)?;
    changes::examine(lab, &changes::all(lab.failure, switches), found)?;
    if let Hosts::Spread(id) = hosts {
        let sentence = format!(
            "With the same ranks on fewer hosts it fails {}, whichever host is left out.",
            lab.tally(id)
        );
        found.neighbour = found.neighbour.or(Some(id));
        if found.factors().is_empty() {
            found.follows(Factor::Placement, sentence);
            found.caveat(
                "With a spare host, a bad link or network card could be told from the placement.",
            );
        } else {
            found.evidence(sentence);
        }
    } else if layers.only_the_program && hosts == Hosts::Cleared && found.cures.is_empty() {
        let sentence = "Only your program fails. The built-in solves and plain traffic pass at the same count on the same hosts, and no setting helps.";
        found.follows(Factor::Application, sentence);
        found.caveat("The stand-ins do not make every MPI call that your program makes.");
    }

    if let Some(traffic) = layers.traffic {
        layers::shrink_messages(lab, traffic, found)?;
    } else if let Some(solve) = layers.solve {
        layers::shrink_problem(lab, solve, found)?;
    }
    if found.bytes.is_some() {
        found.explain_away(Factor::Partition);
        if let Some(count) = other_count {
            let placement = lab[count].experiment.placement.clone();
            let change = format!("the failing size, at {} ranks", placement.ranks);
            let id = lab.vary(found.smallest, "message size", change, |experiment| {
                experiment.placement = placement
            });
            if lab.fails(id, Bar::Steer(1))? {
                found.explain_away(Factor::RankCount);
                found.evidence("Messages of that size fail at that count too, so the count only decides how large they are.");
            }
        }
    }

    let reference = other_count.or((!lab[ORIGINAL].passes.is_empty()).then_some(ORIGINAL));
    if let Some(reference) = reference {
        changes::price(lab, reference, found)?;
    }
    if !found.cures.is_empty() {
        found.caveat("A setting that passes may only have changed the timing.");
        if lab.failure.outcome.oversubscribed {
            found.caveat("The hosts were oversubscribed, so the times are only a rough guide.");
        }
    }
    Ok(())
}
