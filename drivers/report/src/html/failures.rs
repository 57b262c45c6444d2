//! The evidence of each count that failed, and of each run that was interrupted.

use std::collections::HashSet;

use itertools::Itertools;
use maud::{Markup, html};
use protocol::journal::Run;
use protocol::outcome::Outcome;
use protocol::text::{abridged, ranges};

use super::calls::wait_graph;
use super::counts::anchor;
use super::parts::{Shown, badge, copyable};
use crate::shell;
use crate::status::explanation;
use crate::sweep::Sweep;

/// Failures beyond these are left to `summary.json`.
const MOST_FAILURES: usize = 200;
/// The stacks of further groups of ranks are left to `stacks.txt`.
const MOST_STACKS: usize = 6;
const MOST_GROUPS: usize = 64;

pub fn render(sweep: &Sweep, shown: Shown) -> Markup {
    html! {
        @for (index, count) in sweep.failed().take(MOST_FAILURES).enumerate() {
            @let run = count.worst();
            details open[index == 0] {
                summary { (badge(count.status())) " " b { (count.title()) ". " } (explanation(run)) }
                // A link to something inside a closed `details` opens it.
                div.evidence id=(anchor(count, shown)) {
                    @if let Some(rate) = sweep.failure_rate(count) { p { (rate) "." } }
                    @if let Some(outcome) = &run.outcome { (evidence(run, outcome, shown)) }
                }
            }
        }
        @if let more @ 1.. = sweep.failed().skip(MOST_FAILURES).count() { p.quiet { "The other " (more) " are in summary.json." } }
    }
}

pub fn interrupted(sweep: &Sweep, shown: Shown) -> Markup {
    html! {
        @for (index, (run, seen)) in sweep.interrupted().take(MOST_FAILURES).enumerate() {
            @if index == 0 { h2 { "Interrupted runs" } }
            details open[run.id == sweep.journal.last_run] {
                summary { (badge("interrupted")) " " b { (run.experiment.title()) ". " } (seen.explanation) }
                (evidence(run, seen, shown))
            }
        }
    }
}

fn ranks(ranks: &[u32]) -> Markup {
    html! { @if ranks.len() == 1 { "Rank " } @else { "Ranks " } (ranges(ranks.iter().copied())) }
}

fn evidence(run: &Run, outcome: &Outcome, shown: Shown) -> Markup {
    let evidence = &outcome.evidence;
    let groups = &evidence.groups[..evidence.groups.len().min(MOST_GROUPS)];
    let placed: HashSet<_> = evidence
        .groups
        .iter()
        .flat_map(|group| &group.ranks)
        .collect();
    let all = 0..if placed.is_empty() {
        0
    } else {
        run.experiment.placement.ranks
    };
    let unplaced = all.filter(|rank| !placed.contains(rank)).collect_vec();
    let files =
        evidence
            .folder
            .iter()
            .cartesian_product(["stdout.txt", "stderr.txt", "stacks.txt"]);
    let files = files.map(|(folder, file)| format!("{folder}/{file}"));
    let files = files
        .filter(|file| shown.folder.has_text_in(file))
        .collect_vec();
    html! {
        @if !outcome.lost_hosts.is_empty() { p { "Lost hosts: " (abridged(&outcome.lost_hosts)) } }
        @if let Some(advice) = &outcome.advice { p { (advice) } }
        @for note in &evidence.notes { p.note { (note) } }
        @if let Some(graph) = &outcome.evidence.wait_graph { (wait_graph(graph)) }
        @for (index, group) in groups.iter().enumerate() {
            h3 { (ranks(&group.ranks)) @if group.position == Default::default() && group.stack.is_empty() { ": position unknown" } (group.position) }
            @if index < MOST_STACKS && !group.stack.is_empty() { pre { (group.stack.join("\n")) } }
        }
        @if groups.len() < evidence.groups.len() { p.quiet { "The other groups are in stacks.txt." } }
        @if !unplaced.is_empty() { h3 { (ranks(&unplaced)) ": position unknown" } }
        @if !evidence.output_tail.trim().is_empty() { h3 { "Last output" } pre { (evidence.output_tail.trim_end()) } }
        @if !evidence.command.is_empty() {
            h3 { "Launch" @if let Some(status) = evidence.exit_status { ", which ended with status " (status) } }
            (copyable(&shell::join(&evidence.command)))
        }
        @if !files.is_empty() { dl { dt { "Files" } dd { @for file in files { (shown.file(&file)) " " } } } }
    }
}
