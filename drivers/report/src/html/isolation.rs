//! What `isolate` found, and the experiments that show it.

use itertools::Itertools;
use maud::{Markup, html};
use protocol::isolation::{Isolation, Row, Workaround};

use super::parts::{Shown, badge, copyable, table};
use crate::folder::IsolationReport;

/// Every isolation of the folder, the latest first.
pub fn render(shown: Shown) -> Markup {
    html! {
        @for (age, found) in shown.folder.isolations.iter().rev().enumerate() {
            @if age == 0 { h2 id={ "isolation-" (shown.index) } { "Isolation" } }
            @else { h2 { "An earlier isolation" } p { (found.isolation.finding.join(" ")) } }
            (one(found, shown))
        }
    }
}

fn one(found: &IsolationReport, shown: Shown) -> Markup {
    let isolation: &Isolation = &found.isolation;
    let follows = isolation
        .follows
        .iter()
        .map(|factor| format!("the {}", factor.in_words()));
    let files = found.files().filter(|file| shown.folder.has_text_in(file));
    html! {
        dl {
            dt { "Failure" } dd { (isolation.failure) }
            dt { "Follows" }
            dd { b { @if isolation.follows.is_empty() { "nothing that was established" } (follows.format(", ").to_string()) } }
            @if !isolation.hosts.is_empty() { dt { "Hosts" } dd { (isolation.hosts.join(", ")) } }
            @if let Some(bytes) = isolation.bytes { dt { "From" } dd { (bytes) " bytes" } }
            @if let Some(command) = &isolation.reproducer { dt { "Fails" } dd { (copyable(command)) } }
            @if let Some(command) = &isolation.nearest_passing { dt { "Passes" } dd { (copyable(command)) } }
            dt { "Files" } dd { @for file in files { (shown.file(&file)) " " } }
        }
        @if let Some(why) = &isolation.unfinished { p.note { "The experiments stopped early: " (why) } }
        @if !isolation.passes_with.is_empty() {
            h3 { "Passes with" }
            (table("", ["change", "setting", "clean runs", "time"], isolation.passes_with.iter().map(workaround)))
            p.quiet { "A switch that hides a failure may only have changed the timing." }
        }
        h3 { "Experiments" }
        (table("", ["topic", "change", "failed", "result", ""], isolation.experiments.iter().map(experiment)))
    }
}

fn workaround(workaround: &Workaround) -> [Markup; 4] {
    let variables = workaround
        .env
        .iter()
        .map(|(key, value)| format!("{key}={value}"));
    let setting = variables.chain(workaround.flags.iter().cloned()).join(" ");
    [
        html! { (workaround.name) },
        html! { code { (setting) } },
        html! { (workaround.runs) },
        html! { (workaround.cost()) },
    ]
}

fn experiment(row: &Row) -> [Markup; 5] {
    let remark = html! {
        @if row.took_effect == Some(false) { "The library did not confirm the setting. " }
        @if let Some(other) = &row.other_failure { (other) }
    };
    [
        html! { (row.topic) },
        html! { (row.change) },
        html! { (row.tally) },
        badge(row.reading),
        remark,
    ]
}
