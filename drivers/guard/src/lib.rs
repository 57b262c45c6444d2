//! The guard: a small process that starts one rank, traces it, and reports what it sees.
//!
//! A crashed process cannot say why, and a launcher's exit status says little, so the driver judges
//! by these reports. A healthy rank causes two or three, and its host a heartbeat now and then.

mod arch;
mod environment;
mod fault;
mod fault_tracker;
mod heartbeat;
mod host;
pub mod host_check;
mod inbox;
mod preloaded;
mod process;
mod recording;
mod reporter;
mod sampler;
mod stack;
mod start;
mod supervisor;
mod symbols;
mod tracee;

use anyhow::Result;
use protocol::guard_args::GuardArgs;

pub use environment::{PRIVATE_PREFIX, RANK_VARIABLES, TRACE_VARIABLE};
pub use host::host_info;
pub use process::{has_signal, is_stopped};

/// Runs `shakedown guard` or `shakedown host-check`, which drivers launch and users never type, and
/// gives the status to exit with. `None` for any other command.
pub fn dispatch() -> Option<Result<u8>> {
    let words = std::env::args_os().skip(1);
    let words: Vec<String> = words.map(|word| word.to_string_lossy().into()).collect();
    let (command, words) = words.split_first()?;
    match command.as_str() {
        "guard" => Some(GuardArgs::from_words(words).and_then(|args| start::run(&args))),
        "host-check" => Some(host_check::run(words).map(|()| 0)),
        _ => None,
    }
}
