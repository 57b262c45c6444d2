//! Launchers, one run from launch to verdict, and the run folder.

pub mod cluster;
pub mod console;
pub mod folder;
pub mod launcher;
mod own_command_line;
pub mod programs;
pub mod run;
mod state;
mod verdict;
