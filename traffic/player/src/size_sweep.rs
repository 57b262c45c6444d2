//! Takes one form of one pattern through its sizes, and follows up whatever goes wrong on the way.

use std::time::Duration;

use protocol::traffic::{Curve, Finding, FindingKind, Form, Measured, Pattern, Skipped, Traffic};

use super::allowance::Allowance;
use super::bench::{Bench, Effort, Sample, Task};
use super::cliffs::{self, Cliff, Timer};
use super::limits::Limits;
use super::schedule::Schedule;

/// The time to spend on one size where ranks share cores. Otherwise it takes up to six times as
/// long, to let the caches settle; and longer still if its calls are too slow.
const SIZE_TIME: Duration = Duration::from_millis(20);

/// Buffers of a megabyte or so take some dozens of calls to settle in the caches.
const SETTLING_REPEATS: u32 = 64;

/// The time to spend on narrowing down a stall or wrong data.
const NARROWING_TIME: Duration = Duration::from_secs(10);

/// The second round shows data that is left over from the first.
const TWICE: Effort = Effort {
    rounds: 2,
    repeats: 0,
};
const ONCE: Effort = Effort {
    rounds: 1,
    repeats: 0,
};

type Found<T> = Result<T, Box<Finding>>;

pub struct SizeSweep<'a, 'b> {
    pub bench: &'a mut Bench<'b>,
    pub traffic: &'a Traffic,
    pub schedule: Schedule<'a>,
    pub limits: &'a Limits,
    pub results: &'a mut Measured,
}

impl SizeSweep<'_, '_> {
    /// Collective. False if the pattern is broken, so that its other forms would tell nothing new.
    pub fn run(mut self, seek_cliffs: bool) -> bool {
        let Task { place, traits, .. } = self.schedule.task(0, None);
        let (pattern, form) = (place.pattern, place.form);
        let (mut points, mut floors) = (Vec::new(), Vec::new());
        let (mut is_working, mut passed) = (true, None);
        let mut beyond = self.schedule.beyond.take();
        for bytes in self.schedule.sizes().collect::<Vec<_>>() {
            if self.bench.is_late(self.traffic) {
                break;
            }
            let Some(sample) = self.measure_size(bytes, passed) else {
                (is_working, beyond) = (false, None);
                break;
            };
            points.push(sample.point);
            floors.push((bytes, sample.floor));
            passed = Some(bytes);
        }
        if is_working
            && seek_cliffs
            && form == Form::Plain
            && traits.steady
            && self.bench.control.ranks > 1
        {
            match cliffs::find(&mut self, &floors, traits.unit) {
                Ok(cliffs) => cliffs.into_iter().for_each(|cliff| self.explain(cliff)),
                Err(finding) => self.results.findings.push(*finding),
            }
        }
        let skipped = |(bytes, why)| Skipped {
            pattern,
            form,
            bytes: bytes as u64,
            why,
        };
        self.results.skipped.extend(beyond.map(skipped));
        if !points.is_empty() {
            self.results.curves.push(Curve {
                pattern,
                form,
                points,
            });
        }
        is_working
    }

    /// Measures one size. A stall gets a second try, to show whether it comes back.
    fn measure_size(&mut self, bytes: usize, passed: Option<usize>) -> Option<Sample> {
        let mut finding = match self
            .scan_mtu(bytes, passed)
            .and_then(|passed| self.sample(bytes, passed))
        {
            Ok(sample) => return Some(sample),
            Err(finding) => *finding,
        };
        if finding.kind == FindingKind::Stall {
            match self.sample(bytes, passed) {
                Ok(sample) => {
                    finding.what += "; it recovered, and did not come back on a second try";
                    self.results.findings.push(finding);
                    return Some(sample);
                }
                Err(again) if again.kind == finding.kind => {
                    finding.what += "; it recovered, and came back on a second try";
                }
                Err(graver) => self
                    .results
                    .findings
                    .push(std::mem::replace(&mut finding, *graver)),
            }
        }
        self.narrow(&mut finding, passed);
        self.results.findings.push(finding);
        None
    }

    /// Between hosts, walks up to `bytes` in small steps. A wrong MTU hangs the first message that
    /// fills a frame, and after a hang nothing can be narrowed down.
    fn scan_mtu(&mut self, bytes: usize, mut passed: Option<usize>) -> Found<Option<usize>> {
        const FRAMES: [usize; 2] = [1024, 9216];
        let place = self.schedule.task(bytes, passed).place;
        let scans = (place.pattern, place.form) == (Pattern::Pingpong, Form::Plain);
        if let Some(from) = passed.filter(|_| scans && self.bench.control.nodes > 1) {
            for step in (from.max(FRAMES[0])..bytes.min(FRAMES[1]))
                .step_by(32)
                .skip(1)
            {
                let task = Task {
                    calls: 1,
                    ..self.schedule.task(step, passed)
                };
                self.bench.measure(&task, ONCE)?;
                passed = Some(step);
            }
        }
        Ok(passed)
    }

    fn sample(&mut self, bytes: usize, passed: Option<usize>) -> Found<Sample> {
        let task = self.schedule.task(bytes, passed);
        let asked = |effort: Effort| Effort {
            rounds: self.traffic.rounds.unwrap_or(effort.rounds),
            ..effort
        };
        match task.place.form {
            Form::Plain => {
                // The first batch pays for new pages and connections; the second gives the pace.
                self.bench.measure(&task, ONCE)?;
                let trial = self.bench.measure(&task, ONCE)?;
                let batches = SIZE_TIME.div_duration_f64(trial.cost).min(1000.0) as u32;
                let rounds = (batches / SETTLING_REPEATS).clamp(3, 15);
                let affordable = match self.bench.control.ranks_per_core {
                    1 => 2 * batches,
                    _ => batches.div_ceil(rounds),
                };
                let repeats = affordable.min(SETTLING_REPEATS);
                self.bench.measure(&task, asked(Effort { rounds, repeats }))
            }
            // A burst grows for as long as time allows.
            Form::Burst => {
                let mut calls = task.calls.min(8);
                loop {
                    let sample = self.bench.measure(&Task { calls, ..task }, asked(ONCE))?;
                    if calls == task.calls || sample.cost > SIZE_TIME / 4 {
                        return Ok(sample);
                    }
                    calls = task.calls.min(8 * calls);
                }
            }
            Form::Huge => self.bench.measure(&task, asked(ONCE)),
            _ => self.bench.measure(&task, asked(TWICE)),
        }
    }

    /// Bisects for the smallest size that shows the same thing, while time allows.
    fn narrow(&mut self, finding: &mut Finding, passed: Option<usize>) {
        let Some(mut good) = passed else { return };
        let unit = self.schedule.task(good, None).traits.unit;
        let (stalls, until) = (
            finding.kind == FindingKind::Stall,
            self.bench.clock + NARROWING_TIME,
        );
        let try_cost = Duration::from_secs_f64(finding.seconds.unwrap_or(0.0));
        while finding.bytes as usize > good + unit && self.bench.clock + try_cost < until {
            let middle = good + (finding.bytes as usize - good) / unit / 2 * unit;
            let task = self.schedule.task(middle, Some(good));
            let (task, effort) = if stalls {
                (Task { calls: 1, ..task }, ONCE)
            } else {
                (task, TWICE)
            };
            match self.bench.measure(&task, effort) {
                Ok(_) => good = middle,
                Err(same) if same.kind == finding.kind && stalls => finding.bytes = same.bytes,
                Err(same) if same.kind == finding.kind => *finding = *same,
                Err(other) => return self.results.findings.push(*other),
            }
        }
        finding.what += &format!("; {good} bytes passed");
    }

    fn explain(&mut self, cliff: Cliff) {
        let Task { place, traits, .. } = self.schedule.task(cliff.bytes, None);
        let control = self.bench.control;
        // Starting the tool interface can load every component of the library.
        let loading = Duration::from_secs(60);
        self.bench.watchdog.enter(place, Allowance::fixed(loading));
        let limit = (control.rank == 0)
            .then(|| self.limits.at(cliff.bytes, control))
            .flatten();
        let is_eager = limit.is_some_and(|limit| limit.eager);
        let fails = control.any(control.rank == 0 && cliff.is_grave(is_eager));
        let mut what = format!(
            "the time jumps {:.1}-fold, from {:.2} us at {} bytes to {:.2} us",
            cliff.above / cliff.below,
            cliff.below * 1e6,
            cliff.bytes - traits.unit,
            cliff.above * 1e6,
        );
        what.extend(limit.map(|limit| format!(", at {} ({} bytes)", limit.name, limit.bytes)));
        self.results.findings.push(Finding {
            fails,
            seconds: Some(cliff.above),
            call: Some(traits.call.into()),
            ..place.finding(FindingKind::Cliff, what)
        });
    }
}

impl Timer for SizeSweep<'_, '_> {
    type Error = Box<Finding>;

    fn call(&mut self, bytes: usize) -> Found<f64> {
        let task = self.schedule.task(bytes, None);
        let effort = Effort {
            rounds: 1,
            repeats: 4,
        };
        Ok(self.bench.measure(&task, effort)?.floor)
    }

    fn barrier(&mut self) -> f64 {
        let control = self.bench.control;
        control.mean_time(|| control.barrier()).as_secs_f64()
    }
}
