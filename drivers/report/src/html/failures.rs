//! The evidence of each count that failed.

use maud::{Markup, html};
use protocol::outcome::Outcome;

use super::counts::anchor;
use super::{Shown, badge};
use crate::sweep::{Sweep, explanation};
use protocol::text::{abridged, plural, ranges};

/// So many are open when the page loads.
const OPEN: usize = 1;
/// Groups of ranks beyond these are left to `stacks.txt`.
const GROUPS: usize = 6;

pub fn render(sweep: &Sweep, shown: Shown) -> Markup {
    html! {
        @for (index, count) in sweep.failed().enumerate() {
            @let run = count.worst();
            details open[index < OPEN] {
                summary { (badge(count.status())) " " b { (count.title()) ". " } (explanation(run)) }
                // A link to something inside a closed `details` opens it.
                div id=(anchor(count, shown)) style="scroll-margin-top: 80px" {
                    @if let Some(rate) = count.failure_rate(sweep.journal) { p { (rate) "." } }
                    @if let Some(outcome) = &run.outcome { (evidence(outcome, shown)) }
                }
            }
        }
    }
}

fn evidence(outcome: &Outcome, shown: Shown) -> Markup {
    let evidence = &outcome.evidence;
    let command = shlex::try_join(evidence.command.iter().map(String::as_str)).unwrap_or_default();
    let files = ["stdout.txt", "stderr.txt", "stacks.txt"];
    html! {
        @if !outcome.lost_hosts.is_empty() { p { "Lost hosts: " (abridged(&outcome.lost_hosts)) } }
        @for note in &evidence.notes { p.note { (note) } }
        @for group in evidence.groups.iter().take(GROUPS) {
            h3 { @if group.ranks.len() == 1 { "Rank " } @else { "Ranks " } (ranges(group.ranks.iter().copied())) (group.position) }
            @if !group.stack.is_empty() { pre { (group.stack.join("\n")) } }
        }
        @if evidence.groups.len() > GROUPS { p.quiet { "and " (plural(evidence.groups.len() - GROUPS, "other group")) } }
        @if !evidence.output_tail.trim().is_empty() { h3 { "Last output" } pre { (evidence.output_tail.trim_end()) } }
        @if !command.is_empty() {
            h3 { "Launch" @if let Some(status) = evidence.exit_status { ", which ended with status " (status) } }
            pre { (command) }
        }
        @if let Some(folder) = &evidence.folder {
            dl { dt { "Files" } dd {
                @for path in files.map(|file| format!("{folder}/{file}")) {
                    @if shown.folder.path.join(&path).exists() { (shown.file(&path)) " " }
                }
            } }
        }
    }
}
