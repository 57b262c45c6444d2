//! Seeded histories of runs, without MPI.

use fastrand::Rng;
use protocol::event::Event;
use protocol::experiment::{Experiment, Placement, Program, Workload};
use protocol::outcome::{Outcome, Verdict};
use protocol::position::Position;
use protocol::sighting::{Ending, Seat, Sighting, Snapshot};

use super::{Stop, Testimony, Trial, judge};

/// A user's program with one rank on each host, all launched.
struct History {
    experiment: Experiment,
    testimony: Testimony,
}

impl History {
    fn new(ranks: u32) -> Self {
        let hosts: Vec<_> = (0..ranks).map(|rank| format!("n{rank}")).collect();
        let experiment = Experiment {
            workload: Workload::Program(Program::default()),
            placement: Placement::on(hosts.clone(), 1),
            ..Experiment::default()
        };
        let testimony = Testimony::new(&experiment.placement, false);
        let mut history = Self {
            experiment,
            testimony,
        };
        for (rank, host) in (0..).zip(hosts) {
            history.see(
                0.0,
                rank,
                Sighting::Launched(Seat {
                    host,
                    ..Seat::default()
                }),
            );
        }
        history
    }

    fn see(&mut self, now: f64, rank: u32, sighting: Sighting) {
        self.testimony
            .hear(now, rank, Event::Guard(Box::new(sighting)));
    }

    fn end(&mut self, rank: u32, ending: Ending, at: f64) {
        let position = Position::default();
        self.see(
            99.0,
            rank,
            Sighting::Ended {
                ending,
                at,
                position,
            },
        );
    }

    fn stick(&mut self, now: f64, rank: u32, call: Option<&str>) {
        let snapshot = Snapshot {
            position: Position {
                call: call.map(String::from),
                ..Position::default()
            },
            busy: true,
            ..Snapshot::default()
        };
        self.see(
            now,
            rank,
            Sighting::Stuck {
                seconds: 1.0,
                snapshot,
            },
        );
    }

    fn judge(self, stop: Stop) -> Outcome {
        judge(Trial {
            experiment: &self.experiment,
            testimony: self.testimony,
            stop,
            lost: Vec::new(),
            stall_after: Some(5.0),
            threads: 1,
            trusts_launcher: true,
            output_tail: String::new(),
        })
    }
}

fn any_ending(random: &mut Rng) -> Ending {
    match random.u8(..4) {
        0 => Ending::Exit(0),
        1 => Ending::Exit(1),
        2 => Ending::Signal("SIGABRT".into()),
        _ => Ending::Dismissed,
    }
}

#[test]
fn the_first_crash_is_blamed_whatever_follows_and_whatever_the_clocks_say() {
    let mut random = Rng::with_seed(7);
    for _ in 0..300 {
        let ranks = random.u32(1..40);
        let (first, mut history) = (random.u32(..ranks), History::new(ranks));
        let (signal, position) = ("SIGSEGV".into(), Position::default());
        history.see(
            1.0,
            first,
            Sighting::Signalled {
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
        history.stick(2.0, 0, Some("MPI_Barrier"));
        history.stick(2.0, 1, call);
        history.see(20.0, 1, Sighting::Resumed);
        history.see(20.0, 0, Sighting::Resumed);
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
            history.stick(2.0, rank, if rank == 3 { odd } else { Some("MPI_Barrier") })
        });
        let outcome = history.judge(Stop::Standstill(9.0));
        assert_eq!(outcome.verdict, Verdict::Hang);
        assert_eq!(outcome.culprit.and_then(|culprit| culprit.rank), blamed);
    }
}

#[test]
fn a_probe_whose_hosts_were_reordered_is_refused() {
    for (seats, is_refused) in [
        (["n0.site", "n1"], false),
        (["alias0", "alias1"], false),
        (["n1", "n0.site"], true),
    ] {
        let experiment = Experiment {
            workload: Workload::Probe(protocol::probe::Probe::Inventory),
            placement: Placement::on(vec!["n0".into(), "n1".into()], 1),
            ..Experiment::default()
        };
        let mut testimony = Testimony::new(&experiment.placement, true);
        for (rank, host) in (0..).zip(seats) {
            let seat = Seat {
                host: host.into(),
                ..Seat::default()
            };
            testimony.hear(0.0, rank, Event::Guard(Box::new(Sighting::Launched(seat))));
        }
        let outcome = judge(Trial {
            experiment: &experiment,
            testimony,
            stop: Stop::Exited(0),
            lost: Vec::new(),
            stall_after: None,
            threads: 1,
            trusts_launcher: true,
            output_tail: String::new(),
        });
        assert_eq!(outcome.refused.is_some(), is_refused, "{seats:?}");
    }
}
