//! The weak forms, and the SIMD kernels that evaluate them on hexahedra.
//!
//! Lanes hold different cells, so a cell's arithmetic is the same at every vector width.

pub mod forms;
pub mod hexahedra;
pub mod polynomials;
pub mod simd;
