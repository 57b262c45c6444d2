//! An acceptance run as a page to sign: what was promised, what failed, and what was never tested.

use itertools::{Itertools, chain};
use maud::{Markup, html};
use protocol::acceptance::{Acceptance, Failure, Metric, Promise, Typical};
use protocol::lists::compress;
use protocol::text::{digits, percent, time, trimmed};

use super::parts::{Shown, badge, copyable, strip, table, tile};
use super::{heat_map, trends};
use crate::acceptance::advice;
use crate::changes::{items, since_first};
use crate::folder::Folder;

/// So many failures are told in full under the verdict.
const FIRST_FAILURES: usize = 4;

fn anchor(host: usize, shown: Shown) -> String {
    format!("host-{}-{host}", shown.index)
}

pub fn overview(acceptance: &Acceptance, shown: Shown) -> Markup {
    let tiles = hosts(acceptance)
        .map(|(index, (host, standing))| tile(host, standing, &anchor(index, shown), host));
    html! {
        (strip(tiles.collect()))
        ul {
            @for failure in acceptance.failures.iter().take(FIRST_FAILURES) { li { b { (failure.subject()) ": " } (failure.reason) } }
            @if let more @ 1.. = acceptance.failures.len().saturating_sub(FIRST_FAILURES) { li.quiet { "and " (more) " more below" } }
        }
    }
}

/// Numbered, with n2 before n10.
fn hosts(acceptance: &Acceptance) -> impl Iterator<Item = (usize, (&String, impl ToString))> {
    let stem = |host: &str| {
        host.trim_end_matches(|c: char| c.is_ascii_digit())
            .to_owned()
    };
    acceptance
        .hosts
        .iter()
        .sorted_by_cached_key(|(host, _)| (stem(host), host.len()))
        .enumerate()
}

pub fn changes(folders: &[Folder]) -> Markup {
    html! {
        @for (title, rows) in since_first(folders) {
            h2 { (title) }
            @if rows.is_empty() { p { "No host changed." } } @else { (table("", ["hosts", "what", "before", "after"], rows)) }
        }
    }
}

pub fn render(acceptance: &Acceptance, shown: Shown) -> Markup {
    let stages = acceptance.stages.iter().map(|stage| {
        [
            stage.name.clone(),
            stage.hosts.clone(),
            stage.launches.to_string(),
            time(stage.seconds),
            stage.summary.clone(),
        ]
    });
    html! {
        (promises(acceptance))
        @if !acceptance.failures.is_empty() {
            h2 { "Failures" }
            (table("", ["where", "stage", "what"], acceptance.failures.iter().map(|failure| failure_row(failure, shown))))
        }
        @for (lead, commands) in advice(acceptance, &shown.folder.path) {
            p { (lead) }
            @if !commands.is_empty() { (copyable(&commands.join("\n"))) }
        }
        @if !acceptance.not_tested.is_empty() {
            h2 { "Not tested" }
            ul { @for gap in &acceptance.not_tested { li { (gap) } } }
        }
        @for note in &acceptance.notes { p.note { (note) } }
        h2 { "Hosts" }
        (figures(acceptance, shown))
        (trends::render(acceptance))
        (links(acceptance))
        (inventory(acceptance))
        h2 { "What ran" }
        (table("", ["stage", "hosts", "launches", "time", "covered"], stages))
        (settings(acceptance))
    }
}

fn promises(acceptance: &Acceptance) -> Markup {
    let number = |value: Option<f64>| value.map_or("-".into(), |value| trimmed(&digits(value)));
    let row = |promise: &Promise| {
        let group = promise
            .group
            .as_ref()
            .filter(|_| acceptance.groups.len() > 1);
        [
            html! { code { (promise.key) } @if let Some(group) = group { " in " (group) } },
            html! { (if promise.is_floor { "at least " } else { "at most " }) (promise.limit) },
            html! { (number(promise.worst)) @if let Some(host) = &promise.worst_host { " on " (host) } },
            html! { (number(promise.median)) },
            html! { (promise.margin().map_or("-".into(), |margin| format!("{:+.1}%", 100.0 * margin + 0.0))) },
            badge(promise.standing),
        ]
    };
    html! {
        @if !acceptance.promises.is_empty() {
            h2 { "Promises" }
            (table("", ["promise", "limit", "worst", "median", "margin", "verdict"], acceptance.promises.iter().map(row)))
        } @else if let Some(settings) = &acceptance.settings {
            p.note {
                "No contract set a limit. The hosts were held to each other"
                @if settings.baseline.is_some() { " and to the baseline." } @else { ", so a cluster that is slow all over would pass." }
            }
        }
    }
}

/// With what the launch printed, and links to those of its files that hold anything.
fn failure_row(failure: &Failure, shown: Shown) -> [Markup; 3] {
    let outcomes = shown
        .folder
        .journal
        .runs
        .iter()
        .flat_map(|run| &run.outcome);
    let mut launches = outcomes
        .map(|outcome| &outcome.evidence)
        .filter(|launch| failure.evidence.is_some() && launch.folder == failure.evidence);
    let output = match failure.output.as_str() {
        "" => launches
            .next()
            .map_or("", |launch| launch.output_tail.trim()),
        output => output,
    };
    let files =
        failure
            .evidence
            .iter()
            .cartesian_product(["stacks.txt", "stdout.txt", "stderr.txt"]);
    let files = files
        .map(|(folder, file)| format!("{folder}/{file}"))
        .filter(|file| shown.folder.has_text_in(file));
    [
        html! { b { (failure.subject()) } },
        html! { (failure.stage) },
        html! {
            (failure.reason)
            @if !output.is_empty() { pre { (output) } }
            div { @for file in files { (shown.file(&file)) " " } }
        },
    ]
}

fn links(acceptance: &Acceptance) -> Markup {
    let (pairs, map) = (acceptance.pairs, &acceptance.pair_map);
    let median = |metric| {
        acceptance
            .typical
            .get(&metric)
            .map(|typical| typical.median)
    };
    html! {
        @if pairs.tested > 0 {
            h2 { "Links" }
            p {
                (pairs.tested) " of " (pairs.total) " pairs were tried (" (percent(pairs.share)) ")."
                @if map.labels.len() < acceptance.hosts.len() { " A square that stands for several pairs shows the worst." }
            }
            div.plots {
                (heat_map::render(map, Metric::Bandwidth, median(Metric::Bandwidth), |cell| cell.bandwidth))
                (heat_map::render(map, Metric::Latency, median(Metric::Latency), |cell| cell.latency))
            }
        }
    }
}

fn figures(acceptance: &Acceptance, shown: Shown) -> Markup {
    let metrics = acceptance
        .figures
        .values()
        .flat_map(|figures| figures.keys());
    let metrics = metrics.copied().unique().sorted().collect_vec();
    let row = |name: Markup, verdict: Markup, value: &dyn Fn(&Metric) -> Option<f64>| {
        let cells = metrics
            .iter()
            .map(|metric| html! { (value(metric).map_or("-".into(), |value| metric.show(value))) });
        chain!([name, verdict], cells).collect_vec()
    };
    let medians = match acceptance.groups.as_slice() {
        [] | [_] => vec![("median".into(), &acceptance.typical)],
        groups => groups
            .iter()
            .map(|group| (format!("median of {}", group.name), &group.typical))
            .collect(),
    };
    let medians = medians.into_iter().map(|(name, typical): (String, _)| {
        row(html! { i { (name) } }, html! {}, &|metric| {
            typical.get(metric).map(|typical: &Typical| typical.median)
        })
    });
    let rows = hosts(acceptance).map(|(index, (host, standing))| {
        let name = html! { span id=(anchor(index, shown)) { (host) } };
        row(name, badge(standing), &|metric| {
            acceptance.figures.get(host)?.get(metric).copied()
        })
    });
    let headings = chain!(
        ["host", "verdict"].map(String::from),
        metrics.iter().map(|metric| metric.name())
    );
    html! {
        @if acceptance.groups.len() > 1 {
            @for group in &acceptance.groups { p { "Group " b { (group.name) } ": " (list(&group.hosts)) } }
        }
        (table("figures wrapped", headings, chain!(medians, rows)))
    }
}

fn list(hosts: &[String]) -> String {
    compress(hosts.iter().map(String::as_str))
}

/// A row for each value of each item, with the hosts that have it.
fn inventory(acceptance: &Acceptance) -> Markup {
    let all = acceptance.inventory.iter().flat_map(|kind| {
        items(kind)
            .into_iter()
            .map(|item| (item, kind.hosts.clone()))
    });
    let rows = all
        .into_group_map()
        .into_iter()
        .sorted()
        .map(|((name, value), hosts)| [name, value, list(&hosts.concat())]);
    let counts = acceptance.counters.iter().map(|(host, counts)| {
        [
            host.clone(),
            counts
                .iter()
                .map(|(name, count)| format!("{name}: {count}"))
                .join(", "),
        ]
    });
    html! {
        @if !acceptance.inventory.is_empty() {
            h2 { "Inventory" }
            (table("", ["item", "value", "hosts"], rows))
        }
        @if !acceptance.counters.is_empty() {
            h3 { "Counters that were not zero at the end" }
            (table("", ["host", "counts"], counts))
        }
    }
}

fn settings(acceptance: &Acceptance) -> Markup {
    html! {
        @if let Some(settings) = &acceptance.settings {
            dl {
                dt { "Command" } dd { code { (settings.command) } }
                @if let Some(job) = &settings.job { dt { "Job" } dd { (job) } }
                @if let Some((file, hash)) = settings.contract.as_ref().zip(settings.contract_hash.as_ref()) {
                    dt { "Contract" } dd { (file.display()) " (XXH3 " (hash) ")" }
                }
                @for (name, path) in [("Baseline", &settings.baseline), ("Retest of", &settings.retest)] {
                    @if let Some(path) = path { dt { (name) } dd { (path.display()) } }
                }
                dt { "Time" } dd { (protocol::text::duration(acceptance.seconds)) }
            }
        }
    }
}

/// On paper only.
pub fn signatures() -> Markup {
    html! { div.signatures { @for party in ["centre", "vendor"] { p { "For the " (party) ": name, date and signature" } } } }
}
