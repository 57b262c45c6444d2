//! Checked traffic.

pub mod payload;
