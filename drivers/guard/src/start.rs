//! Starts the rank under its supervisor.

use std::fs::File;
use std::os::fd::IntoRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use libc::pid_t;
use nix::sys::memfd::{MFdFlags, memfd_create};
use protocol::guard_args::GuardArgs;
use protocol::guard_event::GuardEvent;
use protocol::record::{NoRecord, RecordReport, Recording};
use telemetry::Sender;
use telemetry::status::{PAGE_VARIABLE, Page};

use crate::fault_tracker::FaultTracker;
use crate::heartbeat::Heartbeat;
use crate::inbox::Inbox;
use crate::recording::RecordWatcher;
use crate::reporter::Reporter;
use crate::sampler::Sampler;
use crate::supervisor::{History, Supervisor};
use crate::tracee::Tracee;
use crate::{environment, host};

/// Runs the rank to its end, and gives the status to exit with.
pub fn run(args: &GuardArgs) -> Result<u8> {
    let sender = Sender {
        rank: environment::rank(),
        token: args.token,
    };
    let reporter = Reporter(sender);
    let host = host::host_info();
    let mut command = environment::command(args, &host, sender.rank)
        .inspect_err(|error| reporter.report(GuardEvent::NotStarted(error.to_string())))?;
    let page = (!args.foreign).then(|| share_page(&mut command));
    let page = page.transpose()?;
    let report_after = Duration::from_secs_f64(args.report_after);
    let recording = args
        .recording
        .filter(|&recording| recording != Recording::Off);
    let record =
        recording.map(|recording| RecordWatcher::install(&mut command, recording, report_after));

    let inbox = Inbox::open()?;
    let heartbeat = Heartbeat::new(args.heartbeat, args.token, &host.name);
    let pid = std::process::id() as pid_t;
    reporter.report(GuardEvent::Launched { host, pid });
    if let Some(Err(_)) = record {
        reporter.report(GuardEvent::Record(RecordReport::Missing(
            NoRecord::NotLoaded,
        )));
    }
    let memory_kills = host::memory_kills();
    let tracee = Tracee::spawn(environment::may_trace(&command), || {
        let error = command.exec();
        let reason = format!("{}: {error}", args.command[0]);
        reporter.report(GuardEvent::NotStarted(reason));
    })?;
    if let Some(reason) = &tracee.untraced {
        reporter.report(GuardEvent::Untraced(reason.clone()));
    }
    let supervisor = Supervisor {
        args,
        reporter,
        faults: FaultTracker::new(reporter, tracee.root),
        tracee,
        inbox,
        sampler: Sampler::new(page, report_after),
        record: record.and_then(Result::ok),
        memory_kills,
        history: History::default(),
    };
    Ok(supervisor.watch(heartbeat))
}

/// Makes a status page that the rank inherits. It has no name, so nothing is left behind.
fn share_page(rank: &mut Command) -> Result<&'static Page> {
    let file = File::from(memfd_create("status", MFdFlags::empty())?);
    let page = Page::map(&file)?;
    let path = format!("/proc/self/fd/{}", file.into_raw_fd());
    rank.env(PAGE_VARIABLE, path);
    Ok(page)
}
