//! The types that cross process lines.

pub mod acceptance;
pub mod case;
pub mod event;
pub mod experiment;
pub mod isolation;
pub mod journal;
pub mod outcome;
pub mod probe;
pub mod secret;
pub mod sighting;
pub mod solved;
pub mod status;
pub mod traffic;
pub mod wire;
