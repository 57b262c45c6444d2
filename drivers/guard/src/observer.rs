//! Tells whether the rank moves, and where it stands.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use libc::pid_t;
use protocol::position::Position;
use protocol::sighting::{Sighting, Snapshot};
use telemetry::status::Page;

use super::stack::{Reader, Stack};
use super::tracee::Tracee;
use super::vitals::{self, Status};

pub struct Observer {
    /// `None` for a program that keeps no status page, and is judged by its stack.
    page: Option<&'static Page>,
    stacks: Reader,
    quiet: Duration,
    /// Changes when the rank moves, which it last did at `moved`.
    sign: u64,
    moved: Instant,
    /// When the rank was last examined as stuck, and whether it was computing then.
    stuck: Option<(Instant, bool)>,
    processor_time: (Instant, u64),
    unanswered: BTreeSet<IpAddr>,
}

impl Observer {
    pub fn new(page: Option<&'static Page>, quiet: Duration) -> Self {
        Self {
            page,
            stacks: Reader::default(),
            quiet,
            sign: 0,
            moved: Instant::now(),
            stuck: None,
            processor_time: (Instant::now(), 0),
            unanswered: BTreeSet::new(),
        }
    }

    /// How often `sample` should be called. Reading a stack disturbs the rank; a page does not.
    pub fn period(&self) -> Duration {
        let longest = Duration::from_secs(if self.page.is_some() { 1 } else { 4 });
        (self.quiet / 8).clamp(Duration::from_millis(25), longest)
    }

    pub fn position(&self) -> Position {
        self.page.map(Page::position).unwrap_or_default()
    }

    /// Looks at the rank, and says so if it has stopped or started moving.
    pub fn sample(&mut self, tracee: &mut Tracee) -> Option<Sighting> {
        let process = subject(tracee);
        // Asked first, because reading the stack stops the rank.
        let is_runnable = Status::of(process).is_runnable();
        let sign = match self.page {
            Some(page) => page.progress(),
            None => self.stack(tracee, process).signature,
        };
        if std::mem::replace(&mut self.sign, sign) != sign {
            self.moved = Instant::now();
            self.processor_time = (self.moved, vitals::processor_ticks(process));
            self.unanswered.clear();
            return self.stuck.take().map(|_| Sighting::Resumed);
        }
        let since_examined = self.stuck.map_or(self.moved, |stuck| stuck.0).elapsed();
        if since_examined < self.quiet {
            return None;
        }
        let known = self.unanswered.len();
        let mut snapshot = self.look(tracee);
        snapshot.busy |= is_runnable;
        let was = self
            .stuck
            .replace((Instant::now(), snapshot.is_computing()));
        let is_news = was.is_none_or(|was| was.1 != snapshot.is_computing());
        let seconds = self.moved.elapsed().as_secs_f64();
        (is_news || self.unanswered.len() > known).then_some(Sighting::Stuck { seconds, snapshot })
    }

    /// Where the running rank stands.
    pub fn look(&mut self, tracee: &mut Tracee) -> Snapshot {
        let process = subject(tracee);
        let now = (Instant::now(), vitals::processor_ticks(process));
        let (then, ticks) = std::mem::replace(&mut self.processor_time, now);
        let share = now.1.saturating_sub(ticks) as f64 / 100.0 / then.elapsed().as_secs_f64();
        let busy = share > 0.1 || Status::of(process).is_runnable();
        self.unanswered.extend(vitals::unanswered());
        let stack = self.stack(tracee, process);
        Snapshot {
            busy,
            addresses: vitals::addresses(),
            unanswered: self.unanswered.iter().copied().take(64).collect(),
            ..self.snapshot(&stack)
        }
    }

    /// The position of a thread that a signal has stopped, and its stack, which is slower to describe.
    pub fn look_at_stopped(&mut self, thread: pid_t) -> (Position, Stack) {
        let stack = self.stacks.read(thread).unwrap_or_default();
        (self.position_with(&stack), stack)
    }

    pub fn snapshot(&self, stack: &Stack) -> Snapshot {
        Snapshot {
            position: self.position_with(stack),
            stack: stack.describe(),
            in_library: stack.is_in_library(),
            ..Snapshot::default()
        }
    }

    /// PETSc and HDF5 make MPI calls that the page does not show.
    fn position_with(&self, stack: &Stack) -> Position {
        let mut position = self.position();
        position.call = position.call.or_else(|| stack.mpi_call());
        position
    }

    fn stack(&mut self, tracee: &mut Tracee, process: pid_t) -> Stack {
        let stack = tracee.pause(process).then(|| self.stacks.read(process));
        stack.flatten().unwrap_or_default()
    }
}

/// The process that does the rank's work, which a wrapper script may have started.
fn subject(tracee: &Tracee) -> pid_t {
    match &tracee.processes[..] {
        [] => tracee.root,
        [only] => *only,
        all @ [.., newest] => *all
            .iter()
            .find(|&&each| vitals::uses_mpi(each))
            .unwrap_or(newest),
    }
}
