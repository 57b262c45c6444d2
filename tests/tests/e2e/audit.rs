//! `audit` on the real library, with a planted fault.

use shakedown_tests::{Scratch, shim};

use crate::blame::run_reproducer;
use crate::isolate::plant;

#[test]
fn too_many_ranks_are_refused() {
    Scratch::default()
        .shakedown("audit --ranks 2,300")
        .exits(2)
        .says("at most 256");
}

#[test]
#[ignore = "second tier"]
fn a_planted_fault_is_named_and_written_in_c() {
    let (scratch, rule) = (Scratch::default(), "flip_received call=MPI_Exscan rank=1");
    // The library's own defects may come first, and take a time that depends on the machine.
    let found = (1..=20).find_map(|sitting| {
        let line = format!(
            "audit --ranks 2 --budget {}s --out run --resume {}",
            10 * sitting,
            plant(rule)
        );
        scratch.shakedown(&line).exits(1);
        let defects = scratch.json("run/summary.json")["defects"]
            .as_array()
            .unwrap()
            .clone();
        defects.into_iter().find(|defect| {
            defect["explanation"]
                .as_str()
                .unwrap()
                .contains("MPI_Exscan gave rank 1")
        })
    });
    let found = found.unwrap();
    assert_eq!(found["kind"], "wrong");
    let file = format!("run/{}", found["reproducer"].as_str().unwrap());
    let planted = [format!("LD_PRELOAD={}", shim()), format!("FAULT={rule}")];
    assert_ne!(
        run_reproducer(&scratch, &file, 2, &[&planted[0], &planted[1]]).status,
        Some(0)
    );
    run_reproducer(&scratch, &file, 2, &[]).exits(0);
    for report in ["run/junit.xml", "run/report.html"] {
        assert!(scratch.read(report).contains("MPI_Exscan gave rank 1"));
    }
}
