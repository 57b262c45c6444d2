//! Work on cells: taking them side by side, evaluating at their points, and summing to their nodes.

mod chunk;
mod element;
mod points;
mod sweep;
mod table;

pub use chunk::{AHEAD, Chunk, chunks};
pub use element::interpolation;
pub use points::{Geometry, Quadrature};
pub use sweep::{Combine, Sweep};
pub use table::Table;
