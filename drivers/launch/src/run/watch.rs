//! Follows a running job, and decides when waiting longer is pointless.

use std::thread::ScopedJoinHandle;
use std::time::{Duration, Instant};

use super::job::Job;
use super::log::Log;
use super::process::{Process, Stream};
use super::{interrupt, probe};
use crate::console;
use crate::verdict::{Stop, Testimony};

const TICK: Duration = Duration::from_millis(100);
/// For a launcher to clear up after SIGTERM, which it may ignore.
const GRACE: Duration = Duration::from_millis(2500);
/// Seconds for a launcher to end the job by itself once a rank has failed.
const AFTER_FAILURE: f64 = 5.0;
/// Seconds for a launcher to exit once every rank has ended well.
const AFTER_SUCCESS: f64 = 20.0;
/// The fewest seconds for MPI to start, during which the work is the launcher's and unseen.
const MPI_START: f64 = 40.0;
/// Seconds past the time limit for the guards' last look to arrive.
const LAST_LOOK: f64 = 1.0;

/// Seconds that a living host may go unheard where no `--hang-after` applies.
const LONGEST_MUTENESS: f64 = 600.0;

/// How long hosts have answered probe after probe without a word from their guards. A launcher that
/// is itself stuck relays nothing, so no rank would ever be reported as standing still.
#[derive(Default)]
struct Muteness {
    since: Option<f64>,
    last_probe: f64,
}

impl Muteness {
    fn before_probe(&mut self, now: f64, silence: f64) {
        // Only a heartbeat could have put the next probe off this long.
        self.since
            .take_if(|_| now - self.last_probe > 1.25 * silence + 0.5);
    }

    fn after_probe(&mut self, is_mute: bool, now: f64) -> f64 {
        (self.since, self.last_probe) = (is_mute.then(|| self.since.unwrap_or(now)), now);
        self.since.map_or(0.0, |since| now - since)
    }
}

/// Gives what was seen, why the job stopped, and the hosts that were lost while it ran.
pub fn watch(job: &Job, mut process: Process, log: &mut Log) -> (Testimony, Stop, Vec<String>) {
    let start = Instant::now();
    let now = || start.elapsed().as_secs_f64();
    let mut testimony = Testimony::new(&job.experiment.placement, job.is_ours());
    let mut lost = Vec::new();
    let stop = std::thread::scope(|scope| {
        let mut probing: Option<ScopedJoinHandle<Vec<String>>> = None;
        let (mut looked, mut announced) = (0.0, false);
        let (mut probed, mut muteness) = (Vec::<String>::new(), Muteness::default());
        loop {
            let mut take = |stream: Stream, line: &[u8]| {
                let (output, event) = log.take(stream, line);
                output
                    .into_iter()
                    .for_each(|line| testimony.read(now(), line));
                event
                    .into_iter()
                    .for_each(|(rank, event)| testimony.hear(now(), rank, event));
            };
            let is_running = process.pump(TICK, &mut take);
            let is_done = |probe: &mut ScopedJoinHandle<_>| !is_running || probe.is_finished();
            if let Some(probe) = probing.take_if(is_done) {
                lost = probe.join().expect("a probe does not panic");
                lost.retain(|host| testimony.is_still_silent(host));
                let is_mute = probed.iter().any(|host| testimony.is_still_silent(host));
                let mute_for = muteness.after_probe(is_mute, now());
                testimony.reset_silence(now());
                if is_running
                    && lost.is_empty()
                    && mute_for >= job.patience.hang.unwrap_or(LONGEST_MUTENESS)
                {
                    return Some(Stop::Standstill(mute_for));
                }
            }
            if interrupt::is_requested() {
                return Some(Stop::Interrupted);
            } else if !is_running {
                return None;
            } else if !lost.is_empty() {
                return Some(Stop::HostLost);
            } else if now() - looked < TICK.as_secs_f64() {
                continue;
            }
            looked = now();
            log.flush();
            if probing.is_some() {
                continue;
            }
            if let Some(stop) = reason_to_stop(job, &testimony, looked) {
                return Some(stop);
            }
            announce_standstill(job, &testimony, looked, &mut announced);
            let silent = testimony.take_silent_hosts(looked - job.patience.silence);
            if !silent.is_empty() {
                muteness.before_probe(looked, job.patience.silence);
                probed.clone_from(&silent);
                probing = Some(scope.spawn(move || probe::unresponsive(job, &silent, false)));
            }
        }
    });
    testimony.close(now());
    let status = process.end(GRACE, &mut |stream, line| {
        if let (_, Some((rank, event))) = log.take(stream, line) {
            testimony.hear_afterwards(rank, &event);
        }
    });
    (
        testimony,
        stop.unwrap_or(Stop::Exited(status.unwrap_or(-1))),
        lost,
    )
}

fn reason_to_stop(job: &Job, testimony: &Testimony, now: f64) -> Option<Stop> {
    let patience = &job.patience;
    let waited = |since: f64, limit: f64| now - since >= limit;
    if testimony.misfire.is_some() {
        return Some(Stop::Abandoned);
    }
    if testimony
        .failed_at
        .is_some_and(|failed| waited(failed, AFTER_FAILURE))
    {
        return Some(Stop::Abandoned);
    }
    if testimony
        .all_ended_at()
        .is_some_and(|ended| waited(ended, AFTER_SUCCESS))
    {
        return Some(Stop::Abandoned);
    }
    if let Some(limit) = patience.timeout.filter(|&limit| now >= limit)
        && (testimony.has_seen_all() || waited(limit, LAST_LOOK))
    {
        return Some(Stop::Timeout(limit));
    }
    if !testimony.has_launched_all() {
        return waited(testimony.last_launch, patience.launch).then_some(Stop::NotLaunched(now));
    }
    let still = testimony.standstill()?;
    let limit = if still.is_computing {
        patience.hang_while_computing
    } else if testimony.is_handling_signal() {
        Some(AFTER_FAILURE)
    } else if testimony.is_starting_mpi() {
        let is_cut = testimony.has_unanswered_packets();
        Some(patience.launch.max(if is_cut { 0.0 } else { MPI_START }))
    } else {
        patience
            .hang
            .filter(|_| still.is_in_mpi || !patience.hang_is_guessed)
    };
    waited(still.since, limit?).then_some(Stop::Standstill(now - still.since))
}

/// Tells a waiting user once why nothing happens.
fn announce_standstill(job: &Job, testimony: &Testimony, now: f64, announced: &mut bool) {
    let still = testimony
        .standstill()
        .filter(|still| !still.is_computing && still.is_in_mpi);
    let Some(seconds) = still
        .map(|still| now - still.since)
        .filter(|&seconds| seconds >= 20.0)
    else {
        return;
    };
    if !std::mem::replace(announced, true) {
        let ranks = protocol::text::plural(job.experiment.placement.ranks as usize, "rank");
        let prospect = match job.patience.hang.map(protocol::text::duration) {
            Some(limit) => format!("the run ends as a hang at {limit} (--hang-after)"),
            None => "only --hang-after or --timeout would end the run".into(),
        };
        console::say(&format!(
            "{ranks}: no progress for {}; {prospect}",
            protocol::text::duration(seconds)
        ));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn muteness_grows_only_over_probes_in_a_row() {
        let mut muteness = super::Muteness::default();
        let mut probe = |start: f64, is_mute| {
            muteness.before_probe(start, 2.0);
            muteness.after_probe(is_mute, start + 1.0)
        };
        let probes = [
            (2.0, true),
            (5.0, true),
            (8.0, true),
            (20.0, true),
            (23.0, false),
        ];
        assert_eq!(
            probes.map(|(start, is_mute)| probe(start, is_mute)),
            [0.0, 3.0, 6.0, 0.0, 0.0]
        );
    }
}
