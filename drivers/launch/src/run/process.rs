//! A child process in a session of its own, read line by line, that leaves nothing behind.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::{Pid, setsid};

/// The longest that callers wait for output before they look at anything else.
pub const TICK: Duration = Duration::from_millis(100);
/// A longer line is passed on in pieces.
const LONGEST_LINE: usize = 1 << 20;
const MARK_VARIABLE: &str = "SHAKEDOWN_LAUNCH";
const CHUNK: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Out,
    Err,
}

struct Pipe {
    stream: Stream,
    file: File,
    unfinished: Vec<u8>,
}

pub struct Process {
    child: Child,
    pipes: Vec<Pipe>,
    /// Closes when the child ends. Its own pipes may not, since an orphaned daemon can hold them.
    ended: PipeReader,
    has_ended: bool,
    /// The value of `MARK_VARIABLE` that only this child and its descendants have.
    mark: String,
}

impl Process {
    /// The child gets SIGTERM when the calling thread ends, even by SIGKILL.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mark = fastrand::u64(..).to_string();
        command.env(MARK_VARIABLE, &mark);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let detach = || Ok(setsid().and_then(|_| nix::sys::prctl::set_pdeathsig(Signal::SIGTERM))?);
        // SAFETY: `detach` makes two system calls, and neither allocates nor locks.
        let mut child = unsafe { command.pre_exec(detach) }.spawn()?;
        let (ended, closer) = io::pipe()?;
        let id = Pid::from_raw(child.id() as i32);
        // The child stays a zombie until `end`, so its number cannot pass to a stranger before.
        std::thread::spawn(move || {
            let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
            while waitid(Id::Pid(id), flags) == Err(nix::Error::EINTR) {}
            drop(closer);
        });
        let pipes = [
            (Stream::Out, child.stdout.take().map(OwnedFd::from)),
            (Stream::Err, child.stderr.take().map(OwnedFd::from)),
        ];
        let pipes = pipes.into_iter().filter_map(|(stream, end)| {
            Some(Pipe {
                stream,
                file: end?.into(),
                unfinished: Vec::new(),
            })
        });
        Ok(Self {
            child,
            pipes: pipes.collect(),
            ended,
            has_ended: false,
            mark,
        })
    }

    /// Whether job control has stopped the child.
    pub fn is_stopped(&self) -> bool {
        guard::is_stopped(self.child.id() as i32)
    }

    /// Waits at most `time` for output and hands it over. False once the child has ended and all
    /// that it printed has been read.
    pub fn pump(&mut self, time: Duration, take: &mut impl FnMut(Stream, &[u8])) -> bool {
        self.read(time, take);
        if self.has_ended {
            // The bound is for an orphan that never stops printing.
            let _ = (0..256).find(|_| !self.read(Duration::ZERO, take));
            self.pipes
                .drain(..)
                .for_each(|pipe| take(pipe.stream, &pipe.unfinished));
        }
        !self.has_ended
    }

    /// Whether there was anything to read.
    fn read(&mut self, time: Duration, take: &mut impl FnMut(Stream, &[u8])) -> bool {
        let ends = self
            .pipes
            .iter()
            .map(|pipe| pipe.file.as_fd())
            .chain([self.ended.as_fd()]);
        let mut ends: Vec<_> = ends
            .map(|end| PollFd::new(end, PollFlags::POLLIN))
            .collect();
        let _ = poll(
            &mut ends,
            PollTimeout::try_from(time).unwrap_or(PollTimeout::MAX),
        );
        let mut ready: Vec<_> = ends.iter().map(|end| end.any() == Some(true)).collect();
        self.has_ended |= ready.pop() == Some(true);
        let mut is_ready = ready.iter();
        self.pipes
            .retain_mut(|pipe| is_ready.next() != Some(&true) || pipe.read(take));
        ready.contains(&true)
    }

    /// Asks the child to end if it has not, then kills whatever is left of it unless it
    /// ended well by itself. Gives its exit status if it did end by itself.
    pub fn end(mut self, grace: Duration, take: &mut impl FnMut(Stream, &[u8])) -> Option<i32> {
        let id = Pid::from_raw(self.child.id() as i32);
        let by_itself = self.has_ended;
        if !by_itself {
            let _ = kill(id, Signal::SIGTERM);
            let deadline = Instant::now() + grace;
            while self.pump(TICK, take) && Instant::now() < deadline {}
        }
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT | WaitPidFlag::WNOHANG;
        if waitid(Id::Pid(id), flags) != Ok(WaitStatus::Exited(id, 0)) || !by_itself {
            kill_descendants(id, &self.mark);
        }
        let status = self.child.wait().ok().filter(|_| by_itself)?;
        status.code().or(status.signal().map(|signal| 128 + signal))
    }
}

impl Pipe {
    /// False at the end of the stream.
    fn read(&mut self, take: &mut impl FnMut(Stream, &[u8])) -> bool {
        let mut chunk = [0; CHUNK];
        let length = self.file.read(&mut chunk).unwrap_or(0);
        self.unfinished.extend(&chunk[..length]);
        let whole = match self.unfinished.iter().rposition(|&byte| byte == b'\n') {
            _ if length == 0 => self.unfinished.len(),
            Some(last) => last + 1,
            None if self.unfinished.len() > LONGEST_LINE => self.unfinished.len(),
            None => 0,
        };
        for line in self.unfinished[..whole].split_inclusive(|&byte| byte == b'\n') {
            take(self.stream, line);
        }
        self.unfinished.drain(..whole);
        length > 0
    }
}

/// Some launchers give their `ssh` a session of its own, which only the inherited `mark` betrays.
fn kill_descendants(leader: Pid, mark: &str) {
    for process in procfs::process::all_processes()
        .into_iter()
        .flatten()
        .flatten()
    {
        let is_in_session = process
            .stat()
            .is_ok_and(|stat| stat.session == leader.as_raw());
        let inherited = || process.environ().ok()?.remove(OsStr::new(MARK_VARIABLE));
        if is_in_session || inherited().is_some_and(|inherited| inherited == mark) {
            let _ = kill(Pid::from_raw(process.pid), Signal::SIGKILL);
        }
    }
}
