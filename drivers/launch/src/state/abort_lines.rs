//! What launchers and MPI libraries print about a rank that ended the job. Its guard may be killed
//! with the rest before it can report.

#[derive(Clone, Copy, PartialEq)]
pub enum Abort {
    /// The program called `MPI_Abort`.
    Called,
    MpiError,
    PetscError,
    /// Slurm killed the rank, and perhaps its guard.
    OutOfMemory,
}

/// Words that mark the line, the words before the rank's number, and what the rank did.
/// Only world ranks will do: the libraries also print a rank's number within other communicators.
const ABORTS: [(&str, &str, Abort); 8] = [
    (
        "in communicator MPI_COMM_WORLD",
        "MPI_ABORT was invoked on rank ",
        Abort::Called,
    ),
    ("*** reported by process [", ",", Abort::MpiError),
    ("Fatal error in", " on node ", Abort::MpiError),
    ("Abort(", " on node ", Abort::Called),
    (
        "called MPI_Abort(MPI_COMM_WORLD",
        " - process ",
        Abort::Called,
    ),
    ("End of Error Message", "[", Abort::PetscError),
    (": Out Of Memory", ": task ", Abort::OutOfMemory),
    (": Out Of Memory", ": tasks ", Abort::OutOfMemory),
];

/// The rank that the line says gave up, and how.
pub fn abort(line: &str) -> Option<(u32, Abort)> {
    ABORTS.iter().find_map(|&(mark, before, how)| {
        let (_, rest) = line.contains(mark).then(|| line.split_once(before))??;
        let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        Some((digits.parse().ok()?, how))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_library_names_its_rank() {
        for line in [
            "MPI_ABORT was invoked on rank 12 in communicator MPI_COMM_WORLD",
            "[n1:4242] *** reported by process [3141592,12]",
            "Abort(3) on node 12 (rank 12 in comm 0): application called MPI_Abort(MPI_COMM_WORLD, 3) - process 12",
            "Abort(604615) on node 12 (rank 2 in comm 0): Fatal error in internal_Send: Invalid rank",
            "Abort(1) on node 12 (rank 0 in comm 16): application called MPI_Abort(MPI_COMM_SELF, 1) - process 0",
            "[12]PETSC ERROR: ----------------End of Error Message -------send entire error message",
            "srun: error: n3: task 12: Out Of Memory",
            "srun: error: n3: tasks 12-15: Out Of Memory",
        ] {
            assert_eq!(super::abort(line).map(|hint| hint.0), Some(12), "{line}");
        }
        let other = "MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_SELF";
        assert!(super::abort(other).is_none());
    }
}
