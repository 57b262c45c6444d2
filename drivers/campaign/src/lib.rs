//! Launchers, the guard, verdicts and the planners.

pub mod accept;
pub mod doctor;
pub mod isolate;
pub mod lists;
pub mod options;
pub mod programs;
pub mod runner;
pub mod vary;
pub mod guard;
pub mod cluster;
pub mod console;
pub mod folder;
pub mod launcher;
mod run;
mod verdict;
pub mod sweep;
