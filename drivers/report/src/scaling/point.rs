//! The figures of one count.

use itertools::Itertools;
use protocol::diagnosis::{Profile, SiteProfile, Times};
use protocol::outcome::{Outcome, Verdict};
use protocol::solved::Solved;
use protocol::text::median;
use serde::Serialize;

use crate::calls;
use crate::sweep::{Count, Series};

/// Repeats with a wider range over their median support no conclusion.
pub const WIDEST_SPREAD: f64 = 0.3;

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
    /// Other processes held the cores.
    Disturbed,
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
    pub sites: Vec<(String, f64)>,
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
    pub fn of(series: &Series, count: &Count, kind: Kind, clock: Clock) -> Option<Self> {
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
        let doubts = [
            (
                seconds.median < clock.shortest(timed.len()),
                Doubt::TooShort,
            ),
            (typical.was_disturbed(), Doubt::Disturbed),
            (seconds.spread() > WIDEST_SPREAD, Doubt::TooNoisy),
        ];
        let doubt = doubts
            .into_iter()
            .find_map(|(holds, doubt)| holds.then_some(doubt));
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
            doubt,
            is_sound: doubt.is_none(),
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

fn shares_of_sites(profile: &Profile) -> Vec<(String, f64)> {
    let share = |site: &SiteProfile| {
        (
            calls::site(&site.call, site.place.as_ref()),
            calls::share_of_site(profile, site),
        )
    };
    profile.sites.iter().map(share).collect()
}
