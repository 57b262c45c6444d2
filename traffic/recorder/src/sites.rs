//! Finds the place in the program that makes a call.

use std::collections::hash_map::Entry;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bytemuck::Zeroable;
use calls::layout::{Record, Site};
use calls::table::CallId;

use crate::loader::{self, Module};
use crate::map::{Map, Table};
use crate::stack::{self, Caller};

/// A binding's frame that is larger than this may vary in size, and is unwound each time.
const LARGEST_KNOWN_FRAME: usize = 1 << 14;
/// Left for sites without an address, one for each call, once the list is nearly full.
const SPARE_SITES: usize = calls::table::CALLS.len();

#[derive(Clone, Copy)]
enum Code {
    Site(u16),
    /// A Fortran or C++ binding: its frame's size, and where that holds its own return address.
    Binding {
        size: u16,
        return_offset: u16,
    },
}

#[derive(Default)]
pub struct Sites {
    /// What is known of each return address, for each call.
    code: Table<Code>,
    modules: Map<usize, u16>,
}

fn key(return_address: usize, call: CallId) -> usize {
    return_address ^ (call as usize) << 52
}

impl Sites {
    #[inline(always)]
    pub fn find(&mut self, record: &mut Record, call: CallId, first: Caller) -> u16 {
        let mut caller = first;
        loop {
            match self.code.get(key(caller.return_address, call)) {
                Some(&mut Code::Site(site)) => return site,
                Some(&mut Code::Binding {
                    size,
                    return_offset,
                }) => {
                    caller = Caller {
                        return_address: stack::word(caller, return_offset.into()),
                        stack_pointer: caller.stack_pointer + usize::from(size),
                    };
                }
                None => return self.learn(record, call, first),
            }
        }
    }

    #[cold]
    fn learn(&mut self, record: &mut Record, call: CallId, mut caller: Caller) -> u16 {
        let is_binding = |module: &Module| {
            let name = module.file_name();
            name.starts_with(b"libmpi") || name.starts_with(b"libfmpi")
        };
        let mut module = loader::module_of(caller.return_address);
        while module.as_ref().is_some_and(is_binding)
            && let Some((_, outer)) = stack::frame_around(caller.stack_pointer)
        {
            let size = outer.stack_pointer - caller.stack_pointer;
            let mut offsets = (0..size).step_by(8).rev();
            if size <= LARGEST_KNOWN_FRAME
                && let Some(offset) =
                    offsets.find(|&offset| stack::word(caller, offset) == outer.return_address)
            {
                let binding = Code::Binding {
                    size: size as u16,
                    return_offset: offset as u16,
                };
                self.remember(key(caller.return_address, call), binding);
            }
            (caller, module) = (outer, loader::module_of(outer.return_address));
        }
        let has_room = record.sites.as_slice().len() + SPARE_SITES < record.sites.capacity();
        let place = module
            .filter(|_| has_room)
            .and_then(|module| self.locate(record, &module, caller.return_address - 1));
        let (module, address) = place.unwrap_or((u16::MAX, 0));
        let site = Site {
            address,
            module,
            call: call as u16,
            ..Site::zeroed()
        };
        let is_same = |other: &Site| {
            (other.address, other.module, other.call) == (address, module, site.call)
        };
        let known = record.sites.as_slice().iter().position(is_same);
        let site = known.or_else(|| record.sites.push(site)).unwrap_or(0) as u16;
        self.remember(key(caller.return_address, call), Code::Site(site));
        site
    }

    fn remember(&mut self, key: usize, code: Code) {
        self.code.remove(key);
        self.code.insert(key, code);
    }

    /// The module's place in the record, and `address` in the terms of its file.
    pub fn locate(
        &mut self,
        record: &mut Record,
        module: &Module,
        address: usize,
    ) -> Option<(u16, u64)> {
        let place = match self.modules.entry(module.load_offset) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let path = match module.path.to_bytes() {
                    [] => std::env::current_exe(),
                    path => std::fs::canonicalize(OsStr::from_bytes(path)),
                };
                *new.insert(
                    record
                        .modules
                        .push(path.ok()?.as_os_str().as_bytes().into())? as u16,
                )
            }
        };
        Some((place, (address - module.load_offset) as u64))
    }
}
