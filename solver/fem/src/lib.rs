//! Elements, operators, multigrid and the solve.
