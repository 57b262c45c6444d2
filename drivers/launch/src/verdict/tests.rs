//! Seeded histories of runs, without MPI.

use fastrand::Rng;
use protocol::event::Event;
use protocol::experiment::{Experiment, Placement, Workload};
use protocol::guard_event::{Ending, FatalSignal, GuardEvent, HostInfo, Snapshot};
use protocol::outcome::{Outcome, Verdict};
use protocol::position::Position;

use super::{FinishedRun, judge};
use crate::state::{RunState, Stop, Timeouts};

/// A user's program with one rank on each host, all launched.
struct History {
    experiment: Experiment,
    state: RunState,
}

impl History {
    fn new(ranks: u32) -> Self {
        let hosts: Vec<_> = (0..ranks).map(|rank| format!("n{rank}")).collect();
        Self::launched(Workload::Program(Box::default()), &hosts, &hosts)
    }

    fn launched(workload: Workload, planned: &[String], actual: &[String]) -> Self {
        let mut experiment = Experiment {
            workload,
            placement: Placement::on(planned.into(), 1),
            ..Experiment::default()
        };
        experiment.limits.stall_after = Some(std::time::Duration::from_secs(5));
        let state = RunState::new(&experiment);
        let mut history = Self { experiment, state };
        for (rank, name) in (0..).zip(actual) {
            let host = HostInfo {
                name: name.clone(),
                ..HostInfo::default()
            };
            history.hear(0.0, rank, GuardEvent::Launched { host, pid: 0 });
        }
        history
    }

    fn hear(&mut self, now: f64, rank: u32, event: GuardEvent) {
        self.state.hear(now, rank, Event::Guard(Box::new(event)));
    }

    fn end(&mut self, rank: u32, ending: Ending, at: f64) {
        let position = Position::default();
        self.hear(
            99.0,
            rank,
            GuardEvent::Ended {
                ending,
                at,
                position,
            },
        );
    }

    fn block(&mut self, now: f64, rank: u32, call: Option<&str>) {
        let snapshot = Snapshot {
            position: Position {
                call: call.map(String::from),
                ..Position::default()
            },
            busy: true,
            ..Snapshot::default()
        };
        self.hear(
            now,
            rank,
            GuardEvent::NoProgress {
                seconds: 1.0,
                snapshot,
            },
        );
    }

    fn judge(self, stop: Stop) -> Outcome {
        judge(FinishedRun {
            experiment: &self.experiment,
            timeouts: &Timeouts::of(&self.experiment),
            state: self.state,
            stop,
            lost: Vec::new(),
            threads: 1,
            wall_seconds: 99.0,
            suspended_seconds: 0.0,
            output_tail: String::new(),
            last_lines: Default::default(),
        })
    }
}

fn any_ending(random: &mut Rng) -> Ending {
    match random.u8(..4) {
        0 => Ending::Exit(0),
        1 => Ending::Exit(1),
        2 => Ending::Signal("SIGABRT".into()),
        _ => Ending::Terminated,
    }
}

#[test]
fn the_first_crash_is_blamed_whatever_follows_and_whatever_the_clocks_say() {
    let mut random = Rng::with_seed(7);
    for _ in 0..300 {
        let ranks = random.u32(1..40);
        let (first, mut history) = (random.u32(..ranks), History::new(ranks));
        let signal = FatalSignal {
            name: "SIGSEGV".into(),
            ..FatalSignal::default()
        };
        let position = Position::default();
        history.hear(
            1.0,
            first,
            GuardEvent::Signalled {
                signal,
                at: 50.0,
                position,
            },
        );
        let mut order: Vec<_> = (0..ranks).collect();
        random.shuffle(&mut order);
        for &rank in &order[..random.usize(..=order.len())] {
            history.end(rank, any_ending(&mut random), 100.0 * random.f64());
        }
        let culprit = history
            .judge(Stop::Exited(random.i32(0..2)))
            .culprit
            .unwrap();
        assert_eq!(
            (culprit.rank, culprit.host),
            (Some(first), Some(format!("n{first}")))
        );
    }
}

#[test]
fn a_run_passes_only_if_every_rank_and_the_launcher_end_well() {
    let mut random = Rng::with_seed(8);
    for _ in 0..1000 {
        let (mut history, status) = (History::new(2), random.i32(0..2));
        let endings = [0, 1].map(|_| any_ending(&mut random));
        let is_well = status == 0 && endings.iter().all(|ending| *ending == Ending::Exit(0));
        (0..)
            .zip(endings)
            .for_each(|(rank, ending)| history.end(rank, ending, 1.0));
        assert_eq!(history.judge(Stop::Exited(status)).passed(), is_well);
    }
}

#[test]
fn waiting_for_a_rank_that_computes_is_no_stall() {
    for (call, verdict) in [(None, Verdict::Pass), (Some("MPI_Recv"), Verdict::Stall)] {
        let mut history = History::new(2);
        history.block(2.0, 0, Some("MPI_Barrier"));
        history.block(2.0, 1, call);
        history.hear(20.0, 1, GuardEvent::Progress { after: 19.0 });
        history.hear(20.0, 0, GuardEvent::Progress { after: 19.0 });
        (0..2).for_each(|rank| history.end(rank, Ending::Exit(0), 1.0));
        assert_eq!(history.judge(Stop::Exited(0)).verdict, verdict);
    }
}

#[test]
fn a_hang_blames_the_odd_rank_and_none_among_equals() {
    for (odd, blamed) in [
        (None, Some(3)),
        (Some("MPI_Recv"), Some(3)),
        (Some("MPI_Bcast"), Some(3)),
        (Some("MPI_Barrier"), None),
    ] {
        let mut history = History::new(5);
        (0..5).for_each(|rank| {
            history.block(2.0, rank, if rank == 3 { odd } else { Some("MPI_Barrier") })
        });
        let outcome = history.judge(Stop::Hang(9.0));
        assert_eq!(outcome.verdict, Verdict::Hang);
        assert_eq!(outcome.culprit.and_then(|culprit| culprit.rank), blamed);
    }
}

#[test]
fn a_probe_whose_hosts_were_reordered_is_refused() {
    for (actual, is_refused) in [
        (["n0.site", "n1"], false),
        (["alias0", "alias1"], false),
        (["n1", "n0.site"], true),
    ] {
        let [planned, actual] = [["n0", "n1"], actual].map(|hosts| hosts.map(String::from));
        let workload = Workload::Probe(protocol::probe::Probe::Inventory);
        let outcome = History::launched(workload, &planned, &actual).judge(Stop::Exited(0));
        assert_eq!(outcome.refused.is_some(), is_refused, "{actual:?}");
    }
}

/// Hydra kills the guards with their ranks, and exits with the code that `MPI_Abort` was given.
#[test]
fn a_launcher_that_exits_with_0_does_not_vouch_for_a_rank() {
    for ended in 0..3 {
        let mut history = History::new(3);
        (0..ended).for_each(|rank| history.end(rank, Ending::Exit(0), 1.0));
        assert_eq!(history.judge(Stop::Exited(0)).verdict, Verdict::Crash);
    }
}

#[test]
fn a_standstill_counts_only_for_as_long_as_the_guards_were_running() {
    let mut history = History::new(2);
    (0..2).for_each(|rank| history.block(2.0, rank, Some("MPI_Recv")));
    (0..2).for_each(|rank| history.hear(90.0, rank, GuardEvent::Progress { after: 2.0 }));
    (0..2).for_each(|rank| history.end(rank, Ending::Exit(0), 1.0));
    assert!(history.judge(Stop::Exited(0)).passed());
}
