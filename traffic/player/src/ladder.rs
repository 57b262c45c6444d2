//! Chooses the sizes for one form of one pattern, and makes room for them.

use std::time::Duration;

use itertools::{Itertools, izip};
use protocol::traffic::{Form, Sizes, Traffic};

use super::bench::{Bench, Task};
use super::team::Team;
use super::watch::{Grace, Place};
use comm::memory;

/// Default sizes end where the buffers pass this many bytes a core, so that a default run takes
/// about as long on any machine. The other forms look for wrong data, which needs no more than this.
const PLAIN_BYTES: u64 = 64 << 20;
const FORM_BYTES: u64 = 16 << 20;

/// A healthy machine moves buffers faster than this many bytes a second, however busy it is.
const SLOWEST_RATE: f64 = 20e6;

/// A healthy rank is heard within this time, however busy its core is.
const SLOWEST_TURN: Duration = Duration::from_millis(2);

/// Shared-memory transports pass a long message in pieces of this size or more, and each may wait for a turn.
const FRAGMENT: f64 = 8192.0;

/// The longest message.
const MOST: usize = Sizes::MOST as usize;

// What keeps a size from being run. Where ranks differ, the largest number wins.
const NONE: u64 = 0;
const TOO_LARGE: u64 = 1;
const UNUSUAL: u64 = 2;
const UNCOUNTABLE: u64 = 3;

pub struct Ladder<'a> {
    task: Task<'a>,
    /// Rising sizes, each with the bytes of buffers that it takes on the fullest machine.
    rungs: Vec<(usize, u64)>,
    /// The first size that does not fit, and why.
    pub beyond: Option<(usize, String)>,
    team: &'a Team<'a>,
}

impl<'a> Ladder<'a> {
    /// Collective. `task` gives the pattern and the form.
    pub fn new<'b: 'a>(bench: &mut Bench<'b>, traffic: &Traffic, task: Task<'a>) -> Self {
        let (team, form) = (bench.team, task.place.form);
        let mut ladder = Self {
            task,
            rungs: Vec::new(),
            beyond: None,
            team,
        };
        let sizes = ladder.sizes(traffic);
        // Where the root moves, every rank needs as much as a root.
        let root = team.rank * u32::from(form == Form::MovingRoot);
        let need = |&bytes: &usize| {
            bench
                .batch(&ladder.task(bytes.min(MOST), None), root)
                .extents()
        };
        let needs = sizes.iter().map(need).collect_vec();
        let copies = 1 + u64::from(task.traits.copies);
        let totals = needs
            .iter()
            .map(|[send, receive]| copies * (send + receive) as u64);
        let totals = team.sum_on_machine(&totals.collect_vec());

        let budget = (memory::free() as f64 * traffic.memory()) as u64;
        let usual = match form {
            _ if form == Form::Huge || traffic.bytes.is_some() => u64::MAX,
            Form::Plain => PLAIN_BYTES * u64::from(team.cores),
            _ => FORM_BYTES * u64::from(team.cores),
        };
        let obstacles = izip!(&sizes, &needs, &totals).map(|(&bytes, need, &total)| match () {
            () if bytes > MOST || (task.traits.int_offsets && need[0].max(need[1]) > MOST) => {
                UNCOUNTABLE
            }
            () if bytes > 0 && total > usual => UNUSUAL,
            () if total > budget => TOO_LARGE,
            () => NONE,
        });
        let obstacles = team.max(&obstacles.collect_vec());
        let rungs = izip!(sizes, team.max(&totals));
        for ((bytes, total), obstacle) in rungs.zip(obstacles) {
            let why = match obstacle {
                NONE => {
                    ladder.rungs.push((bytes, total));
                    continue;
                }
                UNUSUAL => break,
                UNCOUNTABLE => "the call cannot count so many bytes".into(),
                _ => format!(
                    "it needs {} MiB on one host, more than --memory allows",
                    total.div_ceil(1 << 20)
                ),
            };
            ladder.beyond = Some((bytes, why));
            break;
        }

        let most = |side: usize| {
            needs[..ladder.rungs.len()]
                .iter()
                .map(|need| need[side])
                .max()
        };
        let mapped = bench
            .buffers
            .fit([0, 1].map(|side| most(side).unwrap_or(0)));
        if team.any(mapped.is_err()) {
            ladder.rungs.clear();
            ladder.beyond = Some((0, "a rank cannot map its buffers; see ulimit -v".into()));
        }
        ladder
    }

    fn sizes(&self, traffic: &Traffic) -> Vec<usize> {
        let Task { traits, place, .. } = self.task;
        let range = traffic.sizes();
        let mut sizes = range.ladder();
        match place.form {
            _ if traits.unit == 0 => return vec![0],
            // From three ranks on, the last block also starts past 2^31.
            Form::Huge => {
                return vec![
                    ((1 << 31) / (self.team.ranks as usize - 1).max(2) + 1).next_multiple_of(4),
                ];
            }
            Form::Plain => {
                let own = traits.own_size.filter(|_| traffic.bytes.is_none());
                sizes.extend(own.map(|bytes| bytes as u64));
            }
            _ => sizes.retain(|bytes| {
                bytes.trailing_zeros() % 2 == 0 || [range.min, range.max].contains(bytes)
            }),
        }
        let whole = |bytes| (bytes as usize).next_multiple_of(traits.unit);
        sizes.into_iter().map(whole).sorted().dedup().collect()
    }

    pub fn rungs(&self) -> impl Iterator<Item = usize> {
        self.rungs.iter().map(|&(bytes, _)| bytes)
    }

    /// What to run at `bytes`, which need not be a rung.
    pub fn task(&self, bytes: usize, passed: Option<usize>) -> Task<'a> {
        let Task { traits, place, .. } = self.task;
        let calls = match place.form {
            Form::Burst => ((4 << 20) / (bytes * self.team.ranks as usize + 64)).clamp(2, 4096),
            Form::MovingRoot => self.team.ranks.min(3) as usize,
            // Few enough to stay in a core's own cache, as IMB's one buffer does.
            // Where ranks share cores, each message waits for a turn and a batch would only take long.
            Form::Plain if traits.streams && self.team.crowd == 1 => {
                ((32 << 10) / bytes.max(1)).clamp(1, 64)
            }
            _ => 1,
        };
        let above = self.rungs.iter().find(|&&(rung, _)| rung >= bytes);
        let moved = above.map_or(0, |&(_, total)| total);
        // A first message may have to connect to every rank.
        let turns = SLOWEST_TURN * self.team.ranks * self.team.crowd;
        let rate = SLOWEST_RATE.min(FRAGMENT / self.team.turn.min(turns).as_secs_f64());
        let grace = Grace {
            moving: Duration::from_secs_f64(moved as f64 / rate) + turns + traits.patience,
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
