//! The stack of a stopped thread, unwound in the guard: compute nodes seldom have a debugger, and
//! none could attach to a rank that is already traced.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::FileExt;

use framehop::{CacheNative, FrameAddress, MayAllocateDuringUnwind, Unwinder, UnwinderNative};
use libc::pid_t;
use protocol::frame::{Frame, Owner};

use crate::symbols::{Code, Symbols};
use crate::{arch, process};

const DEEPEST: usize = 96;

#[derive(Default)]
pub struct Stack {
    /// Innermost first, each with its stack pointer.
    frames: Vec<(Code, u64)>,
    /// Equal for two samples only if the thread has, as far as a stack shows, not moved.
    pub signature: u64,
    /// The frames then end at the handler.
    pub is_in_signal_handler: bool,
}

impl Stack {
    /// The stack of a thread that is stopped under our trace.
    pub fn read(thread: pid_t, symbols: &mut Symbols) -> Option<Self> {
        let (counter, mut registers) = arch::registers(thread)?;
        let memory = process::open(thread)?.mem().ok()?;
        let mut read_word = |address| {
            let mut word = [0; 8];
            memory.read_exact_at(&mut word, address).map_err(drop)?;
            Ok(u64::from_ne_bytes(word))
        };
        symbols.read_maps(thread);
        let mut cache = CacheNative::<MayAllocateDuringUnwind>::new();
        let mut stack = Self::default();
        let mut next = Some(FrameAddress::from_instruction_pointer(counter));
        while let Some(address) = next.filter(|_| stack.frames.len() < DEEPEST) {
            if read_word(address.address()) == Ok(u64::from_ne_bytes(arch::SIGNAL_RETURN)) {
                stack.is_in_signal_handler = true;
                break;
            }
            let code = symbols.locate(address.address_for_lookup());
            let mut unwinder = UnwinderNative::new();
            code.module()
                .into_iter()
                .for_each(|module| unwinder.add_module(module));
            stack.frames.push((code, registers.sp()));
            let caller = if stack.frames.len() == 1 && !symbols.is_mapped(counter) {
                arch::undo_call(&mut registers, read_word)
            } else {
                let caller =
                    unwinder.unwind_frame(address, &mut registers, &mut cache, &mut read_word);
                caller.ok().flatten()
            };
            next = caller.and_then(FrameAddress::from_return_address);
        }
        stack.signature = stack.sign(&memory);
        Some(stack)
    }

    /// The index of the frame by which the program entered MPI.
    fn entry(&self) -> Option<usize> {
        let is_mpi = |code: &Code| code.owner() == Owner::Mpi || mpi_call(code).is_some();
        self.frames.iter().rposition(|(code, _)| is_mpi(code))
    }

    /// Just "MPI" where the library's frames do not name the call.
    pub fn mpi_call(&self) -> Option<String> {
        let inside = &self.frames[..=self.entry()?];
        let outermost = inside.iter().rfind(|(code, _)| !code.is_recorder());
        let outermost = outermost.and_then(|(code, _)| code.function);
        // Open MPI's entry points jump to these, and leave no frame of their own.
        let named = match outermost {
            Some("ompi_mpi_init") => Some("MPI_Init".into()),
            Some("ompi_mpi_finalize") => Some("MPI_Finalize".into()),
            Some("ompi_mpi_abort") => Some("MPI_Abort".into()),
            _ => inside.iter().rev().find_map(|(code, _)| mpi_call(code)),
        };
        Some(named.unwrap_or_else(|| "MPI".into()))
    }

    pub fn is_in_mpi_library(&self) -> bool {
        self.frames
            .iter()
            .any(|(code, _)| code.owner() == Owner::Mpi && !code.is_recorder())
    }

    /// Inside MPI, the callers' variables and saved registers tell one turn of a loop from the
    /// next. Outside it, only the chain of calls is compared.
    fn sign(&self, memory: &File) -> u64 {
        let mut hasher = DefaultHasher::new();
        let callers = self.frames.get(self.entry().map_or(1, |entry| entry + 1)..);
        let callers = callers.unwrap_or_default();
        callers
            .iter()
            .for_each(|(code, _)| code.address.hash(&mut hasher));
        if let (Some(_), [(_, innermost), .., (_, outermost)]) = (self.entry(), callers) {
            const SAVED_REGISTERS: u64 = 56;
            let start = innermost.saturating_sub(SAVED_REGISTERS);
            let mut bytes = vec![0; outermost.saturating_sub(start).min(1 << 16) as usize];
            let _ = memory.read_at(&mut bytes, start);
            bytes.hash(&mut hasher);
        }
        hasher.finish()
    }

    pub fn describe(&self) -> Vec<Frame> {
        let entry = self.entry();
        let describe = |(index, (code, _)): (usize, &(Code, u64))| {
            // Transports and preloaded tools run inside an MPI call, but so do the program's callbacks.
            let is_tool = Some(index) <= entry && !code.is_in_executable;
            code.frames()
                .into_iter()
                .map(move |frame| match frame.owner {
                    Owner::Program if is_tool => Frame {
                        owner: Owner::Library,
                        ..frame
                    },
                    _ => frame,
                })
        };
        let frames = self.frames.iter().enumerate();
        frames
            .filter(|(_, (code, _))| !code.is_preloaded())
            .flat_map(describe)
            .collect()
    }
}

fn mpi_call(code: &Code) -> Option<String> {
    let function = code.function?;
    // A user's own Fortran routine may be called mpi_something.
    let is_mpi = code.owner() == Owner::Mpi || function.starts_with(char::is_uppercase);
    standard_name(function).filter(|_| is_mpi)
}

/// `MPI_Waitall` for any of its spellings in C, Fortran and the profiling interface.
fn standard_name(function: &str) -> Option<String> {
    let lower = function.to_ascii_lowercase();
    let bare = lower.trim_end_matches('_');
    let open_mpi_fortran = || bare.strip_prefix("ompi_")?.strip_suffix("_f");
    let call = bare
        .trim_start_matches('p')
        .strip_prefix("mpi_")
        .or_else(open_mpi_fortran)?;
    let suffixes = ["_f08ts", "_f08", "_fts", "_f"];
    let call = suffixes
        .iter()
        .find_map(|suffix| call.strip_suffix(suffix))
        .unwrap_or(call);
    let (initial, rest) = call.split_at_checked(1)?;
    Some(format!("MPI_{}{rest}", initial.to_ascii_uppercase()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_binding_gives_the_standards_name() {
        for name in [
            "PMPI_Recv",
            "MPI_RECV",
            "pmpi_recv__",
            "mpi_recv_f08ts_",
            "MPI_Recv_f08",
            "ompi_recv_f",
        ] {
            assert_eq!(super::standard_name(name).unwrap(), "MPI_Recv", "{name}");
        }
        assert_eq!(super::standard_name("ompi_request_default_wait"), None);
    }
}
