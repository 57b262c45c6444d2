//! Runs one pattern at one size: fill, time, check, and agree on what happened.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use protocol::traffic::{Finding, FindingKind, Point, Traffic};
use telemetry::status;

use super::allowance::Allowance;
use super::batch::{Batch, Buffers, Damage};
use super::control::Control;
use super::forms::Style;
use super::pages::Pages;
use super::plan::{Pattern, Shape, Traits};
use super::update::{Listener, Update};
use super::watchdog::{Place, Watchdog};

pub struct Bench<'a> {
    pub control: &'a Control<'a>,
    pub watchdog: &'a Watchdog,
    pub listener: Listener<'a>,
    pub buffers: Buffers,
    /// The running time, as all ranks last agreed on it.
    pub clock: Duration,
    /// The largest size that the current form has run at, and so has the connections for.
    connected: Option<Place>,
    /// Counts on through the whole run, so that no payload ever comes round again.
    round: u64,
    /// Where the next moving root starts.
    root: u32,
}

/// What to run.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub pattern: &'a dyn Pattern,
    pub traits: &'a Traits,
    pub place: Place,
    pub style: Style,
    pub allowance: Allowance,
    /// Calls in a batch.
    pub calls: usize,
}

/// A round sends new payloads. Its repeats send them again from buffers that are by then in cache,
/// which is what IMB times; so when there are repeats, the first batch is left out of the median.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    pub rounds: u32,
    pub repeats: u32,
}

/// The same on every rank.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub point: Point,
    /// The slowest rank's best time for a call. Noise only ever adds to a time.
    pub floor: f64,
    /// The least time that a batch took together with its filling and checking.
    pub cost: Duration,
}

/// Times cross between ranks as whole picoseconds.
const PICOSECONDS: f64 = 1e12;

impl<'a> Bench<'a> {
    pub fn new(control: &'a Control<'a>, watchdog: &'a Watchdog, listener: Listener<'a>) -> Self {
        let buffers = Buffers {
            send: Pages::new(),
            receive: Pages::new(),
        };
        Self {
            control,
            watchdog,
            listener,
            buffers,
            clock: Duration::ZERO,
            connected: None,
            round: 0,
            root: 0,
        }
    }

    pub fn is_late(&self, traffic: &Traffic) -> bool {
        traffic.duration.is_some_and(|time| self.clock > time)
    }

    /// Grows whenever anything is sent.
    pub fn rounds(&self) -> u64 {
        self.round
    }

    fn shape(&self, task: &Task, root: u32) -> Shape {
        Shape {
            rank: self.control.rank,
            ranks: self.control.ranks,
            root,
            bytes: task.place.bytes,
            style: task.style,
        }
    }

    pub fn batch(&self, task: &Task, root: u32) -> Batch {
        Batch::new(
            task.pattern,
            self.shape(task, root),
            task.calls,
            task.traits.unit,
        )
    }

    /// Collective. All ranks return the same.
    pub fn check_semantics(&mut self, task: &Task) -> Result<(), Box<Finding>> {
        let checked = task
            .pattern
            .check_semantics(self.control, &self.shape(task, 0));
        let wrong = checked
            .err()
            .map(|what| self.wrong(task.place, task.traits.call, what));
        if let Some(finding) = &wrong {
            (self.listener)(Update::Wrong(finding.clone()));
        }
        self.agree_on(task.place, wrong, []).map(drop)
    }

    /// Collective. All ranks return the same.
    pub fn measure(&mut self, task: &Task, effort: Effort) -> Result<Sample, Box<Finding>> {
        let style = task.style;
        if style.moving_root {
            self.root = (self.root + task.calls as u32) % self.control.ranks;
        }
        let batch = self.batch(task, if style.moving_root { self.root } else { 0 });
        // The schedule made room for one choice of roots; another may need a block or two more.
        if !self.buffers.hold(batch.extents()) {
            self.buffers
                .fit(batch.extents())
                .expect("nearly as much was mapped before");
        }
        let repeats = if style.in_place || task.traits.remaps {
            0
        } else {
            effort.repeats
        };
        let legs = task.calls as f64 * if task.traits.round_trip { 2.0 } else { 1.0 };
        let (mut times, mut worst, mut cost) = (Vec::new(), 0f64, Duration::MAX);
        let mut wrong = None;
        self.watchdog.enter(task.place, task.allowance);
        let is_connected = self.connected.is_some_and(|last| last.covers(task.place));
        if !is_connected {
            self.connected = Some(task.place);
        }
        let mut may_connect = !is_connected || style.moving_root;
        for round in 0..effort.rounds {
            status::iteration(round.into());
            self.round += task.calls as u64;
            for repeat in 0..=repeats {
                self.watchdog
                    .may_connect
                    .store(std::mem::take(&mut may_connect), Relaxed);
                let began = Instant::now();
                let (time, fault) = self.once(task, &batch, repeat == 0);
                cost = cost.min(began.elapsed());
                let time = time.as_secs_f64() / legs;
                worst = worst.max(time);
                times.extend((repeat > 0 || repeats == 0).then_some(time));
                if let (None, Some(finding)) = (&wrong, fault) {
                    (self.listener)(Update::Wrong(finding.clone()));
                    wrong = Some(finding);
                }
            }
        }

        times.sort_by(f64::total_cmp);
        let active = u64::from(!batch.is_passive());
        let whole = |seconds: f64| active * (seconds * PICOSECONDS) as u64;
        let median = whole(times[times.len() / 2]);
        // The largest complement gives the smallest value.
        let complement = active * (i64::MAX as u64 - median);
        let mine = [
            median,
            whole(worst),
            complement,
            whole(times[0]),
            cost.as_nanos() as u64,
        ];
        let [sum, active] = self.control.sum(&[median, active])[..] else {
            unreachable!()
        };
        let [median, worst, complement, floor, cost] = self.agree_on(task.place, wrong, mine)?;
        let seconds = |whole: u64| whole as f64 / PICOSECONDS;
        let point = Point {
            bytes: task.place.bytes as u64,
            calls: task.calls as u64 * u64::from(effort.rounds) * u64::from(repeats + 1),
            median: seconds(median),
            worst: seconds(worst),
            fastest_rank: seconds(i64::MAX as u64 - complement),
            mean_rank: seconds(sum / active),
        };
        Ok(Sample {
            point,
            floor: seconds(floor),
            cost: Duration::from_nanos(cost),
        })
    }

    fn once(&mut self, task: &Task, batch: &Batch, fresh: bool) -> (Duration, Option<Finding>) {
        if task.traits.remaps {
            self.buffers.send.remap();
            self.buffers.receive.remap();
        }
        batch.prepare(&mut self.buffers, self.round, fresh);
        self.control.barrier();
        if !fresh && self.control.ranks_per_core == 1 {
            // Ranks leave a barrier closer together when they enter it together.
            self.control.barrier();
        }
        self.watchdog.timing.store(true, Relaxed);
        let began = Instant::now();
        let ran = batch.run(task.pattern, self.control.world, &mut self.buffers);
        let time = began.elapsed();
        self.watchdog.timing.store(false, Relaxed);
        let fault = match (ran, batch.check(&self.buffers, self.round)) {
            (Err(error), Err(damage)) => {
                let (peer, what) = self.describe(damage);
                Some((peer, format!("{error}; {what}")))
            }
            (Err(error), _) => Some((None, format!("on rank {}, {error}", self.control.rank))),
            (_, Err(damage)) => Some(self.describe(damage)),
            _ => None,
        };
        let wrong = |(peer, what)| Finding {
            peer,
            ..self.wrong(task.place, task.traits.call, what)
        };
        (time, fault.map(wrong))
    }

    /// The sender, where there is just one, and what went wrong.
    fn describe(
        &self,
        Damage {
            route,
            sum,
            mismatch,
        }: Damage,
    ) -> (Option<u32>, String) {
        let rank = self.control.rank;
        let source = route.filter(|_| !sum).map(|route| route.source);
        let place = match (route, source) {
            (None, _) => format!("past the end of rank {rank}'s receive buffer"),
            (_, None) => format!("in the sum on rank {rank}"),
            (_, Some(source)) => format!("from rank {source} to rank {rank}"),
        };
        (source, format!("{place}, {mismatch}"))
    }

    fn wrong(&self, place: Place, call: &str, what: String) -> Finding {
        Finding {
            rank: Some(self.control.rank),
            call: Some(call.into()),
            ..place.finding(FindingKind::Wrong, what)
        }
    }

    /// Collective. The largest of each value, or else the gravest thing that any rank has seen.
    pub fn agree_on<const N: usize>(
        &mut self,
        place: Place,
        wrong: Option<Finding>,
        values: [u64; N],
    ) -> Result<[u64; N], Box<Finding>> {
        let control = self.control;
        let is_corrupted = control.is_corrupted.take().then(|| {
            let what = format!(
                "three copies of one reduction differ on rank {}",
                control.rank
            );
            self.wrong(place, "MPI_Allreduce", what)
        });
        let stall = self.watchdog.take_stall();
        let (gravity, finding) = match (wrong, is_corrupted, stall) {
            (Some(finding), ..) => (4, Some(finding)),
            (_, Some(finding), _) => (3, Some(finding)),
            (.., Some(stall)) => (1 + u64::from(stall.timed), Some(stall.finding)),
            _ => (0, None),
        };
        let claim = gravity << 32 | u64::from(control.ranks - control.rank);
        let clock = self.watchdog.running_time().as_nanos() as u64;
        let agreed = control.max(&[&values[..], &[claim, clock]].concat());
        self.clock = Duration::from_nanos(agreed[N + 1]);
        if agreed[N] >> 32 == 0 {
            return Ok(std::array::from_fn(|index| agreed[index]));
        }
        let mine = finding.filter(|_| claim == agreed[N]);
        let text =
            control.share(mine.map(|mine| serde_json::to_string(&mine).expect("plain data")));
        // Ranks that waited for the others in the reductions above have seen the same stall.
        self.watchdog.take_stall();
        let garbled = |_| self.wrong(place, "MPI_Allreduce", "a report arrived garbled".into());
        Err(Box::new(
            serde_json::from_str(&text).unwrap_or_else(garbled),
        ))
    }
}
