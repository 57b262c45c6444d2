//! The types that cross process lines.

pub mod case;
pub mod solved;
