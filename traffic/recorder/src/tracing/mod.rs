//! Under `--trace`, every call goes into a stream: see `calls::stream`.

mod datatypes;
mod entry;
mod output;
mod results;
mod tracer;

pub use tracer::Tracer;
