//! Work on cells: taking them side by side, evaluating at their points, and summing to their nodes.

mod cell_loop;
mod chunk;
mod element;
mod points;
mod schedule;
mod table;

pub use cell_loop::{CellLoop, Combine};
pub use chunk::{Chunk, chunks};
pub use element::interpolation;
pub use points::{Corners, Geometry, Quadrature};
pub use table::Table;
