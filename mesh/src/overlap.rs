//! A rank's cells with one layer of ghost cells: all that the matrix rows of its nodes depend on.

use crate::interface::Interface;
use crate::ranges::RangeSet;
use crate::space::Space;

pub struct Overlap {
    pub space: Space,
    /// One for each neighbour of the interface.
    pub links: Vec<GhostLink>,
}

/// Values at the nodes that one side's touching cells have and the other side lacks.
pub struct GhostLink {
    pub rank: u32,
    /// Local numbers in the rank's own space.
    pub sends: RangeSet,
    /// Local numbers in the overlapping space.
    pub receives: RangeSet,
}

impl Overlap {
    pub fn new(own: &Space, interface: &Interface) -> Self {
        let ghosts = interface
            .neighbours
            .iter()
            .flat_map(|neighbour| neighbour.theirs.ranges());
        let space = Space::new(
            own.mesh(),
            &own.cells.ranges().chain(ghosts).collect(),
            own.order(),
        );
        let links = interface.neighbours.iter().map(|neighbour| GhostLink {
            rank: neighbour.rank,
            sends: own
                .nodes
                .indices_of(&own.numbering.nodes_of(&neighbour.ours))
                .without(&neighbour.shared),
            receives: space.nodes.indices_of(
                &own.numbering
                    .nodes_of(&neighbour.theirs)
                    .without(&own.nodes),
            ),
        });
        Self {
            links: links.collect(),
            space,
        }
    }
}
