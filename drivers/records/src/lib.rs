//! The types that cross process lines.

pub mod acceptance;
pub mod case;
pub mod isolation;
pub mod probe;
pub mod solved;
pub mod traffic;
