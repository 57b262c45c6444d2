//! Every planner against one simulated cluster.

mod accept;
mod audit;
mod cluster;
mod isolate;
mod library;
mod sweep;
