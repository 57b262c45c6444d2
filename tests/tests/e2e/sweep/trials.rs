//! Trials of rates and times. `make test-long` repeats them more often.

use shakedown_tests::{Cluster, Ran, Scratch, effort, fault, petsc_program, program};

use super::{expect, runs};

#[test]
#[ignore = "second tier"]
fn healthy_runs_raise_no_alarm() {
    let (scratch, repeats) = (Scratch::default(), effort(2, 20));
    scratch
        .shakedown(&format!("sweep --ranks 3..12 --repeat {repeats} --out out"))
        .exits(0);
    assert_eq!(runs(&scratch).len(), 10 * repeats);
}

fn catch_hidden_crashes(scratch: &Scratch, shakedown: impl Fn(&str) -> Ran) {
    let faults = fault("segv call=MPI_Allreduce count=10,11 rank=7 after=5");
    let repeats = effort(2, 20);
    let program = petsc_program("petsc_laplace");
    shakedown(&format!(
        "sweep --ranks 9..12 --repeat {repeats} --out out {faults} -- {program}"
    ))
    .exits(1);
    let runs = expect(
        scratch,
        &vec!["9 pass, 10 crash, 11 crash, 12 pass"; repeats].join(", "),
    );
    for run in runs.iter().filter(|run| run["verdict"] == "crash") {
        assert_eq!(run["culprit"]["rank"], 7);
        assert_eq!(run["culprit"]["signal"], "SIGSEGV");
    }
}

#[test]
#[ignore = "second tier"]
fn a_hidden_crash_is_caught_every_time_under_mpirun() {
    let scratch = Scratch::default();
    catch_hidden_crashes(&scratch, |line| scratch.shakedown(line));
}

#[test]
#[ignore = "second tier"]
fn a_hidden_crash_is_caught_every_time_under_srun() {
    let Some(cluster) = Cluster::up(4).map(Cluster::with_slurm) else {
        return;
    };
    catch_hidden_crashes(&cluster.scratch, |line| {
        cluster.shakedown_in_allocation(line)
    });
}

#[test]
#[ignore = "second tier"]
fn passing_counts_justify_ending_a_deadlock_but_not_quiet_work() {
    let (scratch, ring) = (Scratch::default(), program("ring"));
    let faults = fault("hang call=MPI_Waitall count=4 rank=1");
    let command = format!("sh -c 'exec {ring} 1 8 $(({{ranks}} == 5 ? 75 : 0))'");
    scratch
        .shakedown(&format!(
            "sweep --ranks 3..5 --out out {faults} -- {command}"
        ))
        .exits(1);
    expect(&scratch, "3 pass, 4 hang, 5 pass");
}

#[test]
#[ignore = "needs two idle cores, so only `make test-long` runs it"]
fn a_count_that_stays_slow_is_marked() {
    let scratch = Scratch::default();
    let faults = fault("sleep seconds=0.02 call=MPI_Allreduce count=2");
    let case = "--cells 12 --pc jacobi --iterations 60";
    scratch
        .shakedown(&format!("sweep --ranks 1,2 {case} --out out {faults}"))
        .exits(1);
    let slow = &expect(&scratch, "1 pass, 2 slow")[1];
    assert_eq!(slow["confirmations"].as_array().unwrap().len(), 2);
}
