//! Under `--trace`, joins the streams of calls that the ranks wrote into one trace.

use std::io::{self, Write};

use itertools::Itertools;
use protocol::cause::Caveat;
use protocol::outcome::Evidence;

use super::job::Job;
use super::output::create_private;

pub fn prepare(job: &Job) -> io::Result<()> {
    job.streams().map_or(Ok(()), std::fs::create_dir_all)
}

pub fn collect(job: &Job, evidence: &mut Evidence) -> io::Result<()> {
    let Some(folder) = job.streams() else {
        return Ok(());
    };
    let (ranks, path) = (job.experiment.placement.ranks, |rank: u32| {
        folder.join(rank.to_string())
    });
    let imported = match (0..ranks).find(|&rank| !path(rank).exists()) {
        Some(rank) => Err(format!(
            "rank {rank} did not start MPI, was not recorded, or cannot write in the run folder"
        )),
        None => trace::import(ranks, |rank| std::fs::read(path(rank)).unwrap_or_default())
            .map_err(|error| error.to_string()),
    };
    match imported {
        Err(why) => evidence.add_note(Caveat::IncompleteTrace, format!("There is no trace: {why}")),
        Ok(trace) => {
            create_private(&job.absolute_folder.join(trace::FILE_NAME))?
                .write_all(&trace.to_bytes())?;
            if !trace.omitted.is_empty() {
                let calls = trace.omitted.keys().join(", ");
                evidence.add_note(
                    Caveat::IncompleteTrace,
                    format!("The trace cannot replay {calls}"),
                );
            }
        }
    }
    std::fs::remove_dir_all(folder)
}
