//! A program's recorded MPI calls: who waited for whom, its defects, and where its time went.

use itertools::{Itertools, chain};
use maud::{Markup, html};
use plotters::prelude::{Color, Rectangle};
use protocol::diagnosis::{CallLine, Profile, TrafficMatrix, WaitGraph};
use protocol::text::{amount, bytes, percent, plural, time};

use super::axis::Axis;
use super::parts::table;
use super::plot::{Labels, chart, figure, rgb};
use crate::calls;
use crate::compare::{NamedSeries, caption};
use crate::sweep::Sweep;

const MOST_DEFECTS: usize = 200;
const MOST_CALLS: usize = 12;
/// Of the wait graph, in pixels.
const ROW: usize = 46;
const GUTTER: usize = 64;

/// A row for each group of ranks with an arrow to those it waits for, and then each group's last calls.
pub fn wait_graph(graph: &WaitGraph) -> Markup {
    let groups = graph.groups.iter().enumerate();
    let arrows = groups
        .clone()
        .flat_map(|(from, group)| group.waits_for.iter().map(move |&to| arrow(from, to)));
    let waits = graph.groups.iter().any(|group| !group.waits_for.is_empty());
    html! {
        h3 { @if waits { "Who waits for whom" } @else { "Where the ranks were" } }
        div.waits {
            @if waits { svg width=(GUTTER) height=(ROW * graph.groups.len()) aria-hidden="true" { @for arrow in arrows { (arrow) } } }
            ol {
                @for (index, group) in groups {
                    @let now = group.current.as_ref().map_or("outside MPI".into(), |line| format!("in {}", calls::call(line)));
                    li title=(now) {
                        b { (calls::ranks(group)) }
                        @if let Some(awaited) = calls::awaited(graph, index) { span.quiet { @if group.count == 1 { " waits" } @else { " wait" } " for " (awaited) } }
                        br; code { (now) }
                    }
                }
            }
        }
        h3 { "Last calls, oldest first" }
        dl.timeline {
            @for group in &graph.groups {
                dt { (calls::ranks(group)) }
                dd {
                    @for (line, is_pending) in calls::earlier_calls(group).iter().tail(MOST_CALLS) { (chip(line, if *is_pending { "pending" } else { "done" })) }
                    @if let Some(line) = &group.current { (chip(line, "current")) }
                }
            }
        }
        p.quiet { "Each row is its group's first rank. Dashed calls were still under way, and the rank was in the red one." }
    }
}

/// Leaves a row above its middle and arrives below, so that two rows that wait for each other show two arrows.
fn arrow(from: usize, to: usize) -> Markup {
    let (start, end) = (from * ROW + ROW / 2 - 10, to * ROW + ROW / 2 + 6);
    let bend = GUTTER.saturating_sub(30 + 12 * from.abs_diff(to));
    let (right, head) = (GUTTER - 2, GUTTER - 9);
    html! {
        path d=(format!("M{right} {start}C{bend} {start} {bend} {end} {head} {end}")) {}
        polygon points=(format!("{right},{end} {head},{} {head},{}", end - 4, end + 4)) {}
    }
}

fn chip(line: &CallLine, state: &str) -> Markup {
    html! {
        span class=(state) {
            b { (chain!([line.call.clone()], calls::times(line)).join(" ")) }
            @for part in line.place.iter().chain([&line.detail]).filter(|part| !part.is_empty()) { small { (part) } }
        }
    }
}

pub fn defects(sweep: &Sweep) -> Markup {
    let defects = calls::defects(sweep);
    html! {
        @if !defects.is_empty() {
            h2 { "Defects in the use of MPI" }
            ul { @for (counts, defect) in defects.iter().take(MOST_DEFECTS) { li { b { "At " (counts) ": " } (defect.text) } } }
        }
    }
}

/// The largest passing run of each series.
pub fn profiles(compared: &[NamedSeries]) -> Markup {
    let profiles = compared
        .iter()
        .filter_map(|named| Some((named, calls::largest_profile(&named.series)?)));
    html! {
        @for (named, (ranks, outcome, profile)) in profiles {
            h2 { "MPI calls at " (plural(ranks, "rank")) @if compared.len() > 1 { " in " (named.name) } }
            p {
                (percent(calls::share_in_mpi(profile))) " of the time from MPI_Init to MPI_Finalize is in MPI, as a mean over the ranks."
                @if outcome.oversubscribed || outcome.was_disturbed() { " The ranks had no cores to themselves, so much of that is waiting for a turn." }
            }
            (sites(profile))
            div.plots { (matrix(named, ranks, &profile.traffic)) }
        }
    }
}

fn sites(profile: &Profile) -> Markup {
    let rows = profile.sites.iter().map(|site| {
        let share = percent(calls::share_of_site(profile, site));
        [
            site.call.clone(),
            site.place.clone().unwrap_or_default(),
            amount(site.calls as f64),
            time(site.seconds),
            share,
        ]
    });
    html! { @if !profile.sites.is_empty() { (table("", ["call", "made at", "calls", "time a rank", "share"], rows)) } }
}

fn matrix(named: &NamedSeries, ranks: u32, traffic: &TrafficMatrix) -> Markup {
    let shades = [0x08468b, 0x2b7bba, 0x7fb8dc, 0xc6dcef].map(rgb);
    let Some(most) = traffic.cells.iter().map(|&(.., bytes)| bytes).max() else {
        return html! {};
    };
    // Each shade spans a factor of four.
    let limit = |shade: usize| most >> (2 * shade);
    let shade = |bytes| {
        (0..shades.len())
            .rfind(|&shade| bytes <= limit(shade))
            .unwrap_or(0)
    };
    let used = traffic
        .cells
        .iter()
        .map(|&(.., bytes)| shade(bytes))
        .sorted()
        .dedup();
    let legend = used
        .map(|shade| (format!("up to {}", bytes(limit(shade))), shades[shade]))
        .collect_vec();
    let each = traffic.ranks_per_cell.max(1);
    let names = (0..ranks)
        .step_by(each as usize)
        .map(|rank| rank.to_string())
        .collect_vec();
    let square = format!(
        "Bytes sent point to point in the whole run; a square is {} a side.",
        plural(each, "rank")
    );
    let labels = Labels {
        title: format!("Who sends to whom at {}", plural(ranks, "rank")),
        caption: chain!(caption([named]), [square]).collect(),
    };
    figure(&labels, &legend, 380, |area| {
        let (x, y) = (
            Axis::bands("receiving rank", &names, 8),
            Axis::bands("sending rank", &names, 16),
        );
        chart(area, x, y.reversed())?.draw_series(traffic.cells.iter().map(
            |&(from, to, _, bytes)| {
                let (x, y) = (f64::from(to), f64::from(from));
                Rectangle::new(
                    [(x + 0.03, y + 0.03), (x + 0.97, y + 0.97)],
                    shades[shade(bytes)].filled(),
                )
            },
        ))?;
        Ok(())
    })
}
