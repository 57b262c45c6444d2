//! Retests bad pairs against good partners, and only then blames hosts and links.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::probe::Rounds;

use super::contract::shortfall;
use super::norm::{Norm, better, is_worse, quantile, worse};
use super::pair_table::{Diagnosis, Ends, METRICS, PairTable, Try, Yardstick, ends};
use super::pairs::{MOST_LISTED, Meetings};
use super::session::{HostId, Session};

/// The tries that a pair gets in each retest.
const TRIES: usize = 3;

/// The partners that a suspect host is retested with, and the good pairs that run beside them.
const PARTNERS: usize = 3;
const CONTROLS: usize = 3;

/// Longer than at first, so that a pair that is only slow is not called dead.
pub const SLOT: Duration = Duration::from_secs(2);

/// A few good pairs can differ so much in a bad moment that their noise would excuse any speed.
const MOST_NOISE: f64 = 0.3;

/// Holds tries to the norm, or to that of the good pairs `beside` them where these are slower:
/// then it is the moment that is bad. The contract counts if the usual pair meets it.
pub fn yardstick(session: &Session, norms: &[Norm], beside: &[Norm]) -> Yardstick {
    let limit = |(index, norm): (usize, &Norm)| {
        let metric = norm.metric;
        let now = beside.get(index).map(|now| {
            Norm {
                noise: now.noise.min(MOST_NOISE).max(norm.noise),
                ..*now
            }
            .limit()
        });
        let limit = now.map_or(norm.limit(), |now| worse(metric, now, norm.limit()));
        let promised = session
            .plan
            .contract
            .bound(metric)
            .filter(|&bound| !is_worse(metric, norm.median, bound));
        (
            *norm,
            promised.map_or(limit, |bound| better(metric, bound, limit)),
        )
    };
    norms.iter().enumerate().map(limit).collect()
}

fn diagnose(session: &Session, table: &PairTable) -> Diagnosis {
    table.diagnose(&session.hosts.iter().map(|host| !host.dropped).collect_vec())
}

pub fn retest(session: &mut Session, meetings: &mut Meetings, usual: &[Norm]) -> Result<()> {
    loop {
        let diagnosis = diagnose(session, &meetings.table);
        let wanted = wanted(&meetings.table, &diagnosis);
        if wanted.is_empty() {
            return Ok(());
        }
        let accused: BTreeSet<_> = diagnosis.hosts.iter().map(|suspect| suspect.0).collect();
        let is_good = |host: &HostId| session.is_usable(*host) && !accused.contains(host);
        let good = meetings
            .table
            .pairs
            .iter()
            .filter(|(ends, pair)| ends.iter().all(is_good) && !pair.is_bad());
        let good = good.map(|(ends, _)| *ends).take(MOST_LISTED).collect_vec();
        retest_pairs(session, meetings, usual, &wanted, &good)?;
    }
}

/// The bad pairs that are not yet confirmed. For a suspect host a few partners will do, as long
/// as none of its retests has passed.
fn wanted(table: &PairTable, diagnosis: &Diagnosis) -> Vec<Ends> {
    let retested_well = table
        .pairs
        .iter()
        .filter(|(_, pair)| pair.retests > 0 && !pair.is_bad());
    let in_doubt: BTreeSet<_> = retested_well.flat_map(|(ends, _)| *ends).collect();
    let mut wanted = diagnosis.links.clone();
    for (index, (host, partners, _)) in diagnosis.hosts.iter().enumerate() {
        // Suspects take different partners, so that they can be retested in the same rounds.
        let turn = partners
            .iter()
            .cycle()
            .skip(index * PARTNERS % partners.len().max(1))
            .take(partners.len());
        let pairs = turn.map(|&partner| ends(*host, partner));
        let begun_first = pairs.sorted_by_key(|ends| std::cmp::Reverse(table.pairs[ends].retests));
        wanted.extend(begun_first.take(if in_doubt.contains(host) {
            usize::MAX
        } else {
            PARTNERS
        }));
    }
    wanted.retain(|ends| !table.pairs[ends].is_retested());
    wanted.truncate(MOST_LISTED / TRIES - CONTROLS);
    wanted
}

/// Retests as many of `pairs` as can share a launch, beside some of the `good` ones.
fn retest_pairs(
    session: &mut Session,
    meetings: &mut Meetings,
    usual: &[Norm],
    pairs: &[Ends],
    good: &[Ends],
) -> Result<()> {
    let mut hosts = Vec::new();
    let mut admit = |ends: &Ends| {
        let joined = hosts
            .iter()
            .chain(ends)
            .copied()
            .sorted()
            .dedup()
            .collect_vec();
        let fits = ends.iter().all(|&host| session.is_usable(host))
            && (hosts.is_empty() || session.clash(&joined).is_none());
        if fits {
            hosts = joined;
        }
        fits
    };
    let pairs = pairs.iter().copied().filter(&mut admit).collect_vec();
    if pairs.is_empty() {
        return Ok(());
    }
    let controls = good
        .iter()
        .copied()
        .filter(admit)
        .take(CONTROLS)
        .collect_vec();
    let ranks = pairs
        .iter()
        .chain(&controls)
        .map(|ends| ends.map(|host| hosts.partition_point(|&other| other < host) as u32));
    let rounds = vec![disjoint_rounds(ranks); TRIES].concat();
    let (job, outcome, tries) = meetings.launch(session, &hosts, Rounds::Listed(rounds), SLOT)?;
    let (beside, mut tries): (Vec<Try>, Vec<Try>) = tries
        .into_iter()
        .partition(|each| controls.contains(&each.ends) && !each.is_wrong());
    // A lost host spoils its partners' later rounds.
    let lost_a_host = !hosts.iter().all(|&host| session.is_usable(host));
    if lost_a_host || (tries.is_empty() && session.keep_apart(&outcome)) {
        return Ok(());
    }
    if !outcome.passed() {
        session.wonder_at(&job, &hosts, &outcome);
    }
    match *pairs {
        _ if !tries.is_empty() => {}
        [only] if controls.is_empty() => tries.push(meetings.failed_launch(only)),
        [_] => return retest_pairs(session, meetings, usual, &pairs, &[]),
        _ => {
            return pairs
                .chunks(pairs.len().div_ceil(2))
                .try_for_each(|half| retest_pairs(session, meetings, usual, half, good));
        }
    }
    let norm = |(index, metric)| {
        Norm::of(
            metric,
            beside
                .iter()
                .filter_map(|each| Some(f64::from(each.figures()?[index]))),
        )
    };
    let mut yardstick = yardstick(
        session,
        usual,
        &METRICS
            .into_iter()
            .enumerate()
            .filter_map(norm)
            .collect_vec(),
    );
    if beside.is_empty() {
        // A pair is only slow beside one that is not.
        yardstick.retain(|(norm, _)| norm.metric == Metric::Loss);
    }
    for tries in tries
        .into_iter()
        .into_group_map_by(|each| each.ends)
        .values()
    {
        meetings.table.add_retest(tries, &yardstick);
    }
    Ok(())
}

/// Puts each pair in the first round that both its ranks have free.
fn disjoint_rounds(pairs: impl Iterator<Item = [u32; 2]>) -> Vec<Vec<[u32; 2]>> {
    let mut rounds: Vec<Vec<[u32; 2]>> = Vec::new();
    for pair in pairs {
        match rounds
            .iter_mut()
            .find(|round| !round.as_flattened().iter().any(|rank| pair.contains(rank)))
        {
            Some(round) => round.push(pair),
            None => rounds.push(vec![pair]),
        }
    }
    rounds
}

fn is_confirmed(table: &PairTable, ends: &Ends) -> bool {
    table.pairs[ends].wrong || table.pairs[ends].is_retested()
}

/// What went wrong with a bad pair, and the folder that shows it.
fn story(meetings: &Meetings, ends: &Ends) -> (String, Option<String>) {
    let pair = &meetings.table.pairs[ends];
    let complaint = pair
        .complaint
        .as_deref()
        .expect("a bad pair has a complaint");
    (
        format!(
            "{complaint}; {} of {} tries were bad",
            pair.bad_tries, pair.tries
        ),
        meetings.evidence[complaint.launch()].clone(),
    )
}

/// Blames the hosts that are confirmed, and returns the bad pairs that no suspect host explains.
pub fn blame_hosts(session: &mut Session, meetings: &Meetings) -> Vec<Ends> {
    let table = &meetings.table;
    let Diagnosis { hosts, links } = diagnose(session, table);
    let mut unconfirmed = Vec::new();
    let nothing_works = table.pairs.len() > 1 && table.pairs.values().all(|pair| pair.is_bad());
    if let Some(ends) = table
        .pairs
        .keys()
        .find(|ends| nothing_works && is_confirmed(table, ends))
    {
        let (story, evidence) = story(meetings, ends);
        session.fail(
            &[],
            format!(
                "no pair of hosts works; between {}: {story}",
                session.names(ends).join(" and ")
            ),
            evidence,
        );
        session
            .hosts
            .iter_mut()
            .for_each(|host| (host.dropped, host.untested) = (true, true));
        return Vec::new();
    }
    for (host, partners, met) in hosts {
        let confirmed = partners
            .iter()
            .filter(|&&partner| is_confirmed(table, &ends(host, partner)))
            .collect_vec();
        let Some(&&example) = confirmed
            .iter()
            .max_by_key(|&&&partner| table.pairs[&ends(host, partner)].retests)
            .filter(|_| confirmed.len() >= partners.len().min(2))
        else {
            unconfirmed.push(host);
            continue;
        };
        let (story, evidence) = story(meetings, &ends(host, example));
        let reason = format!(
            "fails with {} of {met} good partners. With {}: {story}",
            partners.len(),
            session.host(example).name
        );
        session.fail(&[host], reason, evidence);
        session.host_mut(host).dropped = true;
    }
    leave_untested(session, unconfirmed);
    links
}

/// Blames the links that are confirmed, but not for the slowness of a host that was blamed since.
pub fn blame_links(session: &mut Session, meetings: &Meetings, links: Vec<Ends>) {
    let mut unconfirmed = Vec::new();
    for ends in links {
        let pair = &meetings.table.pairs[&ends];
        let is_only_slow = pair.best.is_some() && !pair.wrong;
        if session.links.contains(&ends)
            || is_only_slow
                && ends
                    .iter()
                    .any(|&host| session.host(host).failed && session.host(host).dropped)
        {
            continue;
        }
        if is_confirmed(&meetings.table, &ends) {
            let (story, evidence) = story(meetings, &ends);
            session.fail(&ends, story, evidence);
        } else {
            unconfirmed.extend(ends);
        }
    }
    leave_untested(session, unconfirmed);
}

fn leave_untested(session: &mut Session, suspects: Vec<HostId>) {
    let suspects = suspects.into_iter().sorted().dedup().collect_vec();
    if !suspects.is_empty() {
        session.skip(format!(
            "{}: suspect, but not retested against good partners",
            session.list(&suspects)
        ));
    }
    for host in suspects {
        session.host_mut(host).untested = true;
    }
}

/// Gives each host the median of its pairs, and holds that against the contract and the baseline.
pub fn judge_figures(session: &mut Session, table: &PairTable, norms: &[Norm]) {
    let mut figures: BTreeMap<HostId, Vec<([f32; 3], bool)>> = BTreeMap::new();
    for (&[a, b], pair) in &table.pairs {
        for (host, partner) in [(a, b), (b, a)] {
            if session.is_usable(partner) && !(pair.is_bad() && session.is_usable(host)) {
                figures
                    .entry(host)
                    .or_default()
                    .extend(pair.best.map(|best| (best, pair.is_tcp)));
            }
        }
    }
    session
        .found
        .typical
        .extend(norms.iter().map(|norm| (norm.metric, norm.typical())));
    for host in 0..session.hosts.len() as HostId {
        let own = figures.remove(&host).unwrap_or_default();
        session.host_mut(host).untested |= own.is_empty();
        for (index, (metric, norm)) in METRICS.into_iter().zip(norms).enumerate() {
            let mut values = own
                .iter()
                .filter(|&&(_, is_tcp)| is_tcp || metric != Metric::Loss)
                .map(|(figures, _)| f64::from(figures[index]))
                .collect_vec();
            let Some(median) = quantile(metric, &mut values, 0.5) else {
                continue;
            };
            session.host_mut(host).figures.insert(metric, median);
            if let Some(reason) = shortfall(session.plan, &session.host(host).name, median, norm)
                .filter(|_| session.is_usable(host))
            {
                session.fail(
                    &[host],
                    format!(
                        "{reason}; the median of {}",
                        protocol::text::plural(own.len(), "pair")
                    ),
                    None,
                );
            }
        }
    }
}
