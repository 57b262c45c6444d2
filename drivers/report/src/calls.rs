//! What the record of a program's MPI calls shows, in words.

use itertools::{Itertools, chain};
use protocol::diagnosis::{CallGroup, CallLine, Defect, Profile, SiteProfile, WaitGraph};
use protocol::outcome::Outcome;
use protocol::text::{list, percent, plural};

use crate::sweep::{Series, Sweep, rank_counts};

/// More than these are left to the page.
const MOST_GROUPS: usize = 5;
const MOST_CALLS: usize = 3;
const MOST_SITES: usize = 3;

/// "MPI_Recv at halo.f90:47".
pub fn site(call: &str, place: Option<&String>) -> String {
    place.map_or(call.into(), |place| format!("{call} at {place}"))
}

/// "MPI_Recv at halo.f90:47 (8 doubles from rank 4, tag 9)".
pub fn call(line: &CallLine) -> String {
    let detail = (!line.detail.is_empty()).then(|| format!("({})", line.detail));
    chain!([site(&line.call, line.place.as_ref())], times(line), detail).join(" ")
}

pub fn times(line: &CallLine) -> Option<String> {
    (line.times > 1).then(|| format!("×{}", line.times))
}

/// "rank 3", "ranks 0-2".
pub fn ranks(group: &CallGroup) -> String {
    let ranks = protocol::text::shortened(&group.ranks, 24);
    format!(
        "{} {ranks}",
        if group.count == 1 { "rank" } else { "ranks" }
    )
}

/// "rank 3 and ranks 0-2"; `None` if the group waits for nobody.
pub fn awaited(graph: &WaitGraph, index: usize) -> Option<String> {
    let name = |&other: &usize| match other == index {
        true => Some("each other".into()),
        false => graph.groups.get(other).map(ranks),
    };
    let awaited = &graph.groups[index].waits_for;
    let more = awaited.len().checked_sub(3).filter(|&more| more > 0);
    let names = chain!(
        awaited.iter().take(3).filter_map(name),
        more.map(|more| plural(more, "other group"))
    );
    Some(list(&names.collect_vec(), "and")).filter(|names| !names.is_empty())
}

/// The calls before the current one, oldest first, each with whether it is still under way.
/// The record lists a blocking call among the last and the pending ones too.
pub fn earlier_calls(group: &CallGroup) -> Vec<(CallLine, bool)> {
    let is_same = |a: &CallLine, b: &CallLine| (&a.call, &a.place) == (&b.call, &b.place);
    let is_current = |line: &CallLine| {
        group
            .current
            .as_ref()
            .is_some_and(|current| is_same(current, line))
    };
    let mut calls = group
        .last_calls
        .iter()
        .map(|line| (line.clone(), false))
        .collect_vec();
    if let Some((last, _)) = calls.last_mut().filter(|(last, _)| is_current(last)) {
        last.times = last.times.saturating_sub(1);
    }
    calls.retain(|(line, _)| line.times > 0);
    for pending in group.pending.iter().rev().filter(|line| !is_current(line)) {
        match calls
            .iter_mut()
            .rfind(|(line, is_pending)| !is_pending && is_same(line, pending))
        {
            Some((_, is_pending)) => *is_pending = true,
            None => calls.insert(0, (pending.clone(), true)),
        }
    }
    calls
}

/// For each group of ranks, whom it waits for and in which call, and under that its last calls.
pub fn wait_graph(graph: &WaitGraph) -> Vec<String> {
    let shown = &graph.groups[..graph.groups.len().min(MOST_GROUPS)];
    let heads = shown
        .iter()
        .enumerate()
        .map(|(index, group)| chain!([ranks(group)], awaited(graph, index)).join(" -> "));
    let heads = heads.collect_vec();
    let width = heads
        .iter()
        .map(|head| head.chars().count())
        .max()
        .unwrap_or(0);
    let lines = shown.iter().zip(heads).flat_map(|(group, head)| {
        let now = group
            .current
            .as_ref()
            .map_or("outside MPI".into(), |line| format!("in {}", call(line)));
        let last = earlier_calls(group).into_iter().tail(MOST_CALLS);
        let last = last
            .map(|(line, _)| {
                chain!([site(&line.call, line.place.as_ref())], times(&line)).join(" ")
            })
            .join(", ");
        let last = (!last.is_empty()).then(|| format!("{:width$}  after {last}", ""));
        chain!([format!("{head:width$}  {now}")], last)
    });
    let more = graph.groups[shown.len()..]
        .iter()
        .map(|group| group.count)
        .sum::<u32>();
    lines
        .chain((more > 0).then(|| format!("and {} elsewhere", plural(more, "rank"))))
        .collect()
}

pub fn share_in_mpi(profile: &Profile) -> f64 {
    profile.times.in_mpi() / profile.times.total().max(f64::MIN_POSITIVE)
}

pub fn share_of_site(profile: &Profile, site: &SiteProfile) -> f64 {
    site.seconds / profile.times.total().max(f64::MIN_POSITIVE)
}

/// The profile of the largest count that passed. One that shared cores is the last resort, since
/// its ranks wait for each other's turn.
pub fn largest_profile<'a>(series: &Series<'a>) -> Option<(u32, &'a Outcome, &'a Profile)> {
    let passes = series.outcomes().filter(|(_, outcome)| outcome.passed());
    let profiles =
        passes.filter_map(|(ranks, outcome)| Some((ranks, outcome, outcome.profile.as_ref()?)));
    profiles.max_by_key(|&(ranks, outcome, _)| (ranks > 1, !outcome.oversubscribed, ranks))
}

/// Where the time in MPI goes, at the largest count that had a core for each rank to itself.
pub fn time_in_mpi(series: &Series) -> Option<String> {
    let (ranks, _, profile) = largest_profile(series).filter(|(ranks, outcome, _)| {
        *ranks > 1 && !outcome.oversubscribed && !outcome.was_disturbed()
    })?;
    let sites = profile
        .sites
        .iter()
        .take(MOST_SITES)
        .filter(|each| share_of_site(profile, each) >= 0.005);
    let sites = sites.map(|each| {
        format!(
            "{} in {}",
            percent(share_of_site(profile, each)),
            site(&each.call, each.place.as_ref())
        )
    });
    let share = format!(
        "At {}, {} of the time is in MPI",
        plural(ranks, "rank"),
        percent(share_in_mpi(profile))
    );
    Some(
        chain!(
            [share],
            Some(sites.format(", ").to_string()).filter(|sites| !sites.is_empty())
        )
        .join(": ")
            + ".",
    )
}

/// Each misuse of MPI once, with the counts that showed it. That which explains a failure is left out.
pub fn defects<'a>(sweep: &Sweep<'a>) -> Vec<(String, &'a Defect)> {
    let runs = sweep.series.iter().flat_map(Series::outcomes);
    let found = runs.flat_map(|(ranks, outcome)| {
        let others = outcome
            .defects
            .iter()
            .filter(|defect| !outcome.explanation.contains(&defect.text));
        others.map(move |defect| ((defect.kind, &defect.sources), (ranks, defect)))
    });
    let kinds = found
        .into_group_map()
        .into_iter()
        .sorted_by_key(|&(key, _)| key);
    kinds
        .map(|(_, runs)| (rank_counts(runs.iter().map(|run| run.0)), runs[0].1))
        .collect()
}
