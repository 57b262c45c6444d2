//! The questions, in the order of what they are worth if the budget ends among them.

use anyhow::Result;
use protocol::isolation::Factor;
use protocol::outcome::Verdict;

use super::findings::Findings;
use super::hosts::{self, Hosts};
use super::rerun::Trials;
use super::switches::Switch;
use super::{counts, message_size, problem_size, settings, stand_ins};
use crate::engine::trials::ORIGINAL;

pub fn ask_all(trials: &mut Trials, switches: &[Switch], findings: &mut Findings) -> Result<()> {
    trials.compare_with(ORIGINAL)?;
    match hosts::ask(trials, findings)? {
        Hosts::Blamed => ask_about_the_mtu(trials, findings)?,
        hosts => ask_about_software(trials, hosts, switches, findings)?,
    }
    trials.end_with_the_original()
}

/// A port with the wrong MTU lets small messages through.
fn ask_about_the_mtu(trials: &mut Trials, findings: &mut Findings) -> Result<()> {
    if matches!(
        trials.reproducer.failure.outcome.verdict,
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
    hosts: Hosts,
    switches: &[Switch],
    findings: &mut Findings,
) -> Result<()> {
    let passing_count = counts::ask(trials, hosts, findings)?;
    let failing = stand_ins::ask(trials, findings)?;
    settings::ask(trials, switches, findings)?;
    if let Hosts::AnyFewer(id) = hosts {
        let tally = trials.tally(id);
        let sentence = format!(
            "With the same ranks on fewer hosts it fails {tally}, whichever host is left out."
        );
        findings.passing_neighbour.get_or_insert(id);
        if findings.factors().is_empty() {
            findings.follows(Factor::Placement, sentence);
            findings.caveat(
                "With a spare host, a bad link or network card could be told from the placement.",
            );
        } else {
            findings.evidence(sentence);
        }
    } else if failing.only_the_program && hosts == Hosts::Cleared && findings.workarounds.is_empty()
    {
        let sentence = "Only your program fails. The built-in solves and plain traffic pass at the same count on the same hosts, and no setting helps.";
        findings.follows(Factor::Application, sentence);
        findings.caveat("The stand-ins do not make every MPI call that your program makes.");
    }

    if let Some(traffic) = failing.traffic {
        message_size::ask(trials, traffic, findings)?;
    } else if let Some(solve) = failing.solve {
        problem_size::ask(trials, solve, findings)?;
    }
    message_size::explain_other_factors(trials, passing_count, findings)?;
    settings::measure_overheads(trials, passing_count, findings)
}
