//! Meshes, refinement, partitioners, ownership and ghosts. Nothing here sends a message: each rank
//! works out its own cells, and what it will exchange with whom, from the same small description.

mod axis;
mod block_owners;
pub mod coarse;
mod curve;
mod cuts;
pub mod gmsh;
pub mod interface;
mod lattice;
mod mesh;
mod numbering;
mod overlap;
mod partition;
mod partitioners;
mod patches;
mod ranges;
pub mod redistribution;
mod space;
mod subdomain;

pub use coarse::Shape;
pub use interface::Interface;
pub use lattice::SIMPLEX_EDGES;
pub use mesh::Mesh;
pub use overlap::Overlap;
pub use partition::Partition;
pub use partitioners::{BlockGraph, PartitionError};
pub use ranges::RangeSet;
pub use space::{Runs, Segment, Space};
pub use subdomain::Subdomain;
