//! An acceptance run: its hosts, its failures and the map of its pairs.

use itertools::{Itertools, chain};
use maud::{Markup, html};
use protocol::acceptance::{Acceptance, Metric};

use super::heat_map;
use super::parts::{Shown, badge, copyable, strip, table, tile};
use protocol::text::{percent, time};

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

pub fn render(acceptance: &Acceptance, shown: Shown) -> Markup {
    let failures = acceptance.failures.iter().map(|failure| {
        let evidence = html! { @if let Some(path) = &failure.evidence { (shown.file(path)) } };
        [
            html! { b { (failure.subject()) } },
            html! { (failure.stage) },
            html! { (failure.reason) },
            evidence,
        ]
    });
    let stages = acceptance.stages.iter().map(|stage| {
        [
            stage.name.clone(),
            stage.launches.to_string(),
            time(stage.seconds),
            stage.summary.clone(),
        ]
    });
    let pairs = acceptance.pairs;
    html! {
        @if !acceptance.failures.is_empty() {
            h2 { "Failures" }
            (table("", ["where", "stage", "what", "evidence"], failures))
        }
        @if !acceptance.exclude.is_empty() { p { "To keep jobs away: " code { "--exclude=" (acceptance.exclude) } } }
        @if !acceptance.drain.is_empty() {
            p { "To drain them (Shakedown never runs these):" }
            (copyable(&acceptance.drain.join("\n")))
        }
        @for note in &acceptance.notes { p.note { (note) } }
        @if pairs.tested > 0 {
            h2 { "Links" }
            p {
                (pairs.tested) " of " (pairs.total) " pairs were tried (" (percent(pairs.share)) ")."
                @if acceptance.pair_map.labels.len() < acceptance.hosts.len() { " A square that stands for several pairs shows the worst." }
            }
            div.plots {
                (heat_map::render(&acceptance.pair_map, Metric::Bandwidth, |cell| cell.bandwidth))
                (heat_map::render(&acceptance.pair_map, Metric::Latency, |cell| cell.latency))
            }
        }
        h2 { "Hosts" }
        (figures(acceptance, shown))
        h2 { "Stages" }
        (table("", ["stage", "launches", "time", "covered"], stages))
        @if !acceptance.not_tested.is_empty() {
            h3 { "Not tested" }
            ul { @for gap in &acceptance.not_tested { li { (gap) } } }
        }
    }
}

fn figures(acceptance: &Acceptance, shown: Shown) -> Markup {
    let metrics = acceptance.typical.keys().chain(
        acceptance
            .figures
            .values()
            .flat_map(|figures| figures.keys()),
    );
    let metrics = metrics.copied().sorted().dedup().collect_vec();
    let row = |name: Markup, verdict: Markup, value: &dyn Fn(&Metric) -> Option<f64>| {
        let cells = metrics
            .iter()
            .map(|metric| html! { (value(metric).map_or("-".into(), |value| metric.show(value))) });
        chain!([name, verdict], cells).collect_vec()
    };
    let typical = row(html! { i { "median" } }, html! {}, &|metric| {
        Some(acceptance.typical.get(metric)?.median)
    });
    let rows = hosts(acceptance).map(|(index, (host, standing))| {
        let name = html! { span id=(anchor(index, shown)) { (host) } };
        row(name, badge(standing), &|metric| {
            acceptance.figures.get(host)?.get(metric).copied()
        })
    });
    table(
        "figures",
        chain!(
            ["host", "verdict"],
            metrics.iter().map(|metric| metric.name())
        ),
        chain!([typical], rows),
    )
}
