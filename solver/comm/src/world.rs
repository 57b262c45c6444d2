//! The ranks of one solve, and their checked reductions.

use std::cell::Cell;
use std::time::{Duration, Instant};

use bytemuck::Pod;
use mpi::collective::SystemOperation;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use protocol::event::Wrong;
use protocol::solved::Spread;
use telemetry::status;

use crate::error::Error;
use crate::exact::ExactSum;

/// Odd, so that multiplying by it loses no bit.
const WEIGHT: u64 = 0x9e37_79b9_7f4a_7c15;

pub struct World {
    communicator: SimpleCommunicator,
    rank: u32,
    size: u32,
    reductions_made: Cell<u64>,
    exchanges_made: Cell<u64>,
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
            exchanges_made: Cell::new(0),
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

    pub(crate) fn next_exchange(&self) -> u64 {
        self.exchanges_made.replace(self.exchanges_made.get() + 1)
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
            match is_sound(&sent, 1) {
                true => self.stop_for_reduction(),
                false => self.blame_for_reduction(Some(self.rank)),
            }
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
            self.stop_for_reduction();
        }
        received
    }

    /// A sum that was corrupted on its way out of one rank is bad on all of them, and blames none.
    /// So a rank first listens whether the one before it saw a bad sum too.
    pub(crate) fn stop_for_reduction(&self) -> ! {
        const SAW_IT: i32 = 99;
        let [before, after] = [self.size - 1, 1].map(|step| {
            self.communicator
                .process_at_rank(((self.rank + step) % self.size) as i32)
        });
        let mut is_common = false;
        if self.size > 1 {
            let scope = mpi::request::StaticScope;
            std::mem::forget(after.immediate_send_with_tag(scope, &0u8, SAW_IT));
            for _ in 0..100 {
                std::thread::sleep(Duration::from_millis(10));
                status::progress();
                is_common |= before.immediate_probe_with_tag(SAW_IT).is_some();
            }
        }
        self.blame_for_reduction((!is_common).then_some(self.rank))
    }

    fn blame_for_reduction(&self, culprit: Option<u32>) -> ! {
        let who = match culprit {
            Some(rank) => format!("rank {rank}"),
            None => "several ranks, so it was corrupted on the way in,".into(),
        };
        self.stop(Wrong {
            rank: self.rank,
            culprit,
            peer: None,
            call: Some("MPI_Allreduce".into()),
            what: format!(
                "a reduction failed its check on {who}{}",
                status::position()
            ),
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
        let sums = self.sums(&values.map(ExactSum::from));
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

    /// The lowest rank on which `holds` is true, and how many such ranks there are.
    pub fn lowest_where(&self, holds: bool) -> Option<(u32, u32)> {
        let count = Some(self.count(holds.into()) as u32).filter(|&count| count > 0)?;
        let candidate = if holds { self.rank } else { self.size };
        Some((
            self.reduce_twice(&[candidate], SystemOperation::min())[0],
            count,
        ))
    }

    /// Gives every rank the values of `root`.
    pub fn broadcast<T: Pod>(&self, root: u32, mut values: Vec<T>) -> Vec<T> {
        let hash = |values: &[T]| xxhash_rust::xxh3::xxh3_64(bytemuck::cast_slice(values));
        let mut header = match self.rank == root {
            true => [values.len() as u64, hash(&values)],
            false => [0; 2],
        };
        self.add_words(&mut header);
        values.resize(header[0] as usize, T::zeroed());
        let call = status::call("MPI_Bcast", Some(root));
        let sender = self.communicator.process_at_rank(root as i32);
        sender.broadcast_into(bytemuck::cast_slice_mut::<T, u8>(&mut values));
        drop(call);
        if hash(&values) != header[1] {
            // Any rank that passed it on may have corrupted it.
            self.stop(Wrong {
                rank: self.rank,
                call: Some("MPI_Bcast".into()),
                what: format!(
                    "a broadcast failed its checksum on rank {}{}",
                    self.rank,
                    status::position()
                ),
                ..Wrong::default()
            });
        }
        values
    }

    /// Gives every rank the error of the lowest rank that has one, so that all stop together.
    pub fn agree<T>(&self, result: Result<T, impl ToString>) -> Result<T, String> {
        let result = result.map_err(|error| error.to_string());
        let Some((speaker, _)) = self.lowest_where(result.is_err()) else {
            return result;
        };
        let message = self.broadcast(speaker, result.err().unwrap_or_default().into_bytes());
        Err(String::from_utf8_lossy(&message).into_owned())
    }

    /// Does `work` on rank 0 alone, and gives all ranks its error. The others get the default value.
    pub fn on_first_rank<T: Default, E: ToString>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, String> {
        self.agree(if self.rank == 0 {
            work()
        } else {
            Ok(T::default())
        })
    }

    /// Ends the job from one rank, which cannot trust the others to follow.
    pub fn stop(&self, wrong: Wrong) -> ! {
        Error::Wrong(wrong).abort_at_once()
    }
}
