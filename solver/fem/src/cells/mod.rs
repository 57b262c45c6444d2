//! Work on cells: taking them side by side, evaluating at their points, and summing to their nodes.

mod cell_loop;
mod chunk;
mod diagonal;
mod element;
mod geometry;
mod interpolation;
mod points;
mod schedule;
mod small_matrix;
mod stencil;
mod subcell;

pub use cell_loop::{CellLoop, Combine};
pub use chunk::{Chunk, chunks};
pub use diagonal::diagonal;
pub use element::Element;
pub use geometry::{Corners, Geometry};
pub use interpolation::Interpolation;
pub use points::{Points, Quadrature};
pub use stencil::Stencil;
pub use subcell::subcells;
