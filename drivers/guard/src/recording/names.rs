//! Answers the record's reader from the program's files.

use std::path::Path;

use calls::reader::{self, Place, Variable};
use protocol::frame::own_source;

use super::variables;
use crate::symbols::Symbols;

impl reader::Symbols for Symbols {
    fn place(&mut self, path: &str, address: u64) -> Place {
        let code = self.locate_in_file(Path::new(path), address);
        let frames = code.frames();
        // Without its arguments, which in C++ fill a line.
        let name = |function: &str| function.split('(').next().unwrap_or(function).into();
        Place {
            source: own_source(&frames).map(ToString::to_string),
            function: frames
                .last()
                .filter(|_| code.function.is_some())
                .map(|frame| name(&frame.function)),
        }
    }

    fn static_variable(&mut self, path: &str, address: u64) -> Option<Variable> {
        variables::in_static_memory(
            self.locate_in_file(Path::new(path), address).file()?,
            address,
        )
    }

    fn stack_variable(&mut self, path: &str, address: u64, offset: i64) -> Option<Variable> {
        variables::in_frame(
            self.locate_in_file(Path::new(path), address).file()?,
            address,
            offset,
        )
    }
}
