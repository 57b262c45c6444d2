//! Asks hosts one by one whether they live. Launchers relay output through a tree, so one dead host
//! can silence many.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::job::Job;
use super::{interrupt, start};
use crate::guard::ANSWER;

const MOST_AT_ONCE: usize = 64;

/// The hosts that do not answer a launch of their own. With `reap`, the others also end whatever
/// is left there of `job`.
pub fn unresponsive(job: &Job, hosts: &[String], reap: bool) -> Vec<String> {
    let next = AtomicUsize::new(0);
    let ask = || {
        let hosts = std::iter::from_fn(|| hosts.get(next.fetch_add(1, Relaxed)));
        hosts
            .filter(|host| !answers(job, host, reap))
            .cloned()
            .collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let askers: Vec<_> = (0..hosts.len().min(MOST_AT_ONCE))
            .map(|_| scope.spawn(ask))
            .collect();
        askers
            .into_iter()
            .flat_map(|asker| asker.join().expect("a probe does not panic"))
            .collect()
    })
}

/// Launchers fail now and then by themselves, so a refusal is tried again while there is time.
fn answers(job: &Job, host: &str, reap: bool) -> bool {
    let began = Instant::now();
    let has_time = || {
        let limit = if interrupt::is_requested() {
            3.0
        } else {
            job.patience.probe
        };
        began.elapsed().as_secs_f64() < limit
    };
    (0..2).take_while(|_| has_time()).any(|_| {
        let Ok(mut process) = job.probe(host, reap).and_then(|launch| start(job, &launch)) else {
            return false;
        };
        let mut answered = false;
        let mut listen =
            |_, line: &[u8]| answered |= String::from_utf8_lossy(line).contains(ANSWER);
        while process.pump(Duration::from_millis(100), &mut listen) && has_time() {}
        process.end(&mut listen);
        answered
    })
}
