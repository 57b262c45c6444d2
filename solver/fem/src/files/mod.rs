//! HDF5 files, written by all ranks together.

pub mod checkpoint;
mod dataset;
mod draft;
pub mod output;
