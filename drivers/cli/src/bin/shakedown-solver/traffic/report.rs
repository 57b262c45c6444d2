//! Passes the news of a run on to the terminal, the JSON file and the driver.

use std::cmp::Reverse;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use flags::comm::CommArgs;
use player::News;
use protocol::event::{Event, Stalled, Wrong};
use protocol::outcome::Verdict;
use protocol::traffic::{FindingKind, Measured};
use report::traffic::{imb, table};
use serde_json::json;
use telemetry::{emit, is_guarded};

use crate::write;

/// The version of the JSON file.
const FORMAT: u32 = 1;

/// After a hang, the other ranks leave rank 0 this long to write its report.
const LAST_WORDS: Duration = Duration::from_secs(3);

pub struct Report<'a> {
    args: &'a CommArgs,
    rank: u32,
    /// The watching thread needs them too, if the rank's own thread never comes back.
    results: Mutex<Measured>,
}

impl<'a> Report<'a> {
    pub fn new(args: &'a CommArgs, rank: u32) -> Self {
        let results = Mutex::default();
        Self {
            args,
            rank,
            results,
        }
    }

    pub fn hear(&self, news: News) {
        match news {
            News::Part(part) => self.add(part),
            News::Wrong(finding) => emit(&Event::Wrong(Wrong {
                rank: self.rank,
                culprit: finding.rank,
                what: finding.to_string(),
                peer: finding.peer,
                call: finding.call,
            })),
            News::Waiting(finding) if self.rank == 0 && !is_guarded() => {
                eprintln!("waiting: {finding}")
            }
            News::Waiting(_) => {}
            News::Hung(finding) => {
                if self.rank != 0 {
                    std::thread::sleep(LAST_WORDS);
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
                true => print!("{}", imb::tables(&part)),
                false => print!("{}", table::part(&part, &self.args.traffic(), is_first)),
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
            part.curves.clear();
        }
        results.extend(part);
    }

    /// Prints the findings, writes the JSON file, and says whether the run passed.
    pub fn finish(&self) -> Result<bool, String> {
        let mut results = self.results();
        results
            .findings
            .sort_by_key(|finding| Reverse((finding.fails, finding.kind)));
        let verdict = results.verdict();
        if self.rank == 0 {
            // As comments, where a script expects IMB's tables.
            let margin = if self.args.imb { "# " } else { "" };
            println!();
            table::summary(&results)
                .iter()
                .for_each(|line| println!("{margin}{line}"));
            if let Some(path) = &self.args.json {
                let mut json = json!(*results);
                (json["format"], json["verdict"]) = (json!(FORMAT), json!(verdict));
                write(path, &format!("{json:#}\n"))?;
            }
        }
        Ok(verdict == Verdict::Pass)
    }
}
