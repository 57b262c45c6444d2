//! Keeps a job's own output, and takes the events out of it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use protocol::event::Event;
use protocol::wire::Receiver;

use super::job::Job;
use super::process::Stream;

const TAIL_LINES: usize = 40;
const TAIL_WIDTH: usize = 300;

pub struct Log<'a> {
    files: [BufWriter<File>; 2],
    receiver: Receiver,
    job: &'a Job<'a>,
    tail: VecDeque<String>,
    /// The first failure to write.
    error: Option<io::Error>,
}

impl<'a> Log<'a> {
    pub fn create(job: &'a Job) -> io::Result<Self> {
        let create = |name| File::create(job.path.join(name)).map(BufWriter::new);
        Ok(Self {
            files: [create("stdout.txt")?, create("stderr.txt")?],
            receiver: Receiver::default(),
            job,
            tail: VecDeque::new(),
            error: None,
        })
    }

    /// Keeps the line's ordinary output, and gives it back with the event that the line completes.
    pub fn take(&mut self, stream: Stream, line: &[u8]) -> (Option<&str>, Option<(u32, Event)>) {
        let (output, event) = self.receiver.take(line);
        if output.is_empty() {
            return (None, event);
        }
        let output = self.job.blanked(output);
        let text = String::from_utf8_lossy(&output);
        let written = self.files[stream as usize].write_all(&output);
        self.error = self.error.take().or(written.err());
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        let end = (TAIL_WIDTH - 3..=TAIL_WIDTH).find(|&end| text.is_char_boundary(end));
        self.tail
            .push_back(text[..end.unwrap_or(text.len())].trim_end().into());
        (self.tail.back().map(String::as_str), event)
    }

    pub fn last_lines(&self) -> impl Iterator<Item = &str> {
        self.tail.iter().map(String::as_str)
    }

    /// Lets the user follow the files while the job runs.
    pub fn flush(&mut self) {
        let flushed = self.files.iter_mut().try_for_each(Write::flush);
        self.error = self.error.take().or(flushed.err());
    }

    /// The last lines, unless some output could not be kept.
    pub fn close(mut self) -> io::Result<String> {
        self.flush();
        self.error.map_or(Ok(Vec::from(self.tail).join("\n")), Err)
    }
}
