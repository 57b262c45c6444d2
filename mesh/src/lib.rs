//! Meshes, refinement, partitioners, ownership and ghosts.

pub mod coarse;
pub mod gmsh;
