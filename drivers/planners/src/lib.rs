//! The planners.

pub mod accept;
pub mod doctor;
pub mod isolate;
pub mod sweep;
