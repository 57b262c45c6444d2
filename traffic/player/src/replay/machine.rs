//! Runs a script's instructions on this rank.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use calls::call::Call;
use comm::{Error, World};
use mpi::ffi::MPI_Request;
use protocol::event::Wrong;
use telemetry::status;
use trace::script::{Argument, Instruction, Memory, Region, Variable};

use super::content;
use super::library::{Library, Word};
use crate::error_text::describe;

const ALIGNMENT: usize = 64;

/// Arrays and strings that a call's arguments point to, in words so that they are aligned.
type Storage = Vec<Vec<u64>>;

pub struct Machine<'a> {
    world: &'a World,
    folder: &'a Path,
    library: Library,
    buffers: Vec<Vec<u8>>,
    /// Boxed, so that the library can write them while the map grows.
    variables: HashMap<Variable, Box<Word>>,
    /// What each request may still be reading.
    in_use: HashMap<Variable, Storage>,
    hints: HashMap<BTreeMap<String, String>, Word>,
    scratch: Vec<u8>,
    /// The bytes allocated since free memory was last looked at.
    unchecked_bytes: usize,
}

impl<'a> Machine<'a> {
    pub fn new(world: &'a World, folder: &'a Path) -> Self {
        Self {
            world,
            folder,
            library: Library::default(),
            buffers: Vec::new(),
            variables: HashMap::new(),
            in_use: HashMap::new(),
            hints: HashMap::new(),
            scratch: Vec::new(),
            unchecked_bytes: 0,
        }
    }

    pub fn run(&mut self, instruction: Instruction, round: u32) {
        status::progress();
        match instruction {
            Instruction::Next(number) => status::iteration(number as u64),
            Instruction::Allocate { buffer, bytes } => {
                self.buffers
                    .resize(self.buffers.len().max(buffer + 1), Vec::new());
                if self.buffers[buffer].len() < bytes + ALIGNMENT {
                    self.claim_memory(bytes);
                    self.buffers[buffer] = vec![0; bytes + ALIGNMENT];
                }
            }
            Instruction::Fill(region) => {
                content::fill(self.bytes(&region), &region.content, round, 0)
            }
            Instruction::Poison(region) => {
                content::fill(self.bytes(&region), &region.content, round, 0xff)
            }
            Instruction::Check {
                region,
                call,
                sender,
            } => {
                let mut scratch = std::mem::take(&mut self.scratch);
                if let Err(what) =
                    content::check(self.bytes(&region), &region.content, round, &mut scratch)
                {
                    self.stop(call, sender, &what);
                }
                self.scratch = scratch;
            }
            Instruction::Call {
                call,
                arguments,
                peer,
            } => self.call(call, &arguments, peer),
        }
    }

    /// Each call under way has a buffer of its own, so a replay can need far more than its program did.
    fn claim_memory(&mut self, bytes: usize) {
        self.unchecked_bytes += bytes;
        if self.unchecked_bytes < 16 << 20 {
            return;
        }
        // A check needs as much again.
        let needed = 2 * std::mem::take(&mut self.unchecked_bytes) as u64;
        let held: usize = self.buffers.iter().map(Vec::len).sum();
        if comm::memory::free() < needed + 2 * held as u64 {
            let (rank, held) = (self.world.rank(), (held + bytes) >> 20);
            Error::BadInput(format!(
                "the replay needs {held} MiB or more on rank {rank}, which is too much for its host"
            ))
            .abort();
        }
    }

    fn stop(&self, call: &str, sender: Option<usize>, what: &str) -> ! {
        let rank = self.world.rank();
        let from = sender.map_or(String::new(), |sender| format!(" from rank {sender}"));
        self.world.stop(Wrong {
            rank,
            culprit: Some(rank),
            peer: sender.map(|sender| sender as u32),
            call: Some(call.into()),
            what: format!("{call} gave rank {rank} wrong data{from}: {what}"),
        })
    }

    fn variable(&mut self, variable: Variable) -> &mut Word {
        self.variables.entry(variable).or_default()
    }

    fn address(&mut self, memory: Memory, offset: usize) -> Word {
        let start = match memory {
            Memory::Buffer(buffer) => {
                (self.buffers[buffer].as_mut_ptr() as Word).next_multiple_of(ALIGNMENT)
            }
            Memory::Window(variable) => *self.variable(variable),
        };
        start + offset
    }

    fn bytes(&mut self, region: &Region) -> &mut [u8] {
        if region.bytes == 0 {
            return &mut [];
        }
        // SAFETY: a script's regions lie within what it has allocated, and no call is using them.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.address(region.memory, region.offset) as *mut u8,
                region.bytes,
            )
        }
    }

    fn call(&mut self, call: &Call, arguments: &[Argument], peer: Option<usize>) {
        let mut storage = Storage::new();
        let words: Vec<Word> = arguments
            .iter()
            .map(|argument| self.word(argument, &mut storage))
            .collect();
        let _call = status::call(call.name, peer.map(|peer| peer as u32));
        // SAFETY: the script is of a legal trace, and gives each argument in the form of its role.
        let code = unsafe { self.library.call(call.name, &words) };
        if code != 0 {
            // Calls on files return their errors, where all others end the job.
            Error::Failed(describe(call.name, code)).abort();
        }
        if let Some(&Argument::AddressOf(request)) =
            arguments.last().filter(|_| !storage.is_empty())
        {
            self.in_use.insert(request, storage);
        }
    }

    fn word(&mut self, argument: &Argument, storage: &mut Storage) -> Word {
        match argument {
            Argument::Int(value) => *value as Word,
            Argument::Ints(values) => store(
                storage,
                values
                    .iter()
                    .flat_map(|&value| (value as i32).to_ne_bytes()),
            ),
            Argument::Aints(values) => {
                store(storage, values.iter().flat_map(|value| value.to_ne_bytes()))
            }
            Argument::Constant(name) => self.library.constant(name),
            Argument::Operator(name) => self.library.constant(&format!("MPI_{name}")),
            Argument::Value(variable) => *self.variable(*variable),
            Argument::AddressOf(variable) => std::ptr::from_mut(self.variable(*variable)) as Word,
            Argument::Handles(_, handles) => {
                let words: Vec<_> = handles
                    .iter()
                    .map(|handle| self.word(handle, storage))
                    .collect();
                store(
                    storage,
                    words.iter().flat_map(|word| {
                        word.to_le_bytes()
                            .into_iter()
                            .take(size_of::<MPI_Request>())
                    }),
                )
            }
            Argument::Pointer(memory, offset) => self.address(*memory, *offset),
            Argument::Hints(hints) => self.info(hints, storage),
            Argument::Text(text) => store(storage, text.bytes()),
            Argument::Path(file) => store(
                storage,
                self.folder
                    .join(file.to_string())
                    .as_os_str()
                    .as_bytes()
                    .iter()
                    .copied(),
            ),
        }
    }

    fn info(&mut self, hints: &BTreeMap<String, String>, storage: &mut Storage) -> Word {
        if !self.hints.contains_key(hints) {
            let mut info: Word = 0;
            // SAFETY: a word has room for any handle.
            unsafe {
                self.library
                    .call("MPI_Info_create", &[&raw mut info as Word])
            };
            for (key, value) in hints {
                let [key, value] = [key, value].map(|text| store(storage, text.bytes()));
                // SAFETY: `store` ends each string with a nul.
                unsafe { self.library.call("MPI_Info_set", &[info, key, value]) };
            }
            self.hints.insert(hints.clone(), info);
        }
        self.hints[hints]
    }
}

/// The address of a copy of the bytes, which a nul follows.
fn store(storage: &mut Storage, bytes: impl Iterator<Item = u8>) -> Word {
    let bytes: Vec<u8> = bytes.collect();
    let mut words = vec![0u64; bytes.len() / 8 + 1];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(&bytes);
    let address = words.as_mut_ptr() as Word;
    storage.push(words);
    address
}
