//! The state of a rank's stream.

use calls::stream::FOLDER_VARIABLE;

use super::datatypes::Described;
use super::output::Output;
use crate::abi::Handle;

pub struct Tracer {
    pub(super) output: Output,
    pub(super) datatypes: Described,
    /// The record of the call being entered. Those of its datatypes go out before it.
    pub(super) record: Vec<u8>,
}

impl Tracer {
    /// `None` unless a trace is asked for.
    pub fn start(rank: u32) -> Option<Box<Self>> {
        let folder = std::path::PathBuf::from(std::env::var_os(FOLDER_VARIABLE)?);
        Some(Box::new(Self {
            output: Output::create(&folder.join(rank.to_string()))?,
            datatypes: Described::default(),
            record: Vec::new(),
        }))
    }

    /// The library may give this datatype's handle out again.
    pub fn forget(&mut self, datatype: Handle) {
        self.datatypes.forget(datatype);
    }
}
