//! What `comm` prints.

pub mod imb;
pub mod table;
