//! Asks hosts one by one whether they live. Launchers relay output through a tree, so one dead host
//! can silence many.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::job::Job;
use super::{interrupt, start};
use guard::ANSWER;

const MOST_AT_ONCE: usize = 64;

/// The hosts that do not answer a launch of their own. With `reap`, the others also end whatever
/// is left there of `job`.
pub fn unresponsive(job: &Job, hosts: &[String], reap: bool) -> Vec<String> {
    let next = AtomicUsize::new(0);
    let asker = || {
        let hosts = std::iter::from_fn(|| hosts.get(next.fetch_add(1, Relaxed)));
        hosts
            .filter(|host| !answers_in_time(job, host, reap))
            .cloned()
            .collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let askers: Vec<_> = (0..hosts.len().min(MOST_AT_ONCE))
            .map(|_| scope.spawn(asker))
            .collect();
        askers
            .into_iter()
            .flat_map(|asker| asker.join().expect("a probe does not panic"))
            .collect()
    })
}

/// Launchers fail now and then by themselves, so a quick refusal is tried again.
fn answers_in_time(job: &Job, host: &String, reap: bool) -> bool {
    let began = Instant::now();
    (0..2).any(|_| has_time(job, reap, began) && ask(job, std::slice::from_ref(host), reap, began))
}

/// One launch on all of `hosts`, which spares a launch for each when none is lost.
pub fn all_answer(job: &Job, hosts: &[String]) -> bool {
    ask(job, hosts, true, Instant::now())
}

fn has_time(job: &Job, reap: bool, began: Instant) -> bool {
    let limit = match reap {
        _ if interrupt::is_requested() => 3.0,
        // After the job no silence speaks against the host, and it may be busy clearing up.
        true => job.patience.probe + 3.0,
        false => job.patience.probe,
    };
    began.elapsed().as_secs_f64() < limit
}

fn ask(job: &Job, hosts: &[String], reap: bool, began: Instant) -> bool {
    let Ok(mut process) = job
        .probe(hosts, reap)
        .and_then(|launch| start(job, &launch))
    else {
        return false;
    };
    let mut answers = 0;
    let mut listen =
        |_, line: &[u8]| answers += String::from_utf8_lossy(line).matches(ANSWER).count();
    while process.pump(Duration::from_millis(100), &mut listen) && has_time(job, reap, began) {}
    process.end(Duration::from_millis(200), &mut listen);
    answers >= hosts.len()
}
