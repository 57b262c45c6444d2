//! What launchers and MPI libraries print when a rank asks them to end the job. Such a rank may be
//! killed with the rest before it can exit.

/// Words that mark the line, the words before the rank's number, and what the rank did.
/// Only world ranks will do: the libraries also print a rank's number within other communicators.
const ABORTS: [(&str, &str, &str); 6] = [
    (
        "in communicator MPI_COMM_WORLD",
        "MPI_ABORT was invoked on rank ",
        "MPI_Abort",
    ),
    ("*** reported by process [", ",", "a fatal MPI error"),
    ("Fatal error in", " on node ", "a fatal MPI error"),
    ("Abort(", " on node ", "MPI_Abort"),
    (
        "called MPI_Abort(MPI_COMM_WORLD",
        " - process ",
        "MPI_Abort",
    ),
    ("End of Error Message", "[", "a PETSc error"),
];

/// The rank that the line says gave up, and how.
pub fn abort(line: &str) -> Option<(u32, &'static str)> {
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
        ] {
            assert_eq!(super::abort(line).map(|hint| hint.0), Some(12), "{line}");
        }
        assert_eq!(
            super::abort("MPI_ABORT was invoked on rank 0 in communicator MPI_COMM_SELF"),
            None
        );
    }
}
