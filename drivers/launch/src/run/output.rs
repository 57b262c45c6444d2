//! Keeps a job's own output, and takes the events out of it.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use protocol::event::Event;
use protocol::secret::SecretValues;
use protocol::wire::{NO_TOKEN, Receiver};

use super::job::Job;
use super::process::Stream;
use crate::verdict::LastLines;

pub const FILE_NAMES: [&str; 2] = ["stdout.txt", "stderr.txt"];
const TAIL_LINES: usize = 40;
/// Of each stream, enough to hold an error and the backtraces after it.
const SEARCHED_LINES: usize = 400;
const TAIL_WIDTH: usize = 300;

/// A file that only its owner can read, since a program may print anything.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
}

/// `output` as it may be kept.
pub fn blanked<'a>(secrets: &SecretValues, output: &'a [u8]) -> Cow<'a, [u8]> {
    match secrets.blank(&String::from_utf8_lossy(output)) {
        Cow::Owned(blanked) => blanked.into_bytes().into(),
        Cow::Borrowed(_) => output.into(),
    }
}

pub struct Output<'a> {
    job: &'a Job<'a>,
    files: [BufWriter<File>; 2],
    /// `--check` and `--value` must read what a program printed, so secrets are blanked afterwards.
    is_blanking_put_off: bool,
    receiver: Receiver,
    /// The last lines of both streams together, and of each.
    tail: VecDeque<String>,
    last_lines: [VecDeque<String>; 2],
    /// The first failure to write.
    error: Option<io::Error>,
}

impl<'a> Output<'a> {
    pub fn create(job: &'a Job) -> io::Result<Self> {
        let [out, err] = FILE_NAMES.map(|name| create_private(&job.absolute_folder.join(name)));
        // Another build of the solver may be too old to know of tokens.
        let is_other_build = job.program().is_none() && job.experiment.solver.is_some();
        Ok(Self {
            job,
            files: [out?, err?].map(BufWriter::new),
            is_blanking_put_off: job.program().is_some_and(|program| {
                program.is_checked() || program.time.is_some() || program.refused.is_some()
            }),
            receiver: Receiver::new(
                is_other_build
                    .then_some(NO_TOKEN)
                    .into_iter()
                    .chain([job.token]),
            ),
            tail: VecDeque::new(),
            last_lines: Default::default(),
            error: None,
        })
    }

    /// Keeps the line's ordinary output, and gives it back with the event that the line completes.
    pub fn take<'l>(
        &mut self,
        stream: Stream,
        line: &'l [u8],
    ) -> (Cow<'l, str>, Option<(u32, Event)>) {
        let (output, event) = self.receiver.take(line);
        if !output.is_empty() {
            let blanked = blanked(&self.job.secret_values, output);
            let kept = if self.is_blanking_put_off {
                output
            } else {
                &blanked
            };
            let written = self.files[stream as usize].write_all(kept);
            self.error = self.error.take().or(written.err());
            let text = String::from_utf8_lossy(&blanked);
            let text: String = text.trim_end().chars().take(TAIL_WIDTH).collect();
            push_bounded(
                &mut self.last_lines[stream as usize],
                text.clone(),
                SEARCHED_LINES,
            );
            push_bounded(&mut self.tail, text, TAIL_LINES);
        }
        (String::from_utf8_lossy(output), event)
    }

    pub fn tail(&self) -> String {
        itertools::join(&self.tail, "\n")
    }

    pub fn last_lines(&self) -> LastLines {
        let [stdout, stderr] = self.last_lines.clone().map(Vec::from);
        LastLines { stdout, stderr }
    }

    /// Lets the user follow the files while the job runs.
    pub fn flush(&mut self) {
        let flushed = self.files.iter_mut().try_for_each(Write::flush);
        self.error = self.error.take().or(flushed.err());
    }

    /// Fails if some output could not be kept.
    pub fn finish(&mut self) -> io::Result<()> {
        self.flush();
        self.error.take().map_or(Ok(()), Err)
    }

    fn blank_file(&self, name: &str) -> io::Result<()> {
        let path = self.job.absolute_folder.join(name);
        let mut printed = io::BufReader::new(File::open(&path)?);
        std::fs::remove_file(&path)?;
        let (mut kept, mut line) = (BufWriter::new(create_private(&path)?), Vec::new());
        while io::BufRead::read_until(&mut printed, b'\n', &mut line)? > 0 {
            kept.write_all(&blanked(
                &self.job.secret_values,
                &std::mem::take(&mut line),
            ))?;
        }
        kept.flush()
    }
}

fn push_bounded(lines: &mut VecDeque<String>, line: String, most: usize) {
    if lines.len() == most {
        lines.pop_front();
    }
    lines.push_back(line);
}

/// However the run ends, no secret stays in its files.
impl Drop for Output<'_> {
    fn drop(&mut self) {
        if self.is_blanking_put_off && !self.job.secret_values.is_empty() {
            self.flush();
            FILE_NAMES
                .into_iter()
                .for_each(|name| self.blank_file(name).unwrap_or_default());
        }
    }
}
