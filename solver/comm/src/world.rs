//! The ranks of one solve, and their checked reductions.

use std::cell::Cell;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use protocol::event::{Event, Wrong};
use protocol::solved::Spread;
use telemetry::emit;
use telemetry::status;

use crate::exact::ExactSum;

/// Odd, so that multiplying by it loses no bit.
const WEIGHT: u64 = 0x9e37_79b9_7f4a_7c15;

type Hook = Box<dyn Fn(&Wrong) + Send + Sync>;
static BEFORE_STOPPING: OnceLock<Hook> = OnceLock::new();

/// Has `record` called on the rank that finds wrong data, before it ends the job.
pub fn before_stopping(record: impl Fn(&Wrong) + Send + Sync + 'static) {
    BEFORE_STOPPING.get_or_init(|| Box::new(record));
}

pub struct World {
    communicator: SimpleCommunicator,
    rank: u32,
    size: u32,
    reductions_made: Cell<u64>,
    pub halo_wait: Stopwatch,
    pub reductions: Stopwatch,
}

/// Adds up the time spent in something.
#[derive(Default)]
pub struct Stopwatch(Cell<Duration>);

impl Stopwatch {
    pub fn time<R>(&self, work: impl FnOnce() -> R) -> R {
        let start = Instant::now();
        let result = work();
        self.0.set(self.0.get() + start.elapsed());
        result
    }

    pub fn seconds(&self) -> f64 {
        self.0.get().as_secs_f64()
    }
}

impl World {
    pub fn new(communicator: SimpleCommunicator) -> Self {
        Self {
            rank: communicator.rank() as u32,
            size: communicator.size() as u32,
            communicator,
            reductions_made: Cell::new(0),
            halo_wait: Stopwatch::default(),
            reductions: Stopwatch::default(),
        }
    }

    pub fn rank(&self) -> u32 {
        self.rank
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn communicator(&self) -> &SimpleCommunicator {
        &self.communicator
    }

    /// The handle that other libraries take.
    pub fn raw(&self) -> mpi::ffi::MPI_Comm {
        self.communicator.as_raw()
    }

    /// The first `count` ranks as a world of their own; `None` on the others.
    pub fn first(&self, count: u32) -> Option<Self> {
        let _call = status::call("MPI_Comm_split", None);
        let color = if self.rank < count {
            Color::with_value(0)
        } else {
            Color::undefined()
        };
        self.communicator.split_by_color(color).map(Self::new)
    }

    /// The ranks that share memory with this one.
    pub fn host(&self) -> Self {
        let _call = status::call("MPI_Comm_split_type", None);
        Self::new(self.communicator.split_shared(self.rank as i32))
    }

    pub fn barrier(&self) {
        let _call = status::call("MPI_Barrier", None);
        self.communicator.barrier();
    }

    /// A barrier that leaves the processor to the ranks that still work.
    pub fn sleep_until_all_arrive(&self) {
        let _call = status::call("MPI_Ibarrier", None);
        let mut barrier = self.communicator.immediate_barrier();
        while let Err(unfinished) = barrier.test() {
            barrier = unfinished;
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Sums words over the ranks, modulo 2^64.
    ///
    /// One more word carries a weighted sum of the others and the reduction's number. Being linear
    /// it survives the reduction, and its odd weights let no flipped bit cancel.
    pub fn add_words(&self, words: &mut [u64]) {
        let weigh = |words: &[u64]| {
            words.iter().fold(0u64, |sum, &word| {
                sum.wrapping_add(word).wrapping_mul(WEIGHT)
            })
        };
        let number = self.reductions_made.get() + 1;
        self.reductions_made.set(number);
        let is_sound = |message: &[u64], ranks: u32| {
            message.split_last().is_some_and(|(&check, words)| {
                check == weigh(words).wrapping_add(number * u64::from(ranks))
            })
        };
        let sent: Vec<u64> = words
            .iter()
            .copied()
            .chain([weigh(words).wrapping_add(number)])
            .collect();
        let mut received = vec![0; sent.len()];
        self.reductions.time(|| {
            let _call = status::call("MPI_Allreduce", None);
            self.communicator
                .all_reduce_into(&sent[..], &mut received[..], SystemOperation::sum());
        });
        if !is_sound(&received, self.size) {
            self.stop_for_reduction(!is_sound(&sent, 1));
        }
        words.copy_from_slice(&received[..words.len()]);
    }

    /// For operations that carry no sum through: the values go twice, and must come back alike.
    fn reduce_twice<T: Equivalence + Copy + PartialEq>(
        &self,
        values: &[T],
        operation: SystemOperation,
    ) -> Vec<T> {
        let (sent, mut received) = (values.repeat(2), values.repeat(2));
        let call = status::call("MPI_Allreduce", None);
        self.communicator
            .all_reduce_into(&sent[..], &mut received[..], operation);
        drop(call);
        if received.split_off(values.len()) != received {
            self.stop_for_reduction(false);
        }
        received
    }

    /// A sum that was spoilt on its way out of one rank is bad on all of them, and blames none.
    /// So unless its own part was spoilt, a rank first listens whether the one before saw it too.
    fn stop_for_reduction(&self, is_own_part: bool) -> ! {
        const SAW_IT: i32 = 99;
        let (rank, place) = (self.rank, status::position());
        let [before, after] = [self.size - 1, 1].map(|step| {
            self.communicator
                .process_at_rank(((rank + step) % self.size) as i32)
        });
        let mut is_common = false;
        if self.size > 1 && !is_own_part {
            std::mem::forget(after.immediate_send_with_tag(
                mpi::request::StaticScope,
                &0u8,
                SAW_IT,
            ));
            for _ in 0..100 {
                std::thread::sleep(Duration::from_millis(10));
                status::progress();
                is_common |= before.immediate_probe_with_tag(SAW_IT).is_some();
            }
        }
        let who = if is_common {
            "several ranks, so it was spoilt on the way in,".into()
        } else {
            format!("rank {rank}")
        };
        let what = format!("a reduction failed its check on {who}{place}");
        self.stop(Wrong {
            rank,
            culprit: (!is_common).then_some(rank),
            peer: None,
            call: Some("MPI_Allreduce".into()),
            what,
        })
    }

    pub fn count(&self, count: u64) -> u64 {
        let mut words = [count];
        self.add_words(&mut words);
        words[0]
    }

    pub fn sums(&self, sums: &[ExactSum]) -> Vec<f64> {
        let mut sums: Vec<ExactSum> = sums.iter().map(|sum| sum.carried()).collect();
        self.add_words(bytemuck::cast_slice_mut(&mut sums));
        sums.into_iter().map(ExactSum::value).collect()
    }

    pub fn sum(&self, sum: ExactSum) -> f64 {
        self.sums(&[sum])[0]
    }

    /// The sum of `count` over the lower ranks.
    pub fn count_below(&self, count: u64) -> u64 {
        // As in `add_words`, a second word is linear in the first.
        let (sent, mut inclusive) = (
            [count, count.wrapping_mul(WEIGHT).wrapping_add(1)],
            [0u64; 2],
        );
        let call = status::call("MPI_Scan", None);
        self.communicator
            .scan_into(&sent[..], &mut inclusive[..], SystemOperation::sum());
        drop(call);
        let ([sum, check], rank) = (inclusive, self.rank);
        if check != sum.wrapping_mul(WEIGHT).wrapping_add(u64::from(rank) + 1) {
            // Any of the lower ranks may have spoilt it.
            self.stop(Wrong {
                rank,
                culprit: None,
                peer: None,
                call: Some("MPI_Scan".into()),
                what: format!(
                    "a running sum failed its check on rank {rank}{}",
                    status::position()
                ),
            });
        }
        sum - count
    }

    pub fn spreads<const N: usize>(&self, values: [f64; N]) -> [Spread; N] {
        let sums = self.sums(&values.map(|value| {
            let mut sum = ExactSum::default();
            sum.add(value);
            sum
        }));
        let most = self.reduce_twice(&values, SystemOperation::max());
        std::array::from_fn(|index| Spread {
            mean: sums[index] / f64::from(self.size),
            max: most[index],
        })
    }

    /// The union of the ranks' bit sets.
    pub fn union(&self, bits: &[u64]) -> Vec<u64> {
        self.reduce_twice(bits, SystemOperation::bitwise_or())
    }

    /// Gives every rank the error of the lowest rank that has one, so that all stop together.
    pub fn agree<T>(&self, result: Result<T, impl ToString>) -> Result<T, String> {
        let result = result.map_err(|error| error.to_string());
        if self.count(result.is_err().into()) == 0 {
            return result;
        }
        let candidate = if result.is_err() {
            self.rank
        } else {
            self.size
        };
        let speaker = self.reduce_twice(&[candidate], SystemOperation::min())[0];
        let _call = status::call("MPI_Bcast", None);
        let speaker = self.communicator.process_at_rank(speaker as i32);
        let mut message = result.err().unwrap_or_default().into_bytes();
        let mut length = message.len();
        speaker.broadcast_into(&mut length);
        message.resize(length, 0);
        speaker.broadcast_into(&mut message[..]);
        Err(String::from_utf8_lossy(&message).into_owned())
    }

    /// Ends the job from one rank, which cannot trust the others to follow.
    pub fn stop(&self, wrong: Wrong) -> ! {
        eprintln!("wrong: {}", wrong.what);
        if let Some(record) = BEFORE_STOPPING.get() {
            record(&wrong);
        }
        emit(&Event::Wrong(wrong));
        self.communicator.abort(1)
    }
}
