//! Meshes, refinement, partitioners, ownership and ghosts. Nothing here sends a message: each rank
//! works out its own cells, and what it will exchange with whom, from the same small description.

mod axis;
mod block_owners;
mod bricks;
pub mod coarse;
mod curve;
mod cuts;
mod entities;
mod facets;
pub mod gmsh;
mod groups;
pub mod interface;
mod kershaw;
mod lattice;
mod mesh;
mod numbering;
mod ordering;
mod overlap;
mod partition;
mod partitioners;
mod patches;
mod ranges;
pub mod redistribution;
mod runs;
pub mod simplex;
mod space;
mod subdomain;

pub use coarse::Shape;
pub use facets::Facet;
pub use groups::Restraint;
pub use interface::Interface;
pub use mesh::Mesh;
pub use overlap::Overlap;
pub use partition::Partition;
pub use partitioners::{BlockGraph, PartitionError};
pub use patches::Group;
pub use ranges::RangeSet;
pub use runs::Runs;
pub use simplex::Basis;
pub use space::{Segment, Space};
pub use subdomain::Subdomain;
