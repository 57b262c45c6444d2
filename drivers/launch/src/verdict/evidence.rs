//! What an outcome keeps to back its verdict.

use itertools::Itertools;
use protocol::cause::Caveat;
use protocol::frame::{Frame, Owner};
use protocol::outcome::{Evidence, Group, Outcome, Verdict};
use protocol::text::{duration, plural};

use super::finding::{capitalised, name_ranks};
use super::finished::FinishedRun;
use crate::state::{Rank, Stop};

const MOST_GROUPS: usize = 32;
/// The most frames in one turn of a recursion that is folded.
const LONGEST_CYCLE: usize = 12;
/// Shorter gaps, in seconds, are a busy machine's as often as a suspension's.
const NOTABLE_SUSPENSION: f64 = 1.0;

pub fn collect(run: &FinishedRun, outcome: &Outcome) -> Evidence {
    let stall = run.timeouts.stall(&run.state);
    let timed_stall = run.timed_stall().map(|stall| stall.seconds);
    let mut evidence = Evidence {
        exit_status: run.exit_status(),
        starved_seconds: run.state.starved_seconds,
        stall_seconds: stall.as_ref().map(|stall| stall.seconds).or(timed_stall),
        ..Evidence::default()
    };
    if run.stop == Stop::Abandoned {
        evidence.add_note(
            Caveat::LauncherLingered,
            "The launcher did not exit by itself",
        );
    }
    if let Some(reason) = &run.state.untraced {
        let text = format!(
            "Ranks ran untraced ({reason}), so there are no stacks and handled signals went unseen"
        );
        evidence.add_note(Caveat::Untraced, text);
    }
    if run.suspended_seconds > NOTABLE_SUSPENSION {
        let time = duration(run.suspended_seconds);
        evidence.add_note(
            Caveat::Suspended,
            format!("The run was suspended for {time}, so its time is not compared"),
        );
    }
    if outcome.verdict != Verdict::Pass {
        let stall = stall.filter(|_| outcome.verdict == Verdict::Stall);
        let blamed = outcome.culprit.as_ref().and_then(|culprit| culprit.rank);
        evidence.groups = groups(stall.map_or(run.ranks(), |stall| stall.ranks), blamed);
        evidence.output_tail = run.output_tail.clone();
    }
    evidence
}

/// Ranks by where they were: the blamed one alone and first, then the smallest groups.
fn groups(ranks: &[Rank], blamed: Option<u32>) -> Vec<Group> {
    let known = (0..).zip(ranks).filter(|&(number, rank)| {
        (Some(number) == blamed || rank.signal.is_some() || !rank.ended_well())
            && (rank.snapshot.is_some() || rank.position != Default::default())
    });
    let groups = known.into_group_map_by(|&(number, rank)| {
        let position = &rank.position;
        // The inner frames differ from moment to moment as a rank polls.
        let callers = rank
            .stack()
            .iter()
            .rev()
            .take_while(|frame| frame.owner != Owner::Mpi);
        let callers = callers.filter(|_| position.call.is_some()).collect_vec();
        (
            Some(number) == blamed,
            &position.call,
            &position.phase,
            position.iteration,
            callers,
        )
    });
    let groups = groups.into_values().map(|members| Group {
        ranks: members.iter().map(|member| member.0).collect(),
        position: members[0].1.position.clone(),
        stack: folded(members[0].1.stack()),
    });
    let order = |group: &Group| {
        (
            Some(group.ranks[0]) != blamed,
            group.ranks.len(),
            group.ranks[0],
        )
    };
    groups.sorted_by_key(order).take(MOST_GROUPS).collect()
}

/// One line a frame, and one for all the further turns of a recursion.
fn folded(mut stack: &[Frame]) -> Vec<String> {
    let mut lines = Vec::new();
    while !stack.is_empty() {
        let turns = |length| {
            stack
                .chunks(length)
                .take_while(|turn| stack.starts_with(turn))
                .count()
        };
        let cycle = (1..=LONGEST_CYCLE).map(|length| (length, turns(length)));
        let (length, turns) = cycle
            .into_iter()
            .find(|&(_, turns)| turns > 3)
            .unwrap_or((1, 1));
        lines.extend(stack[..length].iter().map(Frame::to_string));
        if turns > 1 {
            lines.push(format!(
                "... the last {}, at least {} more times",
                plural(length, "frame"),
                turns - 1
            ));
        }
        stack = stack.get(length * turns..).unwrap_or_default();
    }
    lines
}

/// The text of `stacks.txt`.
pub fn stacks(outcome: &Outcome) -> String {
    let groups = outcome.evidence.groups.iter().map(|group| {
        let frames = group.stack.iter().enumerate();
        let frames = frames
            .map(|(depth, frame)| format!("  #{depth:<2} {frame}\n"))
            .join("");
        format!(
            "{}{}\n{frames}",
            capitalised(&name_ranks(&group.ranks)),
            group.position
        )
    });
    format!("{}\n\n{}", outcome.explanation, groups.format("\n"))
}
