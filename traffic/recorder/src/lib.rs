//! The recorder: preloaded into a user's ranks, it notes their MPI calls in memory that the guard
//! maps. It only writes. It sends no message, starts no thread, and passes every call on.
//!
//! A call travels from `exports` through `intercept` to the file for its kind: `messages`,
//! `completion`, `collectives` or `lifecycle`. Those keep their state in a `Recorder`.

mod abi;
mod arguments;
mod blocks;
mod clock;
mod collectives;
mod comms;
mod completion;
mod datatypes;
mod dispatch;
mod exports;
mod failure;
mod intercept;
mod library;
mod lifecycle;
mod loader;
mod map;
mod memory;
mod messages;
mod operations;
mod part;
mod payloads;
mod recorder;
mod shared;
mod sites;
mod stack;
mod tracing;
mod verify;

/// In the program's heap, the recorder would move the program's blocks, and suffer its overruns.
#[global_allocator]
static ALLOCATOR: dlmalloc::GlobalDlmalloc = dlmalloc::GlobalDlmalloc;
