//! Where a rank is in its work.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub phase: Option<String>,
    pub iteration: Option<u64>,
    pub call: Option<String>,
    pub peer: Option<u32>,
}

impl Position {
    /// `MPI_Init_thread` counts too.
    pub fn is_in_mpi_init(&self) -> bool {
        self.call
            .as_ref()
            .is_some_and(|call| call.starts_with("MPI_Init"))
    }
}

/// Reads on from a verb: " in MPI_Waitall, solve, iteration 41". Empty when nothing is known.
impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let iteration = self.iteration.map(|number| format!("iteration {number}"));
        let parts = [&self.call, &self.phase, &iteration].into_iter().flatten();
        for (index, part) in parts.enumerate() {
            write!(f, "{} {part}", if index == 0 { " in" } else { "," })?;
        }
        Ok(())
    }
}
