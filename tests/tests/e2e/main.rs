//! End-to-end tests, one module a topic. They run the built programs against real MPI.

mod accept;
mod audit;
mod blame;
mod comm;
mod doctor;
mod field;
mod install;
mod isolate;
mod released;
mod replay;
mod report;
mod solve;
mod sweep;
mod usage;
