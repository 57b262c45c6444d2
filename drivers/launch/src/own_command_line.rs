//! The driver's own command line, which every user of the machine can read while a campaign lasts.

use std::fs::File;
use std::os::unix::fs::FileExt;

use regex::bytes::Regex;

/// Overwrites the values of `--env` there. `std::env::args` no longer gives them afterwards.
pub fn hide_settings() -> Option<()> {
    let stat = procfs::process::Process::myself().ok()?.stat().ok()?;
    let (start, end) = (stat.arg_start?, stat.arg_end?);
    let memory = File::options()
        .read(true)
        .write(true)
        .open("/proc/self/mem")
        .ok()?;
    let mut words = vec![0; end.checked_sub(start)? as usize];
    memory.read_exact_at(&mut words, start).ok()?;
    // Each word ends in a zero. Inside `--vary`, the rest of the word goes too.
    let setting = Regex::new(r"(?-u)--env[=\x00 ][^=\x00]*=([^\x00]+)").expect("it is valid");
    for value in setting
        .captures_iter(&words)
        .filter_map(|groups| groups.get(1))
    {
        memory
            .write_all_at(&vec![b'*'; value.len()], start + value.start() as u64)
            .ok()?;
    }
    Some(())
}
