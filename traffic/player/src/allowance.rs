//! How much longer than `--stall-after` a healthy rank may go without progress.

use std::time::Duration;

/// A healthy machine moves buffers faster than this many bytes a second, however busy it is.
const SLOWEST_RATE: f64 = 20e6;

/// The longest that a healthy rank takes to accept a connection, or to get its turn on a shared core.
const SLOWEST_RESPONSE: Duration = Duration::from_millis(2);

/// Shared-memory transports pass a long message in pieces of this size or more.
const FRAGMENT: f64 = 8192.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    /// In any call.
    pub moving: Duration,
    /// More in the first batch at a new size, whose algorithm may need new connections.
    pub connecting: Duration,
    /// More between batches, while other ranks finish theirs.
    pub waiting: Duration,
}

/// What decides the time of a healthy batch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Of all buffers on the fullest machine.
    pub bytes: u64,
    /// The most messages that one rank sends or receives in a call.
    pub messages: u32,
    pub calls: u32,
    pub sharing: Option<CoreSharing>,
}

/// Where there are more ranks than cores.
#[derive(Clone, Copy, Debug)]
pub struct CoreSharing {
    /// How often a call may wait for a time slice: for each rank, once for each that shares its core.
    pub waits: u32,
    /// Measured, of a small reduction. If MPI spins, this is many time slices.
    pub reduction_time: Duration,
}

impl Allowance {
    /// For work whose time has nothing to do with a message size.
    pub fn fixed(moving: Duration) -> Self {
        Self {
            moving,
            ..Self::default()
        }
    }

    pub fn of(load: Load) -> Self {
        let (scheduling, rate) = match load.sharing {
            None => (Duration::ZERO, SLOWEST_RATE),
            Some(sharing) => {
                let scheduling = SLOWEST_RESPONSE * sharing.waits;
                // Each fragment may wait for its receiver as long as a reduction does.
                let each = sharing.reduction_time.min(scheduling).as_secs_f64();
                (scheduling, SLOWEST_RATE.min(FRAGMENT / each))
            }
        };
        Self {
            moving: Duration::from_secs_f64(load.bytes as f64 / rate) + scheduling,
            connecting: SLOWEST_RESPONSE * load.messages,
            waiting: 10 * SLOWEST_RESPONSE * load.calls.saturating_sub(1),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_ranks_lengthen_only_the_calls_that_connect_or_share_cores() {
        let alltoall = Load {
            bytes: 2_000_000,
            messages: 10_000,
            calls: 1,
            sharing: None,
        };
        let allowance = Allowance::of(alltoall);
        assert_eq!(allowance.moving, Duration::from_millis(100));
        assert_eq!(allowance.connecting, Duration::from_secs(20));

        let sharing = Some(CoreSharing {
            waits: 16 * 8,
            reduction_time: Duration::from_micros(50),
        });
        let shared = Allowance::of(Load {
            sharing,
            ..alltoall
        });
        assert_eq!(shared.moving, Duration::from_millis(100 + 256));
    }
}
