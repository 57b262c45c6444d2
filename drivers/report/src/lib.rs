//! Terminal tables, HTML, CSV and JUnit. Every report is a pure function of a run folder.
//!
//! A campaign ends with [`finish`], which writes the files. Text for the terminal carries colours:
//! print it through `anstream`, which drops them in a log and under `NO_COLOR`.

pub mod acceptance;
pub mod audit;
pub mod bundle;
mod calls;
mod changes;
mod checks;
mod columns;
mod compare;
mod csv;
mod export;
mod files;
pub mod finding;
mod folder;
pub mod health;
mod html;
mod junit;
mod publish;
pub mod repro;
mod scaling;
pub mod shell;
pub mod solve;
pub mod status;
pub mod style;
mod summary;
pub mod sweep;
pub mod terminal;
pub mod traffic;
mod values;
mod variants;

pub use export::{PAGE, SUMMARY, finish, write_page};
pub use files::replace;
pub use folder::{Folder, IsolationReport};
