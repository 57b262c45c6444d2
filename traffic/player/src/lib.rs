//! Checked traffic: every pattern, in every form, over rising sizes.
//!
//! A pattern (`plan`) only lists its blocks and makes its calls. `batch` fills and checks them with
//! `payload`, `bench` times them, and `size_sweep` takes them through a `schedule` of sizes and looks
//! for `cliffs`. Start reading at `run`.

mod allowance;
mod batch;
mod bench;
mod cliffs;
mod control;
mod error_text;
mod forms;
mod limits;
mod maps;
mod pages;
mod patterns;
pub mod payload;
mod plan;
pub mod probe;
pub mod replay;
mod run;
mod schedule;
mod setup;
mod size_sweep;
mod tcp;
mod update;
mod watchdog;

pub use run::run;
pub use setup::{Link, Setup};
pub use update::{Listener, Update};
