//! Keeps a job's own output, and takes the events out of it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Write};

use records::event::Event;
use records::secret::WITHHELD;
use records::wire::Receiver;

use super::job::Job;
use super::process::Stream;

const TAIL_LINES: usize = 40;
const TAIL_WIDTH: usize = 300;

pub struct Log<'a> {
    files: [BufWriter<File>; 2],
    receiver: Receiver,
    secrets: Vec<&'a str>,
    tail: VecDeque<String>,
    /// The first failure to write.
    error: Option<io::Error>,
}

impl<'a> Log<'a> {
    pub fn create(job: &'a Job) -> io::Result<Self> {
        let create = |name| File::create(job.path.join(name)).map(BufWriter::new);
        let secrets = job.secrets.values().flat_map(|secret| secret.lines());
        Ok(Self {
            files: [create("stdout.txt")?, create("stderr.txt")?],
            receiver: Receiver::default(),
            // Blanking out a shorter value would mangle ordinary output.
            secrets: secrets.filter(|secret| secret.len() >= 6).collect(),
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
        let mut text = String::from_utf8_lossy(output);
        let mut bytes = output;
        if self.secrets.iter().any(|secret| text.contains(secret)) {
            let blank = |text: String, secret: &&str| text.replace(secret, WITHHELD);
            text = self.secrets.iter().fold(text.into_owned(), blank).into();
            bytes = text.as_bytes();
        }
        let written = self.files[stream as usize].write_all(bytes);
        self.error = self.error.take().or(written.err());
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        let end = (TAIL_WIDTH - 3..=TAIL_WIDTH).find(|&end| text.is_char_boundary(end));
        self.tail
            .push_back(text[..end.unwrap_or(text.len())].trim_end().into());
        (self.tail.back().map(String::as_str), event)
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
