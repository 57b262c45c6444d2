//! Meshes, refinement, partitioners, ownership and ghosts. Nothing here sends a message: each rank
//! works out its own share, and what it will trade with whom, from the same small description.

mod axis;
mod blocks;
pub mod coarse;
mod curve;
pub mod gmsh;
pub mod handover;
mod lattice;
mod mesh;
mod numbering;
mod overlap;
mod partition;
mod patches;
mod ranges;
pub mod seam;
mod share;
mod space;

pub use blocks::PartitionError;
pub use coarse::Shape;
pub use lattice::SIMPLEX_EDGES;
pub use mesh::Mesh;
pub use overlap::Overlap;
pub use partition::Partition;
pub use ranges::RangeSet;
pub use seam::Seam;
pub use share::Share;
pub use space::{Runs, Segment, Space};
