//! Passes the updates of a run on to the terminal, the JSON file and the driver.

use std::cmp::Reverse;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use flags::comm::CommArgs;
use player::Update;
use protocol::event::{Event, Stalled, Wrong};
use protocol::outcome::Verdict;
use protocol::traffic::{FindingKind, Measured};
use report::traffic::{imb, table};
use serde_json::json;
use telemetry::{emit, is_guarded};

/// The version of the JSON file.
const FORMAT: u32 = 1;

/// After a hang, the other ranks leave rank 0 this long to write its report.
const REPORT_TIME: Duration = Duration::from_secs(3);

pub struct Report<'a> {
    args: &'a CommArgs,
    rank: u32,
    /// The watchdog thread needs them too, if the rank's own thread never comes back.
    results: Mutex<Measured>,
    /// The first failure to print. The other ranks cannot be told before the end.
    print_error: OnceLock<io::Error>,
}

impl<'a> Report<'a> {
    pub fn new(args: &'a CommArgs, rank: u32) -> Self {
        let results = Mutex::default();
        Self {
            args,
            rank,
            results,
            print_error: OnceLock::new(),
        }
    }

    pub fn update(&self, update: Update) {
        match update {
            Update::Part(part) => self.add(part),
            Update::Wrong(finding) => emit(&Event::Wrong(Wrong {
                rank: self.rank,
                culprit: finding.rank,
                what: finding.to_string(),
                peer: finding.peer,
                call: finding.call,
            })),
            Update::Waiting(finding) if self.rank == 0 && !is_guarded() => {
                eprintln!("waiting: {finding}")
            }
            Update::Waiting(_) => {}
            Update::Hung(finding) => {
                if self.rank != 0 {
                    std::thread::sleep(REPORT_TIME);
                    eprintln!("hang: rank {}, {finding}", self.rank);
                }
                self.results().findings.push(finding);
                if let Err(error) = self.finish() {
                    eprintln!("error: {error}");
                }
                std::process::exit(1);
            }
        }
    }

    fn results(&self) -> MutexGuard<'_, Measured> {
        self.results.lock().expect("a panic has ended the job")
    }

    fn add(&self, mut part: Measured) {
        let mut results = self.results();
        if self.rank == 0 {
            let is_first = results.ranks == 0;
            match self.args.imb {
                true => self.print(&imb::tables(&part)),
                false => self.print(&table::part(&part, &self.args.traffic(), is_first)),
            }
            let stalls = part
                .findings
                .iter()
                .filter(|finding| finding.kind == FindingKind::Stall);
            for finding in stalls {
                emit(&Event::Stalled(Stalled {
                    seconds: finding.seconds.unwrap_or(0.0),
                    culprit: None,
                    call: finding.call.clone(),
                    what: finding.to_string(),
                }));
            }
            emit(&Event::Measured(Box::new(part.clone())));
        } else {
            part.curves
                .iter_mut()
                .for_each(|curve| curve.points = Vec::new());
        }
        results.extend(part);
    }

    /// Prints the findings and writes the JSON file.
    pub fn finish(&self) -> Result<Verdict, String> {
        let mut results = self.results();
        results
            .findings
            .sort_by_key(|finding| Reverse((finding.fails, finding.kind)));
        let verdict = results.verdict();
        if self.rank == 0 {
            // As comments, where a script expects IMB's tables.
            let margin = if self.args.imb { "# " } else { "" };
            self.print("\n");
            table::summary(&results)
                .iter()
                .for_each(|line| self.print(&format!("{margin}{line}\n")));
            if let Some(path) = &self.args.json {
                let mut json = json!(*results);
                (json["format"], json["verdict"]) = (json!(FORMAT), json!(verdict));
                write_json(path, &format!("{json:#}\n"))?;
            }
        }
        match self.print_error.get() {
            Some(error) => Err(format!("cannot print the results: {error}")),
            None => Ok(verdict),
        }
    }

    /// A reader that has left, as `head` does, is no reason to stop checking.
    fn print(&self, text: &str) {
        if let Err(error) = io::stdout().write_all(text.as_bytes())
            && error.kind() != ErrorKind::BrokenPipe
        {
            self.print_error.get_or_init(|| error);
        }
    }
}

pub fn write_json(path: &Path, text: &str) -> Result<(), String> {
    std::fs::write(path, text).map_err(|error| format!("{}: {error}", path.display()))
}
