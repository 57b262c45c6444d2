//! Strong and weak scaling, from the runs that had a core for each rank.

use itertools::{Itertools, chain};
use protocol::cause::Caveat;
use protocol::diagnosis::{Profile, SiteProfile, Times};
use protocol::experiment::Workload;
use protocol::outcome::{Outcome, Verdict};
use protocol::solved::Solved;
use protocol::text::{amount, median, percent, plural};
use serde::Serialize;

use crate::calls;
use crate::sweep::{Count, Series, rank_counts};

/// Below this efficiency, more ranks are no longer worth their cost.
pub const WORTHWHILE: f64 = 0.7;
/// Repeats with a wider range over their median support no conclusion.
const WIDEST_SPREAD: f64 = 0.3;
/// A weak series whose work a rank varies by more than this factor is only roughly one.
const EVEN_WORK: f64 = 1.5;

#[derive(Serialize)]
pub struct Scaling {
    pub variant: Option<String>,
    pub kind: Kind,
    pub clock: Clock,
    /// By rising count. There is at least one, and the first is the base.
    pub points: Vec<Point>,
    /// Where efficiency falls, and which share of the time grew.
    pub finding: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Strong,
    Weak,
}

/// What the times cover.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    Solve,
    /// `--time`.
    Own,
    Mpi,
    Launch,
}

impl Clock {
    fn of(outcome: &Outcome) -> Self {
        match (&outcome.solved, outcome.program_seconds, &outcome.profile) {
            (Some(_), ..) => Self::Solve,
            (_, Some(_), _) => Self::Own,
            (.., Some(_)) => Self::Mpi,
            _ => Self::Launch,
        }
    }

    /// The clock of a series, or the finest if its runs differ. Times by another do not count.
    pub fn of_series(series: &Series) -> Option<Self> {
        let timed = series
            .outcomes()
            .filter(|(_, outcome)| outcome.verdict <= Verdict::Slow);
        timed
            .map(|(_, outcome)| Self::of(outcome))
            .min_by_key(|&clock| clock as u8)
    }

    /// Reads on from "Time is".
    pub fn covers(self) -> &'static str {
        match self {
            Self::Solve => "set-up plus solve on the slowest rank",
            Self::Own => "by the program's own timer",
            Self::Mpi => "from the end of MPI_Init to MPI_Finalize on the slowest rank",
            Self::Launch => "the whole run, with its launch",
        }
    }

    /// A shorter time, in seconds, is mostly chance or the launcher.
    fn shortest(self, repeats: usize) -> f64 {
        match (self, repeats) {
            (Self::Launch, _) => 2.0,
            (_, ..3) => 0.1,
            _ => 0.001,
        }
    }
}

/// Why a time supports no conclusion.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    TooShort,
    TooNoisy,
}

#[derive(Serialize)]
pub struct Point {
    pub ranks: u32,
    pub nodes: u32,
    pub repeats: usize,
    pub seconds: Sample,
    /// Of this time or the base's, and so of the speed-up.
    pub doubt: Option<Doubt>,
    /// Whether this time itself is long and steady enough.
    #[serde(skip)]
    pub is_sound: bool,
    /// The unknowns, or for a user's program 1 or the ranks.
    #[serde(skip)]
    pub work: f64,
    pub core_hours: f64,
    /// The rate of work over the base's, so that sizes which only approximate a weak series compare fairly.
    pub speed_up: f64,
    /// `speed_up` over the ratio of ranks.
    pub efficiency: f64,
    pub unknowns_per_second: Option<f64>,
    /// This and the rest are from the median run.
    pub iterations: Option<u64>,
    pub solve_seconds: Option<f64>,
    pub split: Option<Split>,
    pub share_in_mpi: Option<f64>,
    #[serde(skip)]
    sites: Vec<(String, f64)>,
    /// The slowest rank's compute time over the mean.
    pub imbalance: Option<f64>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Sample {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let values = values.collect_vec();
        let (min, max) = values.iter().copied().minmax().into_option()?;
        Some(Self {
            median: median(values)?,
            min,
            max,
        })
    }

    /// The range over the median.
    pub fn spread(&self) -> f64 {
        (self.max - self.min) / self.median
    }
}

/// Seconds: the slowest rank's set-up, and means over the ranks.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
pub enum Split {
    Solve {
        setup: f64,
        compute: f64,
        halo_wait: f64,
        reductions: f64,
        io: f64,
    },
    Program(Times),
}

impl Split {
    fn of(outcome: &Outcome) -> Option<Self> {
        let Some(Solved { seconds, .. }) = &outcome.solved else {
            return Some(Self::Program(outcome.profile.as_ref()?.times));
        };
        Some(Self::Solve {
            setup: seconds.setup,
            compute: seconds.compute.mean,
            halo_wait: seconds.halo_wait.mean,
            reductions: seconds.reductions.mean,
            io: seconds.io.mean,
        })
    }

    /// Each part's name and its share of the whole.
    pub fn shares(self) -> Vec<(&'static str, f64)> {
        let parts = match self {
            Self::Solve {
                setup,
                compute,
                halo_wait,
                reductions,
                io,
            } => vec![
                ("set-up", setup),
                ("compute", compute),
                ("halo wait", halo_wait),
                ("reductions", reductions),
                ("I/O", io),
            ],
            Self::Program(times) => vec![
                ("compute", times.compute),
                ("point-to-point waits", times.point_to_point),
                ("collectives", times.collectives),
                ("I/O", times.io),
            ],
        };
        let total = parts
            .iter()
            .map(|part| part.1)
            .sum::<f64>()
            .max(f64::MIN_POSITIVE);
        parts
            .into_iter()
            .map(|(name, part)| (name, part / total))
            .collect()
    }
}

impl Scaling {
    /// `None` where no run has a time that counts. Traffic has none: it runs for as long as it is told to.
    pub fn of(series: &Series) -> Option<Self> {
        let is_asked_weak = match series.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => !case.is_same_at_every_count(),
            Workload::Program(program) => program.weak,
            Workload::Comm(_) | Workload::Probe(_) | Workload::Replay(_) => return None,
        };
        let clock = Clock::of_series(series)?;
        // Without MPI, more ranks are only more copies.
        let is_serial =
            |(_, outcome): (_, &Outcome)| outcome.evidence.note(Caveat::NoMpi).is_some();
        if clock == Clock::Launch && series.outcomes().any(is_serial) {
            return None;
        }
        let asked = if is_asked_weak {
            Kind::Weak
        } else {
            Kind::Strong
        };
        let point = |count| Point::of(series, count, asked, clock);
        let mut points = series.counts.iter().filter_map(point).collect_vec();
        let rate = |point: &Point| point.work / point.seconds.median;
        let (base_rate, base_ranks, base_doubt) = points
            .first()
            .map(|base| (rate(base), base.ranks, base.doubt))?;
        for point in &mut points {
            point.speed_up = rate(point) / base_rate;
            point.efficiency = point.speed_up * f64::from(base_ranks) / f64::from(point.ranks);
            point.doubt = point.doubt.or(base_doubt);
        }
        // A mesh file may have only one size near all those asked for.
        let is_one_size = points.len() > 1 && points.iter().map(|point| point.work).all_equal();
        let kind = if is_one_size { Kind::Strong } else { asked };
        let caveat = (asked == Kind::Weak)
            .then(|| uneven_work(kind, &points))
            .flatten();
        Some(Self {
            variant: series.variant.map(String::from),
            kind,
            clock,
            finding: chain!([finding(kind, &points)], caveat).join(" "),
            points,
        })
    }

    pub fn at(&self, ranks: u32) -> Option<&Point> {
        let index = self
            .points
            .binary_search_by_key(&ranks, |point| point.ranks);
        index.ok().map(|index| &self.points[index])
    }

    /// Whether some count can be compared with the base.
    pub fn is_conclusive(&self) -> bool {
        self.points[1..].iter().any(|point| point.doubt.is_none())
    }
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Strong => "Strong scaling",
            Self::Weak => "Weak scaling",
        }
    }
}

impl Point {
    /// The point as its own base.
    fn of(series: &Series, count: &Count, kind: Kind, clock: Clock) -> Option<Self> {
        let timed = count
            .outcomes()
            .filter(|outcome| Clock::of(outcome) == clock)
            .filter_map(|outcome| Some((outcome.scaling_seconds()?, outcome)));
        let timed = timed
            .filter(|(seconds, _)| *seconds > 0.0)
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .collect_vec();
        let seconds = Sample::of(timed.iter().map(|&(seconds, _)| seconds))?;
        let typical = timed[(timed.len() - 1) / 2].1;
        let solved = typical.solved.as_ref();
        let is_short = seconds.median < clock.shortest(timed.len());
        let is_noisy = seconds.spread() > WIDEST_SPREAD;
        let threads = series.case().map(|case| case.threads() as f64).or_else(|| {
            count.runs[0]
                .experiment
                .env
                .get("OMP_NUM_THREADS")?
                .parse()
                .ok()
        });
        Some(Self {
            ranks: count.ranks,
            nodes: count.nodes,
            repeats: timed.len(),
            seconds,
            doubt: is_short
                .then_some(Doubt::TooShort)
                .or(is_noisy.then_some(Doubt::TooNoisy)),
            is_sound: !is_short && !is_noisy,
            work: match (solved, kind) {
                (Some(solved), _) => solved.unknowns as f64,
                (None, Kind::Weak) => count.ranks.into(),
                (None, Kind::Strong) => 1.0,
            },
            core_hours: f64::from(count.ranks) * threads.unwrap_or(1.0) * seconds.median / 3600.0,
            speed_up: 1.0,
            efficiency: 1.0,
            unknowns_per_second: solved.map(|solved| solved.unknowns as f64 / seconds.median),
            iterations: solved.map(|solved| solved.iterations),
            solve_seconds: solved.map(|solved| solved.seconds.solve),
            split: Split::of(typical),
            share_in_mpi: typical.profile.as_ref().map(calls::share_in_mpi),
            sites: typical
                .profile
                .as_ref()
                .map(shares_of_sites)
                .unwrap_or_default(),
            imbalance: solved.and_then(imbalance),
        })
    }

    /// The point, if its speed-up means something.
    pub fn reliable(&self) -> Option<&Self> {
        self.doubt.is_none().then_some(self)
    }
}

pub fn imbalance(solved: &Solved) -> Option<f64> {
    let compute = solved.seconds.compute;
    (compute.mean > 0.0).then(|| compute.max / compute.mean)
}

fn uneven_work(kind: Kind, points: &[Point]) -> Option<String> {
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

fn finding(kind: Kind, points: &[Point]) -> String {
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
    finding + "."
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

fn shares_of_sites(profile: &Profile) -> Vec<(String, f64)> {
    let share = |site: &SiteProfile| {
        (
            calls::site(&site.call, site.place.as_ref()),
            calls::share_of_site(profile, site),
        )
    };
    profile.sites.iter().map(share).collect()
}
