//! Finds a host whose link is slow by less than the noise of any one pair.
//!
//! When all pairs talk at once they slow each other, by chance. But a sound host sometimes gets
//! its full speed, and a limited one never does.

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric::Bandwidth;
use protocol::probe::Rounds;

use super::job::evidence;
use super::norm::{Norm, quantile};
use super::pair_table::{Ends, Try, ends};
use super::pairs::{MOST_LISTED, Meetings};
use super::session::{HostId, Session};
use super::suspects::SLOT;

/// A suspect gets this many launches, each with this many tries for each pair.
const RETESTS: usize = 3;
const TRIES: usize = 3;

/// A suspect and two good hosts. Their three pairs can only take turns, so none slows another.
type Triangle = [HostId; 3];

pub fn retest(session: &mut Session, meetings: &mut Meetings, bad_links: &[Ends]) -> Result<()> {
    let mut of_host = vec![Vec::new(); session.hosts.len()];
    for (ends, pair) in &meetings.table.pairs {
        if let Some([_, bandwidth, _]) = pair
            .best
            .filter(|_| !pair.is_bad() && ends.iter().all(|&host| session.is_usable(host)))
        {
            ends.iter()
                .for_each(|&host| of_host[host as usize].push(f64::from(bandwidth)));
        }
    }
    let ceilings = (0..)
        .zip(&mut of_host)
        .filter_map(|(host, values)| Some((host, quantile(Bandwidth, values, 0.25)?)))
        .collect_vec();
    let Some(norm) = Norm::of(Bandwidth, ceilings.iter().map(|ceiling| ceiling.1)) else {
        return Ok(());
    };
    let limit = Norm { noise: 0.0, ..norm }.limit();
    let suspects = ceilings
        .iter()
        .filter(|ceiling| ceiling.1 < limit)
        .map(|ceiling| ceiling.0)
        .collect_vec();
    let has_bad_link = |host: &HostId| {
        bad_links
            .iter()
            .chain(&session.links)
            .any(|ends| ends.contains(host))
    };
    let good = ceilings
        .iter()
        .filter(|ceiling| ceiling.1 >= limit)
        .map(|ceiling| ceiling.0)
        .filter(|host| !has_bad_link(host))
        .collect_vec();
    let side_by_side = (good.len() / 2).min(MOST_LISTED / (3 * TRIES));
    for suspects in suspects.chunks(side_by_side.max(1)) {
        let mut triangles: Vec<Triangle> = suspects
            .iter()
            .zip(good.iter().tuples())
            .map(|(&suspect, (&a, &b))| [suspect, a, b])
            .collect();
        let mut tries = Vec::new();
        for _ in 0..RETESTS {
            if !triangles.is_empty() {
                tries.extend(play(session, meetings, &triangles)?);
            }
            triangles.retain(|&triangle| {
                triangle.iter().all(|&host| session.is_usable(host))
                    && best(triangle, &tries).is_some_and(|best| best < limit)
            });
        }
        for triangle in triangles {
            if let Some(reason) = shortfall(session, triangle, &tries) {
                session.fail(
                    &triangle[..1],
                    reason,
                    meetings.evidence.last().cloned().flatten(),
                );
                session.host_mut(triangle[0]).dropped = true;
            }
        }
    }
    Ok(())
}

fn play(
    session: &mut Session,
    meetings: &mut Meetings,
    triangles: &[Triangle],
) -> Result<Vec<Try>> {
    let hosts = triangles
        .as_flattened()
        .iter()
        .copied()
        .sorted()
        .collect_vec();
    let rank = |host| hosts.partition_point(|&other| other < host) as u32;
    let side = |turn: usize| {
        triangles
            .iter()
            .map(|corners| [turn, turn + 1].map(|corner| rank(corners[corner % 3])))
            .collect()
    };
    let (job, outcome, tries) = meetings.launch(
        session,
        &hosts,
        Rounds::Listed((0..3 * TRIES).map(side).collect()),
        SLOT,
    )?;
    if !outcome.passed() {
        session.wonder_at(&job, &hosts, &outcome);
    }
    for each in tries.iter().filter(|each| each.is_wrong()) {
        if !session.links.contains(&each.ends) {
            let reason = "a message arrived with wrong data while its speed was measured again";
            session.fail(&each.ends, reason.into(), evidence(&outcome));
        }
    }
    Ok(tries)
}

fn bandwidths(tries: &[Try], a: HostId, b: HostId) -> impl Iterator<Item = f64> {
    let between = tries.iter().filter(move |each| each.ends == ends(a, b));
    between.filter_map(|each| Some(f64::from(each.figures()?[1])))
}

fn best([suspect, a, b]: Triangle, tries: &[Try]) -> Option<f64> {
    bandwidths(tries, suspect, a)
        .chain(bandwidths(tries, suspect, b))
        .reduce(f64::max)
}

/// Why the suspect's best try falls short of what the two others reach with each other, if it does.
fn shortfall(session: &Session, triangle @ [_, a, b]: Triangle, tries: &[Try]) -> Option<String> {
    let median = quantile(Bandwidth, &mut bandwidths(tries, a, b).collect_vec(), 0.25)?;
    let (norm, best) = (
        Norm {
            metric: Bandwidth,
            median,
            noise: 0.0,
        },
        best(triangle, tries)?,
    );
    let (partners, count) = (session.names(&[a, b]).join(" and "), 2 * TRIES * RETESTS);
    (best < norm.limit()).then(|| {
        format!(
            "{}; the best of {count} tries alone with {partners}",
            norm.complaint(best, norm.limit())
        )
    })
}
