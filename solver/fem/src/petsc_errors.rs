//! Whose fault an error of PETSc's is. Any of them may come on some ranks only, so each ends the job
//! where it is met: freeing PETSc's objects would wait for the other ranks.

use std::fs::File;

use comm::{Error, World};
use petsc::{Cause, Session};
use protocol::event::Wrong;

/// Who decided what PETSc was asked to do.
#[derive(Clone, Copy, PartialEq)]
pub enum ChosenBy {
    User,
    Shakedown,
}

pub fn blame(error: &petsc::Error, world: &World, chosen_by: ChosenBy) -> Error {
    let rank = world.rank();
    match (error.cause(), chosen_by) {
        (Cause::Input, _) | (Cause::Request, ChosenBy::User) => Error::BadInput(error.to_string()),
        (Cause::Request, ChosenBy::Shakedown) => Error::Wrong(Wrong {
            rank,
            what: format!(
                "a valid request was refused on rank {rank}, so its data was corrupted ({error})"
            ),
            ..Wrong::default()
        }),
        (Cause::Memory, _) => comm::memory::exhausted(&error.to_string()),
        (Cause::Other, _) => Error::Failed(format!("on rank {rank}: {error}")),
    }
}

/// `options` join those of `PETSC_OPTIONS`.
pub fn start_petsc(world: &World, options: &str) -> Result<Session, Error> {
    let session = Session::start(options)
        .unwrap_or_else(|error| blame(&error, world, ChosenBy::User).abort());
    if let Some(name) = session.log_file() {
        let open = || {
            File::options()
                .append(true)
                .create(true)
                .open(&name)
                .map(drop)
        };
        if let Err(error) = world.on_first_rank(open) {
            // At its end PETSc would try the file again, and fail on rank 0 alone.
            std::mem::forget(session);
            return Err(Error::BadInput(format!("-log_view: {name}: {error}")));
        }
    }
    Ok(session)
}

pub fn finish_petsc(world: &World, session: Session) {
    if let Err(error) = session.finish() {
        blame(&error, world, ChosenBy::User).abort();
    }
}
