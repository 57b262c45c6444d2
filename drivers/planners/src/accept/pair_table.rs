//! What is known of each pair of hosts, and whether the bad pairs point to hosts or to links.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use protocol::acceptance::Metric;
use protocol::probe::Exchange;

use super::norm::{Norm, better, is_worse, quantile};
use super::session::HostId;

pub const METRICS: [Metric; 3] = [Metric::Loss, Metric::Bandwidth, Metric::Latency];

/// Two hosts, the lower first.
pub type Ends = [HostId; 2];

pub fn ends(a: HostId, b: HostId) -> Ends {
    [a.min(b), a.max(b)]
}

/// One meeting of a pair.
#[derive(Clone, Copy)]
pub struct Try {
    pub ends: Ends,
    pub result: Exchange,
    /// Which of the stage's launches it was in.
    pub launch: u32,
}

impl Try {
    pub fn is_wrong(&self) -> bool {
        matches!(self.result, Exchange::Wrong { .. })
    }

    pub fn figures(&self) -> Option<[f32; 3]> {
        match self.result {
            Exchange::Done {
                latency,
                bandwidth,
                loss,
            } => Some([loss.unwrap_or(0.0), bandwidth, latency]),
            _ => None,
        }
    }
}

/// The norm of each of `METRICS`, with the limit that a try is held to.
pub type Yardstick = Vec<(Norm, f64)>;

/// The norms among the better half of the hosts. Three bad hosts in eight spoil most of the pairs,
/// so the median of all pairs would be a bad one.
pub fn norms(tries: &[Try]) -> Vec<Norm> {
    let norm = |(index, metric): (usize, Metric)| {
        let values = || {
            tries
                .iter()
                .filter_map(|each| Some((each.ends, f64::from(each.figures()?[index]))))
        };
        let mut of_host =
            vec![Vec::new(); tries.iter().map(|each| each.ends[1]).max()? as usize + 1];
        for ([a, b], value) in values() {
            of_host[a as usize].push(value);
            of_host[b as usize].push(value);
        }
        let standing = of_host
            .iter_mut()
            .map(|values| quantile(metric, values, 0.25))
            .collect_vec();
        let middle = quantile(
            metric,
            &mut standing.iter().flatten().copied().collect_vec(),
            0.6,
        )?;
        let is_good = |host: &HostId| {
            standing[*host as usize].is_some_and(|own| !is_worse(metric, own, middle))
        };
        let among_good = values().filter(|(ends, _)| ends.iter().all(is_good));
        Norm::of(metric, among_good.map(|(_, value)| value))
            .or_else(|| Norm::of(metric, values().map(|(_, value)| value)))
    };
    METRICS.into_iter().enumerate().filter_map(norm).collect()
}

#[derive(Default)]
pub struct Pair {
    pub tries: u32,
    pub bad_tries: u32,
    /// The launches that it was singled out for.
    pub retests: u32,
    /// Some retest went well.
    cleared: bool,
    /// Some try lost packets or timed out, as opposed to being merely slow.
    lost: bool,
    pub wrong: bool,
    /// Its loss was measured.
    pub is_tcp: bool,
    /// The best of each of `METRICS`.
    pub best: Option<[f32; 3]>,
    pub complaint: Option<Box<Complaint>>,
}

/// The most telling of a pair's bad tries.
pub struct Complaint {
    text: String,
    example: Try,
    /// Other bad tries ended otherwise.
    varies: bool,
}

impl Complaint {
    pub fn launch(&self) -> usize {
        self.example.launch as usize
    }
}

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = &self.text;
        match self.example.result {
            Exchange::Silent | Exchange::Stuck { .. } if self.varies => write!(
                f,
                "messages stop arriving at varying sizes, as on a link that loses packets"
            ),
            Exchange::Stuck {
                passed: 256..=8192, ..
            } => write!(f, "{text}, as when a port's MTU is too small"),
            _ => write!(f, "{text}"),
        }
    }
}

impl Pair {
    /// Wrong data is never forgiven. Anything else must keep happening.
    pub fn is_bad(&self) -> bool {
        self.wrong || (!self.cleared && self.bad_tries > 0 && 2 * self.bad_tries >= self.tries)
    }

    /// The more that noise could explain, the more retests it takes.
    pub fn is_retested(&self) -> bool {
        let doubts = u32::from(!self.lost) + u32::from(self.bad_tries < self.tries);
        self.retests >= if self.wrong { 1 } else { 2 + doubts }
    }
}

/// The bad pairs, sorted by whom they point to.
pub struct Diagnosis {
    /// Each with the partners that it fails with and that are not suspect themselves, and the
    /// number of such partners that it met.
    pub hosts: Vec<(HostId, Vec<HostId>, usize)>,
    pub links: Vec<Ends>,
}

#[derive(Default)]
pub struct PairTable {
    pub pairs: BTreeMap<Ends, Pair>,
}

impl PairTable {
    pub fn add(&mut self, each: &Try, yardstick: &Yardstick) {
        let pair = self.pairs.entry(each.ends).or_default();
        pair.tries += 1;
        pair.is_tcp |= matches!(each.result, Exchange::Done { loss: Some(_), .. });
        if let Some(figures) = each.figures() {
            let best = pair.best.get_or_insert(figures);
            for ((best, value), metric) in best.iter_mut().zip(figures).zip(METRICS) {
                *best = better(metric, f64::from(*best), f64::from(value)) as f32;
            }
        }
        let Some(complaint) = complaint(each, yardstick) else {
            return;
        };
        pair.bad_tries += 1;
        let limit = yardstick.first().map_or(0.0, |loss| loss.1);
        pair.lost |= each
            .figures()
            .is_none_or(|[loss, ..]| f64::from(loss) > limit);
        let weight = |each: &Try| weight(&each.result);
        let varies = pair
            .complaint
            .as_ref()
            .is_some_and(|old| old.varies || old.example.result != each.result);
        match &mut pair.complaint {
            Some(old) if weight(&old.example) > weight(each) => old.varies = varies,
            slot => {
                *slot = Some(Box::new(Complaint {
                    text: complaint,
                    example: *each,
                    varies,
                }))
            }
        }
        pair.wrong |= each.is_wrong();
    }

    /// Adds the tries of one pair in one launch.
    pub fn add_retest(&mut self, tries: &[Try], yardstick: &Yardstick) {
        tries.iter().for_each(|each| self.add(each, yardstick));
        let good = tries
            .iter()
            .filter(|each| complaint(each, yardstick).is_none())
            .count();
        let pair = self.pairs.entry(tries[0].ends).or_default();
        pair.retests += 1;
        // A lossy link has lucky tries, but a slow one is never fast.
        pair.cleared |= good > if pair.lost { tries.len() / 2 } else { 0 };
    }

    /// Takes out, worst first, each host that fails with most of the remaining ones or corrupts
    /// data with two of them. The bad pairs that are left over are links.
    pub fn diagnose(&self, usable: &[bool]) -> Diagnosis {
        let mut partners = vec![Vec::new(); usable.len()];
        for (&[a, b], pair) in self
            .pairs
            .iter()
            .filter(|(ends, _)| ends.iter().all(|&host| usable[host as usize]))
        {
            let marks =
                [1, usize::from(pair.is_bad()), usize::from(pair.wrong)].map(|mark| mark as u8);
            partners[a as usize].push((b, marks));
            partners[b as usize].push((a, marks));
        }
        let sum = |partners: &Vec<(HostId, [u8; 3])>| {
            [0, 1, 2].map(|kind| {
                partners
                    .iter()
                    .filter(|partner| partner.1[kind] > 0)
                    .count()
            })
        };
        let mut tallies = partners.iter().map(sum).collect_vec();
        let mut candidates = (0..usable.len())
            .filter(|&host| tallies[host][1] >= 2)
            .collect_vec();
        let mut suspect = vec![false; usable.len()];
        loop {
            let gravity = |&host: &usize| {
                let [met, bad, wrong] = tallies[host];
                (wrong >= 2 || (bad >= 2 && 2 * bad > met)).then(|| (1000 * bad / met, wrong, host))
            };
            let Some((_, _, host)) = candidates.iter().filter_map(gravity).max() else {
                break;
            };
            suspect[host] = true;
            candidates.retain(|&other| other != host);
            for (partner, marks) in &partners[host] {
                for (tally, &mark) in tallies[*partner as usize].iter_mut().zip(marks) {
                    *tally -= usize::from(mark);
                }
            }
        }
        let (mut hosts, mut links) = (Vec::new(), Vec::new());
        for (host, partners) in (0..).zip(&partners) {
            let others = || {
                partners
                    .iter()
                    .filter(|(partner, _)| !suspect[*partner as usize])
            };
            let failing = others()
                .filter(|(_, marks)| marks[1] > 0)
                .map(|partner| partner.0);
            if suspect[host as usize] {
                hosts.push((host, failing.collect(), others().count()));
            } else {
                links.extend(
                    failing
                        .filter(|&partner| host < partner)
                        .map(|partner| [host, partner]),
                );
            }
        }
        Diagnosis { hosts, links }
    }
}

/// Which of two results says more: wrong data most, then whatever got furthest.
pub fn weight(result: &Exchange) -> (u8, u32) {
    match *result {
        Exchange::Silent => (0, 0),
        Exchange::Stuck { bytes, .. } => (1, bytes),
        Exchange::Done { .. } => (2, 0),
        Exchange::Wrong { .. } => (3, 0),
    }
}

fn complaint(each: &Try, yardstick: &Yardstick) -> Option<String> {
    match each.result {
        Exchange::Silent => Some("no message arrives".into()),
        Exchange::Stuck { bytes, passed } if passed < bytes => Some(format!(
            "messages of {passed} bytes arrive but those of {bytes} do not"
        )),
        Exchange::Stuck { bytes, .. } => Some(format!("messages of {bytes} bytes stop arriving")),
        Exchange::Wrong { bytes, offset } => Some(format!(
            "wrong data from byte {offset} of a message of {bytes} bytes"
        )),
        Exchange::Done { .. } => {
            let figures = each.figures()?.map(f64::from).into_iter().zip(yardstick);
            let beyond =
                figures.filter(|&(value, &(norm, limit))| is_worse(norm.metric, value, limit));
            beyond
                .map(|(value, (norm, limit))| norm.complaint(value, *limit))
                .reduce(|all, next| format!("{all} and {next}"))
        }
    }
}
