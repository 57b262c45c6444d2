//! Ends a job in which PETSc failed on only some ranks. The others wait for those in a collective
//! call, so neither an orderly exit nor the freeing of shared objects would ever finish.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// How long ranks that all have the same error may take to meet.
const PATIENCE: Duration = Duration::from_secs(30);

/// Bad input is the verdict whether they meet or not, so there is little to wait for.
const PATIENCE_WITH_INPUT: Duration = Duration::from_secs(5);

static IS_SETTLED: AtomicBool = AtomicBool::new(false);

pub fn watch(rank: u32) {
    petsc::on_error(move |error| {
        let (message, is_input) = (error.to_string(), error.is_refusal_even_alone());
        std::thread::spawn(move || {
            std::thread::sleep(if is_input {
                PATIENCE_WITH_INPUT
            } else {
                PATIENCE
            });
            if IS_SETTLED.swap(true, Relaxed) {
                return;
            } else if is_input {
                super::refuse(&message);
                std::process::exit(super::BAD_INPUT.into());
            }
            eprintln!("error: on rank {rank} but not on all: {message}");
            std::process::exit(1);
        });
    });
}

/// Every rank has come this far, so the job ends in good order.
pub fn all_have_met() {
    IS_SETTLED.store(true, Relaxed);
}
