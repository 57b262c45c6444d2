//! Chooses the sizes for one form of one pattern, and makes room for them.

use comm::memory;
use itertools::{Itertools, izip};
use protocol::traffic::{Form, Sizes, Traffic};

use super::allowance::{Allowance, Load};
use super::bench::{Bench, Task};
use super::control::Control;
use super::watchdog::Place;

/// Default sizes end where the buffers pass this many bytes a core, so that a default run takes
/// about as long on any machine. The other forms look for wrong data, which needs no more than this.
const PLAIN_BYTES: u64 = 64 << 20;
const FORM_BYTES: u64 = 16 << 20;

/// The longest message.
const MOST: usize = Sizes::MOST as usize;

// What keeps a size from being run. Where ranks differ, the largest number wins.
const NONE: u64 = 0;
const TOO_LARGE: u64 = 1;
const UNUSUAL: u64 = 2;
const UNCOUNTABLE: u64 = 3;

pub struct Schedule<'a> {
    task: Task<'a>,
    /// Rising sizes, each with the bytes of buffers that it takes on the fullest machine.
    sizes: Vec<(usize, u64)>,
    /// The most messages that one rank sends or receives in a call.
    messages: u32,
    /// The first size that does not fit, and why.
    pub beyond: Option<(usize, String)>,
    control: &'a Control<'a>,
}

impl<'a> Schedule<'a> {
    /// Collective. `task` gives the pattern and the form.
    pub fn new<'b: 'a>(bench: &mut Bench<'b>, traffic: &Traffic, task: Task<'a>) -> Self {
        let (control, form) = (bench.control, task.place.form);
        let mut schedule = Self {
            task,
            sizes: Vec::new(),
            messages: 0,
            beyond: None,
            control,
        };
        let sizes = schedule.wanted_sizes(traffic);
        // Where the root moves, every rank needs as much as a root.
        let root = control.rank * u32::from(form == Form::MovingRoot);
        let need = |&bytes: &usize| {
            bench
                .batch(&schedule.task(bytes.min(MOST), None), root)
                .extents()
        };
        let needs = sizes.iter().map(need).collect_vec();
        let copies = 1 + u64::from(task.traits.copies);
        let totals = needs
            .iter()
            .map(|[send, receive]| copies * (send + receive) as u64);
        let totals = control.sum_on_machine(&totals.collect_vec());

        let messages = bench.batch(&schedule.task(0, None), root).most_messages();
        schedule.messages = control.max_of(messages as u64) as u32;

        let budget = (memory::free() as f64 * traffic.memory()) as u64;
        let usual = match form {
            _ if form == Form::Huge || traffic.bytes.is_some() => u64::MAX,
            Form::Plain => PLAIN_BYTES * u64::from(control.cores),
            _ => FORM_BYTES * u64::from(control.cores),
        };
        let obstacles = izip!(&sizes, &needs, &totals).map(|(&bytes, need, &total)| match () {
            () if bytes > MOST || (task.traits.int_offsets && need[0].max(need[1]) > MOST) => {
                UNCOUNTABLE
            }
            () if bytes > 0 && total > usual => UNUSUAL,
            () if total > budget => TOO_LARGE,
            () => NONE,
        });
        let obstacles = control.max(&obstacles.collect_vec());
        let totals = izip!(sizes, control.max(&totals));
        for ((bytes, total), obstacle) in totals.zip(obstacles) {
            let why = match obstacle {
                NONE => {
                    schedule.sizes.push((bytes, total));
                    continue;
                }
                UNUSUAL => break,
                UNCOUNTABLE => "the call cannot count so many bytes".into(),
                _ => format!(
                    "it needs {} MiB on one host, more than --memory allows",
                    total.div_ceil(1 << 20)
                ),
            };
            schedule.beyond = Some((bytes, why));
            break;
        }

        let most = |side: usize| {
            needs[..schedule.sizes.len()]
                .iter()
                .map(|need| need[side])
                .max()
        };
        let mapped = bench
            .buffers
            .fit([0, 1].map(|side| most(side).unwrap_or(0)));
        if control.any(mapped.is_err()) {
            schedule.sizes.clear();
            schedule.beyond = Some((0, "a rank cannot map its buffers; see ulimit -v".into()));
        }
        schedule
    }

    fn wanted_sizes(&self, traffic: &Traffic) -> Vec<usize> {
        let Task { traits, place, .. } = self.task;
        let range = traffic.sizes();
        let mut sizes = range.ladder();
        match place.form {
            _ if traits.unit == 0 => return vec![0],
            // From three ranks on, the last block also starts past 2^31.
            Form::Huge => {
                return vec![
                    ((1 << 31) / (self.control.ranks as usize - 1).max(2) + 1).next_multiple_of(4),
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

    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.sizes.iter().map(|&(bytes, _)| bytes)
    }

    /// What to run at `bytes`, which need not be one of the sizes.
    pub fn task(&self, bytes: usize, passed: Option<usize>) -> Task<'a> {
        let Task { traits, place, .. } = self.task;
        let calls = match place.form {
            Form::Burst => ((4 << 20) / (bytes * self.control.ranks as usize + 64)).clamp(2, 4096),
            Form::MovingRoot => self.control.ranks.min(3) as usize,
            // Few enough to stay in a core's own cache, as IMB's one buffer does.
            // Where ranks share cores, each message waits for a time slice, and a batch would only take long.
            Form::Plain if traits.streams && self.control.ranks_per_core == 1 => {
                ((32 << 10) / bytes.max(1)).clamp(1, 64)
            }
            _ => 1,
        };
        let above = self.sizes.iter().find(|&&(size, _)| size >= bytes);
        let mut allowance = Allowance::of(Load {
            bytes: above.map_or(0, |&(_, total)| total),
            messages: self.messages,
            calls: calls as u32,
            sharing: self.control.sharing,
        });
        allowance.moving += traits.extra_time;
        Task {
            place: Place {
                bytes,
                passed,
                ..place
            },
            allowance,
            calls,
            ..self.task
        }
    }
}
