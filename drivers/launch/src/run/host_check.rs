//! Asks hosts, by launches of their own, whether they live. Launchers relay output through a tree,
//! so one dead host can silence many.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use guard::host_check::{ANSWER, Action, SUSPENDED};
use telemetry::clock::Stopwatch;

use super::interrupt;
use super::job::Job;
use super::process::{Process, TICK};
use crate::state::Answer;

const MOST_AT_ONCE: usize = 64;

/// Each host with its answer, if it gives one.
pub fn ask_each(job: &Job, hosts: &[String], action: Action) -> Vec<(String, Option<Answer>)> {
    let next = AtomicUsize::new(0);
    let asker = || {
        let hosts = std::iter::from_fn(|| hosts.get(next.fetch_add(1, Relaxed)));
        let answer = |host: &String| {
            (
                host.clone(),
                ask_all(job, std::slice::from_ref(host), action),
            )
        };
        hosts.map(answer).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let askers: Vec<_> = (0..hosts.len().min(MOST_AT_ONCE))
            .map(|_| scope.spawn(asker))
            .collect();
        let answers = askers
            .into_iter()
            .map(|asker| asker.join().expect("a host check does not panic"));
        answers.flatten().collect()
    })
}

/// One launch on all of `hosts`. Gives an answer only if each of them does.
pub fn ask_all(job: &Job, hosts: &[String], action: Action) -> Option<Answer> {
    let answer = |is_suspended| {
        if is_suspended {
            Answer::Suspended
        } else {
            Answer::Alive
        }
    };
    if job.experiment.placement.hosts.is_empty() {
        return Some(answer(action.apply(job.token)));
    }
    let mut clock = Stopwatch::start(TICK);
    let mut has_time = || clock.elapsed().as_secs_f64() < limit(job, action);
    // Launchers fail now and then by themselves, so a quick refusal is tried again.
    (0..2).find_map(|_| {
        let launch = has_time().then(|| job.host_check(hosts, action).ok())??;
        let mut process = Process::spawn(&mut job.command(&launch).ok()?).ok()?;
        let mut text = String::new();
        let mut listen = |_, line: &[u8]| text += &String::from_utf8_lossy(line);
        while process.pump(TICK, &mut listen) && has_time() {}
        process.end(Duration::from_millis(200), &mut listen);
        let all_said = |words| text.matches(words).count() >= hosts.len();
        all_said(ANSWER).then(|| answer(all_said(SUSPENDED)))
    })
}

fn limit(job: &Job, action: Action) -> f64 {
    match action {
        _ if interrupt::is_requested() => 3.0,
        Action::Answer => job.timeouts.host_check,
        Action::Snapshot => job.timeouts.host_check.min(10.0),
        // No silence has cast doubt on this host, and ending the job's ranks may slow it.
        Action::Kill => job.timeouts.host_check + 3.0,
    }
}
