//! The types that cross process lines.

pub mod acceptance;
pub mod case;
pub mod cause;
pub mod choice;
pub mod diagnosis;
pub mod event;
pub mod experiment;
pub mod frame;
pub mod guard_args;
pub mod guard_event;
pub mod isolation;
pub mod journal;
pub mod lists;
pub mod metric;
pub mod named_value;
pub mod outcome;
pub mod parse;
pub mod position;
pub mod probe;
pub mod record;
pub mod runner;
pub mod secret;
pub mod solved;
pub mod text;
pub mod traffic;
mod verdict;
pub mod wire;
