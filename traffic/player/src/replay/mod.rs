//! Makes the calls of a trace, with payloads of our own, and checks all that they deliver.

mod content;
mod library;
mod machine;

use std::path::Path;

use comm::{Error, World};
use telemetry::status;
use trace::Trace;
use trace::script::Script;

use crate::control::Control;
use machine::Machine;

/// Collective. Files are made in `scratch`.
/// A rank that finds wrong data ends the job.
pub fn run(world: &World, trace: &Trace, scratch: &Path) -> Result<(), Error> {
    if trace.ranks() != world.size() {
        let (wanted, given) = (trace.ranks(), world.size());
        return Err(Error::BadInput(format!(
            "the trace is of {wanted} ranks, and this job has {given}"
        )));
    }
    status::phase("matching calls");
    let script = Script::new(trace).map_err(|error| Error::BadInput(error.to_string()))?;
    library::check_support(trace).map_err(Error::BadInput)?;
    // Any call of our own could meet the fault under test, so only a trace with files makes some first.
    let has_files = trace.call_names().contains(&"MPI_File_open");
    let folder = has_files
        .then(|| shared_folder(world, scratch))
        .transpose()
        .map_err(Error::BadInput)?;
    let mut machine = Machine::new(world, folder.as_ref().map_or(scratch, |(path, _)| path));
    status::phase("replay");
    for round in 0..trace.rounds {
        script.play(world.rank(), &mut |instruction| {
            machine.run(instruction, round)
        });
    }
    status::phase("end of the replay");
    world.barrier();
    Ok(())
}

/// A new folder that all ranks see. Rank 0 removes it with the second value.
fn shared_folder(
    world: &World,
    scratch: &Path,
) -> Result<(std::path::PathBuf, Option<tempfile::TempDir>), String> {
    let control = Control::new(world.communicator());
    let advice = format!(
        "the trace uses files, so {} must be writable and shared; see --scratch",
        scratch.display()
    );
    let make = || {
        tempfile::Builder::new()
            .prefix("shakedown-replay-")
            .tempdir_in(scratch)
    };
    let made = control.agree(
        (world.rank() == 0)
            .then(make)
            .transpose()
            .map_err(|_| advice.clone()),
    )?;
    let name = made
        .as_ref()
        .and_then(|folder| Some(folder.path().file_name()?.to_str()?.into()));
    let path = scratch.join(control.share(name));
    if control.any(!path.exists()) {
        Err(advice)
    } else {
        Ok((path, made))
    }
}
