//! Meshes, refinement, partitioners, ownership and ghosts.
