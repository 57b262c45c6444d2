//! Every planner against one simulated cluster.

mod accept;
mod cluster;
mod isolate;
mod sweep;
