//! The command line itself.

use shakedown_tests::Scratch;

#[test]
fn help_is_answered_without_mpi() {
    let ran = Scratch::default().shakedown("solve --help");
    ran.exits(0).says("--cells");
}
