//! What a series of points shows, in words.

use itertools::Itertools;
use protocol::text::{amount, percent, plural};

use super::point::{Doubt, Kind, Point, WIDEST_SPREAD};
use crate::sweep::rank_counts;

/// Below this efficiency, more ranks are no longer worth their cost.
pub const WORTHWHILE: f64 = 0.7;
/// A weak series whose work a rank varies by more than this factor is only roughly one.
const EVEN_WORK: f64 = 1.5;

pub fn uneven_work(kind: Kind, points: &[Point]) -> Option<String> {
    let each = points
        .iter()
        .map(|point| point.work / f64::from(point.ranks));
    let (least, most) = each.minmax().into_option()?;
    match kind {
        Kind::Strong => Some(format!(
            "The mesh came to {} unknowns at every count, so this is no weak scaling.",
            amount(points[0].work)
        )),
        Kind::Weak => (most > EVEN_WORK * least).then(|| format!(
            "The mesh gave from {} to {} unknowns a rank, so times do not compare; efficiency is of unknowns a second.",
            amount(least),
            amount(most)
        )),
    }
}

pub fn finding(kind: Kind, points: &[Point]) -> String {
    let ranks = |point: &Point| plural(point.ranks, "rank");
    let (reliable, doubtful): (Vec<_>, Vec<_>) =
        points.iter().partition(|point| point.doubt.is_none());
    let (base, last) = match (points, reliable.as_slice()) {
        (_, &[base, .., last]) => (base, last),
        ([only], _) => {
            return format!(
                "Only {} gave a time that counts, so there is no scaling curve.",
                ranks(only)
            );
        }
        _ if doubtful
            .iter()
            .all(|point| point.doubt == Some(Doubt::TooShort)) =>
        {
            return "The times are too short to say how it scales: give a larger problem, and --repeat 5.".into();
        }
        _ if doubtful
            .iter()
            .any(|point| point.doubt == Some(Doubt::Disturbed)) =>
        {
            return "Other processes held the cores, so the times do not say how it scales.".into();
        }
        _ => {
            return format!(
                "The repeats spread by more than {}, too much to say how it scales: try a quieter machine, or a larger problem.",
                percent(WIDEST_SPREAD)
            );
        }
    };
    let limit = percent(WORTHWHILE);
    let mut finding = format!("{} against {}: efficiency ", kind.name(), ranks(base));
    let (at_last, last_ranks) = (percent(last.efficiency), ranks(last));
    match reliable.iter().find(|point| point.efficiency < WORTHWHILE) {
        None => finding += &format!("stays at {limit} or more, and is {at_last} at {last_ranks}"),
        Some(fall) => {
            let efficiency = percent(fall.efficiency.min(WORTHWHILE - 0.01));
            finding += &format!("falls under {limit} at {} ({efficiency})", ranks(fall));
            finding.extend(growth(base, fall).map(|cause| format!(", where {cause}")));
            if last.efficiency >= WORTHWHILE {
                finding += &format!("; it is back at {at_last} on {last_ranks}");
            }
        }
    }
    if !doubtful.is_empty() {
        let counts = rank_counts(doubtful.iter().map(|point| point.ranks));
        finding += &format!(". The times at {counts} are too short or too noisy to count");
    }
    let is_repeated = points.iter().any(|point| point.repeats > 1);
    finding
        + if is_repeated {
            "."
        } else {
            ". Each count ran once; --repeat 5 would show the spread."
        }
}

fn growth(base: &Point, point: &Point) -> Option<String> {
    let parts = base.split?.shares().into_iter().zip(point.split?.shares());
    let parts = parts.map(|((name, from), (_, to))| (name, from, to));
    let (name, from, to) = parts.max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)))?;
    let mut cause = match to - from < 0.02 {
        true => "every part slows alike".into(),
        false => format!(
            "the share of {name} grows from {} to {}",
            percent(from),
            percent(to)
        ),
    };
    if let Some((from, to)) = base
        .iterations
        .zip(point.iterations)
        .filter(|(from, to)| *to > from + from / 10)
    {
        cause += &format!(" and iterations from {from} to {to}");
    }
    let before = |site| {
        base.sites
            .iter()
            .find(|(other, _)| other == site)
            .map_or(0.0, |found| found.1)
    };
    let sites = point
        .sites
        .iter()
        .map(|(site, share)| (site, before(site), *share));
    let grown = sites.max_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)));
    if let Some((site, from, to)) = grown.filter(|(_, from, to)| to - from >= 0.02) {
        cause += &format!(
            "; {site} grows most, from {} to {}",
            percent(from),
            percent(to)
        );
    }
    Some(cause)
}
