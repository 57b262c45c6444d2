//! The planners.

pub mod accept;
pub mod doctor;
pub mod isolate;
pub mod options;
pub mod sweep;
pub mod vary;
