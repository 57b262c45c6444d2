//! Follows a running job until it ends, or waiting longer is pointless.

use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use guard::host_check::Action;
use protocol::text::{duration, plural};
use telemetry::clock::Stopwatch;

use super::job::Job;
use super::output::Output;
use super::process::{Process, TICK};
use super::{host_check, interrupt};
use crate::console;
use crate::state::{Answer, Rank, RunState, Stop};
use crate::verdict::FinishedRun;

/// For a launcher to clear up after SIGTERM, which it may ignore.
const GRACE: Duration = Duration::from_millis(2500);
/// For snapshots to arrive once the guards have been asked for them.
const SNAPSHOT_WAIT: Duration = Duration::from_secs(2);
/// Seconds of waiting after which the user is told why nothing happens.
const NOTICE_AFTER: f64 = 20.0;

type Answers = Vec<(String, Option<Answer>)>;

pub fn watch<'a>(job: &'a Job, process: Process, output: &mut Output) -> FinishedRun<'a> {
    let began = Instant::now();
    let mut watcher = Watcher {
        job,
        process,
        output,
        state: RunState::new(job.experiment),
        clock: Stopwatch::start(TICK),
        now: 0.0,
        is_suspended: false,
        unnoticed_suspension: 0.0,
        notice: String::new(),
    };
    let stop = watcher.follow();
    let wall_seconds = began.elapsed().as_secs_f64();
    let Watcher {
        process,
        output,
        mut state,
        clock,
        ..
    } = watcher;
    let lost = state.heartbeats.lost();
    let status = process.end(GRACE, &mut |stream, line| {
        if let (_, Some((rank, event))) = output.take(stream, line) {
            state.hear_afterwards(rank, &event);
        }
    });
    FinishedRun {
        experiment: job.experiment,
        timeouts: &job.timeouts,
        state,
        stop: stop.unwrap_or(Stop::Exited(status.unwrap_or(-1))),
        lost,
        threads: job.threads(),
        wall_seconds,
        suspended_seconds: clock.suspended().as_secs_f64(),
        output_tail: output.tail(),
        last_lines: output.last_lines(),
    }
}

struct Watcher<'w, 'j, 'o> {
    job: &'j Job<'j>,
    process: Process,
    output: &'w mut Output<'o>,
    state: RunState,
    clock: Stopwatch,
    /// The clock's last reading, in seconds.
    now: f64,
    is_suspended: bool,
    /// Seconds that the clock counted before a host check showed that the job was suspended.
    unnoticed_suspension: f64,
    /// The kind of wait that the user was last told of.
    notice: String,
}

impl Watcher<'_, '_, '_> {
    /// Gives why the job must be ended; `None` if it has ended by itself.
    fn follow(&mut self) -> Option<Stop> {
        let job = self.job;
        std::thread::scope(|scope| {
            let mut checking: Option<(f64, ScopedJoinHandle<Answers>)> = None;
            let mut last_look = Instant::now();
            loop {
                let is_running = self.listen();
                if let Some((began, check)) =
                    checking.take_if(|(_, check)| !is_running || check.is_finished())
                {
                    self.note_answers(began, check.join().expect("a host check does not panic"));
                }
                if interrupt::is_requested() {
                    self.take_snapshots();
                    return Some(Stop::Interrupted);
                } else if !is_running {
                    return None;
                } else if !self.state.heartbeats.lost().is_empty() {
                    self.take_snapshots();
                    return Some(Stop::HostLost);
                } else if last_look.elapsed() < TICK {
                    continue;
                }
                last_look = Instant::now();
                self.output.flush();
                self.is_suspended = self.finds_job_suspended();
                self.explain_wait();
                if checking.is_some() || self.is_suspended {
                    continue;
                }
                if let Some(stop) = self.reason_to_stop() {
                    return Some(stop);
                }
                let silent = self
                    .state
                    .heartbeats
                    .silent_since(self.now - job.timeouts.silence);
                if !silent.is_empty() {
                    let check =
                        scope.spawn(move || host_check::ask_each(job, &silent, Action::Answer));
                    checking = Some((self.now, check));
                }
            }
        })
    }

    /// Takes in the output of one tick. False once the launcher has ended.
    fn listen(&mut self) -> bool {
        let mut lines = Vec::new();
        let is_running = self.process.pump(TICK, &mut |stream, line| {
            lines.push((stream, line.to_vec()))
        });
        if self.is_suspended {
            self.clock.skip();
        }
        self.now = self.clock.elapsed().as_secs_f64();
        for (stream, line) in lines {
            let (text, event) = self.output.take(stream, &line);
            if !text.is_empty() {
                self.state.read(self.now, &text);
            }
            if let Some((rank, event)) = event {
                self.state.hear(self.now, rank, event);
            }
        }
        is_running
    }

    fn note_answers(&mut self, began: f64, answers: Answers) {
        for (host, answer) in answers {
            self.state
                .heartbeats
                .note_check(began, self.now, &host, answer);
        }
        if let Some(since) = self.state.heartbeats.suspended_since() {
            self.unnoticed_suspension += self.now - since;
        }
    }

    /// One stopped rank among running ones is a hang, and no suspension.
    fn finds_job_suspended(&self) -> bool {
        let is_local = self.job.experiment.placement.hosts.is_empty();
        let has_stopped_guard = |rank: &Rank| {
            is_local
                && rank
                    .guard
                    .as_ref()
                    .is_some_and(|(_, pid)| guard::is_stopped(*pid))
        };
        let is_stopped = |rank: &Rank| rank.stopped_since.is_some() || has_stopped_guard(rank);
        self.process.is_stopped()
            || self.state.heartbeats.suspended_since().is_some()
            || (self.state.running().next().is_some() && self.state.running().all(is_stopped))
    }

    fn reason_to_stop(&mut self) -> Option<Stop> {
        let timeouts = &self.job.timeouts;
        self.state.deadlock.update(self.now, &self.state.ranks);
        let stop = timeouts.reason_to_stop(&self.state, self.now);
        let timeout = timeouts
            .timeout
            .filter(|&limit| self.now - self.unnoticed_suspension >= limit);
        if stop.is_none() && timeout.is_some() && !self.state.has_snapshots_since(0.0) {
            // The guards' own snapshots are overdue, as they would be in a suspended job.
            self.take_snapshots();
            if self.state.heartbeats.suspended_since().is_some() {
                return None;
            }
        }
        stop.or(timeout.map(Stop::Timeout))
    }

    /// Has every guard on a host that still answers say where its rank is now.
    fn take_snapshots(&mut self) {
        let (mut hosts, asked) = (self.state.heartbeats.silent_since(f64::MAX), self.now);
        let lost = self.state.heartbeats.lost();
        hosts.retain(|host| !lost.contains(host));
        let answer =
            (!hosts.is_empty()).then(|| host_check::ask_all(self.job, &hosts, Action::Snapshot));
        if answer == Some(Some(Answer::Suspended)) {
            return self.note_answers(
                asked,
                hosts
                    .into_iter()
                    .map(|host| (host, answer.flatten()))
                    .collect(),
            );
        }
        let deadline = Instant::now() + SNAPSHOT_WAIT;
        while !self.state.has_snapshots_since(asked) && Instant::now() < deadline && self.listen() {
        }
    }

    /// Tells a waiting user, once for each kind of wait, why nothing happens.
    fn explain_wait(&mut self) {
        let still = self.state.standstill().filter(|still| !still.is_computing);
        let notice = match still.filter(|still| self.now - still.since >= NOTICE_AFTER) {
            _ if self.is_suspended => {
                "the job is suspended, and no limit runs until it continues".into()
            }
            Some(still) => {
                let limit = self
                    .job
                    .timeouts
                    .hang_limit(&self.state, &still)
                    .unwrap_or_default();
                let (waited, limit) = (duration(NOTICE_AFTER), duration(limit));
                format!(
                    "no progress for {waited}; the run ends as a hang at {limit} (--hang-after)"
                )
            }
            None => return,
        };
        if notice != self.notice {
            console::say(&format!(
                "{}: {notice}",
                plural(self.state.ranks.len(), "rank")
            ));
            self.notice = notice;
        }
    }
}
