//! What `isolate` found, and the experiments that show it.

use itertools::Itertools;
use maud::{Markup, html};
use protocol::isolation::{Isolation, Row, Workaround};

use super::{Shown, badge, table};

pub fn render(isolation: &Isolation, shown: Shown) -> Markup {
    html! {
        h2 id={ "isolation-" (shown.index) } { "Isolation" }
        dl {
            dt { "Failure" } dd { (isolation.failure) }
            dt { "Follows" }
            dd { b { @if isolation.follows.is_empty() { "nothing that was established" } (isolation.follows.iter().join(", ")) } }
            @if !isolation.hosts.is_empty() { dt { "Hosts" } dd { (isolation.hosts.join(", ")) } }
            @if let Some(bytes) = isolation.bytes { dt { "From" } dd { (bytes) " bytes" } }
            @if let Some(command) = &isolation.reproducer { dt { "Fails" } dd { code { (command) } } }
            @if let Some(command) = &isolation.nearest_passing { dt { "Passes" } dd { code { (command) } } }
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
