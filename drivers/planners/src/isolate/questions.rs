//! The questions, in the order of what they are worth if the budget ends among them.

use anyhow::Result;
use protocol::experiment::Workload;
use protocol::isolation::Factor;
use protocol::outcome::Verdict;

use super::blame::{self, Side};
use super::failure::Failure;
use super::findings::Findings;
use super::hosts::{self, HostVerdict};
use super::plan::Plan;
use super::rerun::Trials;
use super::{counts, message_size, problem_size, settings, stand_ins};
use crate::engine::trials::ORIGINAL;

/// Gives the small replay, if the remaining questions are to be put to one.
pub fn ask_all(
    trials: &mut Trials,
    plan: &Plan,
    findings: &mut Findings,
) -> Result<Option<Box<Failure>>> {
    trials.measure_control(ORIGINAL)?;
    let failure = plan.failure;
    let is_program = matches!(failure.experiment.workload, Workload::Program(_));
    let side = match failure.outcome.verdict {
        Verdict::Wrong | Verdict::Crash | Verdict::Hang if is_program => {
            blame::ask(trials, plan, findings)?
        }
        _ => Side::Unknown,
    };
    let own_failure = match side {
        Side::Library(replay) => {
            counts::ask_before_the_replay(trials, findings)?;
            return Ok(Some(replay));
        }
        // No setting is tried, since one that passes would only hide the bug.
        Side::Misuse(proof) => {
            findings.follows(Factor::Application, proof);
            return Ok(None);
        }
        Side::OwnCode(sentence) => Some(sentence),
        Side::Unknown => None,
    };
    match (hosts::ask(trials, findings)?, own_failure) {
        (HostVerdict::Blamed, _) => ask_about_the_mtu(trials, findings)?,
        (hosts, Some(sentence)) => {
            findings.follows(Factor::Application, sentence);
            counts::ask(trials, hosts, findings)?;
        }
        (hosts, None) => ask_about_software(trials, hosts, plan, findings)?,
    }
    trials.end_with_the_original().map(|()| None)
}

pub fn ask_about_the_replay(
    trials: &mut Trials,
    plan: &Plan,
    findings: &mut Findings,
) -> Result<()> {
    trials.describe(ORIGINAL, "small replay", "the calls that are enough");
    trials.measure_control(ORIGINAL)?;
    match hosts::ask(trials, findings)? {
        HostVerdict::Blamed => {
            findings.explain_away(Factor::MpiLibrary);
            ask_about_the_mtu(trials, findings)?;
        }
        hosts => ask_about_software(trials, hosts, plan, findings)?,
    }
    if !findings.workarounds.is_empty() {
        findings
            .caveat("The settings were tried on the small replay; try them on your program too.");
    }
    trials.end_with_the_original()
}

/// A port with the wrong MTU lets small messages through.
fn ask_about_the_mtu(trials: &mut Trials, findings: &mut Findings) -> Result<()> {
    if matches!(
        trials.runner.failure.outcome.verdict,
        Verdict::Hang | Verdict::Stall
    ) && let Some(traffic) = stand_ins::ask(trials, findings)?.traffic
    {
        message_size::ask(trials, traffic, findings)?;
    }
    if findings.bytes.is_some() {
        findings.caveat("A port with too small an MTU does this: compare the MTUs of the hosts and of their switch ports.");
    }
    Ok(())
}

fn ask_about_software(
    trials: &mut Trials,
    hosts: HostVerdict,
    plan: &Plan,
    findings: &mut Findings,
) -> Result<()> {
    let passing_count = counts::ask(trials, hosts, findings)?;
    let failing = stand_ins::ask(trials, findings)?;
    settings::ask(trials, plan, findings)?;
    if let HostVerdict::AnyFewer(id) = hosts {
        let tally = trials.tally(id);
        let sentence = format!(
            "With the same ranks on fewer hosts it fails {tally}, whichever host is left out."
        );
        findings.passing_neighbour.get_or_insert(id);
        // A bad link fails a replay as surely as a bad library does.
        if findings.factors() == [Factor::MpiLibrary] {
            findings.explain_away(Factor::MpiLibrary);
        }
        if findings.factors().is_empty() {
            findings.follows(Factor::Placement, sentence);
            findings.caveat(
                "With a spare host, a bad link or network card could be told from the placement.",
            );
        } else {
            findings.evidence(sentence);
        }
    } else if failing.only_the_program {
        findings.caveat("Whether the program or the library is at fault cannot be told: only the program fails, but nothing shows a fault in it.");
    }

    if let Some(traffic) = failing.traffic {
        message_size::ask(trials, traffic, findings)?;
    } else if let Some(solve) = failing.solve {
        problem_size::ask(trials, solve, findings)?;
    }
    message_size::explain_other_factors(trials, passing_count, findings)?;
    settings::measure_overheads(trials, passing_count, findings)
}
