//! Whether a process's threads outside MPI could still do anything.

use std::io::Read;

use libc::pid_t;
use protocol::record::RankState;

use crate::process;

/// `Blocked` if each of the threads not `excluded` waits for another with no time limit, as those
/// of an idle OpenMP pool do. `Active` if one runs.
pub fn state_of_others(process: pid_t, excluded: &[u32]) -> RankState {
    let look = || {
        let tasks = process::open(process).and_then(|process| process.tasks().ok());
        let others = tasks
            .into_iter()
            .flatten()
            .flatten()
            .filter(|task| !excluded.contains(&(task.tid as u32)));
        let switches =
            |thread| process::status(thread).and_then(|status| status.voluntary_ctxt_switches);
        others
            .map(|task| (task.tid, switches(task.tid), is_parked(task.tid)))
            .collect::<Vec<_>>()
    };
    // One thread may wake another, and park, between the looks at them.
    let (first, second) = (look(), look());
    if second.iter().any(|thread| process::is_runnable(thread.0)) {
        RankState::Active
    } else if first == second && first.iter().all(|thread| thread.2) {
        RankState::Blocked
    } else {
        RankState::Idle
    }
}

/// The number and the arguments of the system call that a thread is blocked in.
pub fn system_call(thread: pid_t) -> Option<(i64, Vec<String>)> {
    let mut line = String::new();
    process::open(thread)?
        .open_relative("syscall")
        .ok()?
        .read_to_string(&mut line)
        .ok()?;
    let mut words = line.split_whitespace();
    let number = words.next()?.parse().ok().filter(|&number| number >= 0)?;
    Some((number, words.map(String::from).collect()))
}

fn is_parked(thread: pid_t) -> bool {
    const TIMEOUT: usize = 3;
    system_call(thread).is_some_and(|(number, arguments)| {
        number == libc::SYS_futex
            && arguments
                .get(TIMEOUT)
                .is_some_and(|timeout| timeout == "0x0")
    })
}
