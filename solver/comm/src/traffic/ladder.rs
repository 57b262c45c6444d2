//! Chooses the sizes for one form of one pattern, and makes room for them.

use std::time::Duration;

use records::traffic::{Form, Sizes, Traffic};

use super::bench::{Bench, Task};
use super::watch::{Grace, Place};
use crate::memory;

/// Default sizes end where the buffers pass this many bytes a core, so that a default run takes
/// about as long on any machine. The other forms look for wrong data, which needs no more than this.
const PLAIN_BYTES: u64 = 64 << 20;
const FORM_BYTES: u64 = 16 << 20;

/// A healthy machine moves buffers faster than this many bytes a second, however busy it is.
const SLOWEST_RATE: f64 = 20e6;

/// A healthy rank is heard within this time, however busy its core is.
const SLOWEST_TURN: Duration = Duration::from_millis(2);

pub struct Ladder<'a> {
    task: Task<'a>,
    /// Rising sizes, each with the bytes of buffers that it takes on the fullest machine.
    rungs: Vec<(usize, u64)>,
    /// The first size that does not fit, and why.
    pub beyond: Option<(usize, String)>,
    ranks: u32,
    crowd: u32,
}

impl<'a> Ladder<'a> {
    /// Collective. `task` gives the pattern and the form.
    pub fn new(bench: &mut Bench, traffic: &Traffic, task: Task<'a>) -> Self {
        let team = bench.team;
        let (ranks, crowd) = (team.ranks, team.crowd);
        let mut ladder = Self {
            task,
            rungs: Vec::new(),
            beyond: None,
            ranks,
            crowd,
        };
        let sizes = ladder.sizes(traffic);
        // Where the root moves, every rank needs as much as a root.
        let root = if task.place.form == Form::MovingRoot {
            team.rank
        } else {
            0
        };
        let extents = |&bytes: &usize| bench.batch(&ladder.task(bytes, None), root).extents();
        let extents: Vec<_> = sizes.iter().map(extents).collect();
        let mine: Vec<_> = extents
            .iter()
            .map(|[send, receive]| (send + receive) as u64)
            .collect();
        let totals = team.sum_on_machine(&mine);

        let budget = (memory::free() as f64 * traffic.memory()) as u64;
        let usual = match task.place.form {
            form if form == Form::Huge || traffic.bytes.is_some() => u64::MAX,
            Form::Plain => PLAIN_BYTES * u64::from(team.cores),
            _ => FORM_BYTES * u64::from(team.cores),
        };
        let countable = |extents: &[usize; 2]| {
            !task.traits.int_offsets || extents.iter().all(|&bytes| bytes as u64 <= Sizes::MOST)
        };
        let left_out = [
            totals
                .iter()
                .skip(1)
                .skip_while(|&&bytes| bytes <= usual)
                .count(),
            totals.iter().skip_while(|&&bytes| bytes <= budget).count(),
            extents
                .iter()
                .skip_while(|extents| countable(extents))
                .count(),
        ];
        let agreed = team.max(&[&left_out.map(|count| count as u64)[..], &totals].concat());
        let [usual, roomy, countable] = [0, 1, 2].map(|rule| sizes.len() - agreed[rule] as usize);
        let totals = &agreed[3..];
        let mut fitting = usual.min(roomy).min(countable);
        let mut why = (fitting < usual).then(|| match fitting == countable {
            true => "the call cannot count so many bytes".into(),
            false => format!(
                "it needs {} MiB on one host, more than --memory allows",
                totals[fitting].div_ceil(1 << 20)
            ),
        });

        let [send, receive] = [0, 1].map(|side| {
            let needs = extents[..fitting].iter().map(|extents| extents[side]);
            needs.max().unwrap_or(0)
        });
        let mapped = (bench.buffers.send.fit(send)).and(bench.buffers.receive.fit(receive));
        if team.any(mapped.is_err()) {
            (fitting, why) = (
                0,
                Some("a rank cannot map its buffers; see ulimit -v".into()),
            );
        }
        ladder.beyond = why.map(|why| (sizes[fitting], why));
        ladder.rungs = sizes
            .into_iter()
            .zip(totals.iter().copied())
            .take(fitting)
            .collect();
        ladder
    }

    fn sizes(&self, traffic: &Traffic) -> Vec<usize> {
        let Task { traits, place, .. } = self.task;
        let mut sizes: Vec<_> = traffic
            .sizes()
            .ladder()
            .iter()
            .map(|&size| size as usize)
            .collect();
        let last = sizes[sizes.len() - 1];
        match place.form {
            _ if traits.unit == 0 => return vec![0],
            // From three ranks on, the last block also starts past 2^31.
            Form::Huge => return vec![(1 << 31) / (self.ranks as usize - 1).max(2) + 1],
            Form::Plain => sizes.extend(traits.own_size.filter(|_| traffic.bytes.is_none())),
            _ => {
                sizes = sizes
                    .into_iter()
                    .skip(1)
                    .step_by(2)
                    .chain([traffic.sizes().min as usize, last])
                    .collect()
            }
        }
        let whole = |bytes: usize| bytes.next_multiple_of(traits.unit);
        let mut sizes: Vec<_> = sizes.into_iter().map(whole).collect();
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    }

    pub fn rungs(&self) -> impl Iterator<Item = usize> {
        self.rungs.iter().map(|&(bytes, _)| bytes)
    }

    /// What to run at `bytes`, which need not be a rung.
    pub fn task(&self, bytes: usize, passed: Option<usize>) -> Task<'a> {
        let Task { traits, place, .. } = self.task;
        let calls = match place.form {
            Form::Burst => ((4 << 20) / (bytes * self.ranks as usize + 64)).clamp(2, 4096),
            Form::MovingRoot => self.ranks.min(3) as usize,
            // Few enough to stay in a core's own cache, as IMB's one buffer does.
            Form::Plain if traits.streams => ((32 << 10) / bytes.max(1)).clamp(1, 64),
            _ => 1,
        };
        let above = self.rungs.iter().find(|&&(rung, _)| rung >= bytes);
        let moved = above.map_or(0, |&(_, total)| total);
        // A first message may have to connect to every rank.
        let turns = SLOWEST_TURN * self.ranks * self.crowd;
        let grace = Grace {
            moving: Duration::from_secs_f64(moved as f64 / SLOWEST_RATE) + turns + traits.patience,
            waiting: 10 * SLOWEST_TURN * (calls as u32 - 1),
        };
        Task {
            place: Place {
                bytes,
                passed,
                ..place
            },
            grace,
            calls,
            ..self.task
        }
    }
}
