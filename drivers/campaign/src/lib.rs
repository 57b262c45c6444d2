//! Launchers, the guard, verdicts and the planners.

pub mod accept;
pub mod cluster;
pub mod console;
pub mod doctor;
pub mod folder;
pub mod guard;
pub mod isolate;
pub mod launcher;
pub mod lists;
pub mod options;
pub mod programs;
mod run;
pub mod runner;
pub mod sweep;
pub mod vary;
mod verdict;
