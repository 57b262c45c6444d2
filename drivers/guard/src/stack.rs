//! The stack of a stopped thread, unwound in the guard: compute nodes seldom have a debugger, and
//! none could attach to a rank that is already traced.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, FrameAddress, MayAllocateDuringUnwind, Module,
    UnwindRegsNative, Unwinder, UnwinderNative,
};
use itertools::Itertools;
use libc::pid_t;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

const DEEPEST: usize = 64;

struct Frame {
    /// The file that holds the code, and the address in that file's own terms.
    path: String,
    address: u64,
    function: Option<&'static str>,
    stack_pointer: u64,
}

impl Frame {
    fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn is_in_library(&self) -> bool {
        let file = self.file_name();
        file.starts_with("libmpi") || file.starts_with("libopen-pal")
    }

    /// `MPI_Waitall` for any of its spellings in C, Fortran and the profiling interface.
    fn mpi_call(&self) -> Option<String> {
        let name = self.function?;
        let lower = name.to_ascii_lowercase();
        let call = lower.trim_start_matches('p').strip_prefix("mpi_")?;
        let (initial, rest) = call.trim_end_matches('_').split_at_checked(1)?;
        (self.is_in_library() || name.starts_with(char::is_uppercase))
            .then(|| format!("MPI_{}{rest}", initial.to_ascii_uppercase()))
    }
}

/// Innermost frame first.
#[derive(Default)]
pub struct Stack {
    frames: Vec<Frame>,
    /// Equal for two samples only if the thread has, as far as a stack shows, not moved.
    pub signature: u64,
}

impl Stack {
    /// The frame by which the program entered MPI.
    fn entry(&self) -> Option<usize> {
        let is_mpi = |frame: &Frame| frame.is_in_library() || frame.mpi_call().is_some();
        self.frames.iter().rposition(is_mpi)
    }

    pub fn mpi_call(&self) -> Option<String> {
        let named = self.frames[..=self.entry()?]
            .iter()
            .rev()
            .find_map(Frame::mpi_call);
        Some(named.unwrap_or_else(|| "MPI".into()))
    }

    pub fn is_in_library(&self) -> bool {
        self.frames.iter().any(Frame::is_in_library)
    }

    /// Inside MPI, the callers' variables and saved registers tell one turn of a loop from the
    /// next. Outside it, only the chain of calls is compared.
    fn sign(&mut self, memory: &File) {
        let mut hasher = DefaultHasher::new();
        let callers = self.frames.get(self.entry().map_or(1, |entry| entry + 1)..);
        let callers = callers.unwrap_or_default();
        callers
            .iter()
            .for_each(|frame| frame.address.hash(&mut hasher));
        if let (Some(_), [first, .., last]) = (self.entry(), callers) {
            const SAVED_REGISTERS: u64 = 56;
            let start = first.stack_pointer.saturating_sub(SAVED_REGISTERS);
            let mut bytes = vec![0; last.stack_pointer.saturating_sub(start).min(1 << 16) as usize];
            let _ = memory.read_at(&mut bytes, start);
            bytes.hash(&mut hasher);
        }
        self.signature = hasher.finish();
    }

    /// One line a frame, with the source line where the program has debugging information.
    pub fn describe(&self) -> Vec<String> {
        let mut loaders = HashMap::new();
        let describe = |frame: &Frame| {
            let loader = loaders
                .entry(frame.path.clone())
                .or_insert_with(|| addr2line::Loader::new(&frame.path).ok());
            let place = loader.as_ref().and_then(|loader| {
                let place = loader.find_location(frame.address).ok()??;
                Some(format!(" at {}:{}", place.file?, place.line?))
            });
            let function = match frame.function {
                Some(name) => addr2line::demangle_auto(name.into(), None)
                    .chars()
                    .take(160)
                    .collect(),
                None => format!("{:#x}", frame.address),
            };
            format!(
                "{function}{} ({})",
                place.unwrap_or_default(),
                frame.file_name()
            )
        };
        self.frames.iter().map(describe).collect()
    }
}

/// What unwinding and naming need from one ELF file.
struct Binary {
    sections: ExplicitModuleSectionInfo<&'static [u8]>,
    /// Each segment's range in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    functions: Vec<(Range<u64>, &'static str)>,
}

impl Binary {
    fn read(path: &str) -> Option<Self> {
        // SAFETY: the file is the code of a running process, which the system keeps from changing
        // as far as it does for that process. It is only parsed, with every access checked.
        let bytes = unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()?;
        let bytes: &'static [u8] = Box::leak(Box::new(bytes));
        let elf = object::File::parse(bytes).ok()?;
        let data = |name| elf.section_by_name(name)?.data().ok();
        let span = |name| {
            elf.section_by_name(name)
                .map(|s| s.address()..s.address() + s.size())
        };
        let segments = elf.segments().map(|segment| {
            let (start, size) = segment.file_range();
            (start..start + size, segment.address())
        });
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        let functions = symbols
            .filter(|symbol| symbol.kind() == SymbolKind::Text)
            .filter_map(|s| Some((s.address()..s.address() + s.size(), s.name().ok()?)));
        Some(Self {
            sections: ExplicitModuleSectionInfo {
                text_svma: span(".text"),
                got_svma: span(".got"),
                eh_frame_svma: span(".eh_frame"),
                eh_frame: data(".eh_frame"),
                eh_frame_hdr_svma: span(".eh_frame_hdr"),
                eh_frame_hdr: data(".eh_frame_hdr"),
                ..ExplicitModuleSectionInfo::default()
            },
            segments: segments.collect(),
            functions: functions.collect(),
        })
    }
}

/// Keeps the files that it has parsed, since stacks are sampled again and again.
#[derive(Default)]
pub struct Reader {
    binaries: HashMap<String, Option<Binary>>,
}

impl Reader {
    /// The stack of a thread that is stopped under our trace.
    pub fn read(&mut self, thread: pid_t) -> Option<Stack> {
        let (counter, mut registers) = registers(thread)?;
        let memory = File::open(format!("/proc/{thread}/mem")).ok()?;
        let mut read_word = |address| {
            let mut word = [0; 8];
            memory.read_exact_at(&mut word, address).map_err(drop)?;
            Ok(u64::from_ne_bytes(word))
        };
        let maps = super::vitals::maps(thread);
        let mut cache = CacheNative::<MayAllocateDuringUnwind>::new();
        let mut stack = Stack::default();
        let mut next = Some(FrameAddress::from_instruction_pointer(counter));
        while let Some(address) = next.filter(|_| stack.frames.len() < DEEPEST) {
            let (frame, module) = self.locate(&maps, address.address_for_lookup(), registers.sp());
            stack.frames.push(frame);
            if stack.frames.len() == 1 && mapping(&maps, counter).is_none() {
                next = undo_call(&mut registers, read_word)
                    .and_then(FrameAddress::from_return_address);
                continue;
            }
            let mut unwinder = UnwinderNative::new();
            module
                .into_iter()
                .for_each(|module| unwinder.add_module(module));
            let caller = unwinder.unwind_frame(address, &mut registers, &mut cache, &mut read_word);
            next = caller
                .ok()
                .flatten()
                .and_then(FrameAddress::from_return_address);
        }
        stack.sign(&memory);
        Some(stack)
    }

    fn locate(
        &mut self,
        maps: &str,
        address: u64,
        stack_pointer: u64,
    ) -> (Frame, Option<Module<&'static [u8]>>) {
        let mapping = mapping(maps, address);
        let mut frame = Frame {
            path: mapping.as_ref().map_or("?", |mapping| mapping.2).into(),
            address,
            function: None,
            stack_pointer,
        };
        let module = mapping.and_then(|(range, offset, path)| {
            let binary = self.binaries.entry(path.into());
            let binary = binary.or_insert_with(|| Binary::read(path)).as_ref()?;
            let offset = offset + (address - range.start);
            let (in_file, start) = binary
                .segments
                .iter()
                .find(|(range, _)| range.contains(&offset))?;
            frame.address = start + (offset - in_file.start);
            let mut functions = binary.functions.iter();
            frame.function = functions
                .find(|(range, _)| range.contains(&frame.address))
                .map(|f| f.1);
            let base = address.wrapping_sub(frame.address);
            Some(Module::new(
                path.into(),
                range,
                base,
                binary.sections.clone(),
            ))
        });
        (frame, module)
    }
}

/// The range, file offset and path of the mapping that holds `address`.
fn mapping(maps: &str, address: u64) -> Option<(Range<u64>, u64, &str)> {
    let hex = |text| u64::from_str_radix(text, 16).ok();
    maps.lines().find_map(|line| {
        let (range, _, offset, _, _, path) = line.splitn(6, ' ').collect_tuple()?;
        let (start, end) = range.split_once('-')?;
        let range = hex(start)?..hex(end)?;
        range
            .contains(&address)
            .then_some((range, hex(offset)?, path.trim()))
    })
}

/// The return address of a call that led nowhere, as through a null pointer.
#[allow(unused_variables)]
fn undo_call(
    registers: &mut UnwindRegsNative,
    read_word: impl FnOnce(u64) -> Result<u64, ()>,
) -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    return {
        let top = registers.sp();
        registers.set_sp(top.checked_add(8)?);
        read_word(top).ok()
    };
    #[cfg(target_arch = "aarch64")]
    return Some(registers.lr());
}

fn registers(thread: pid_t) -> Option<(u64, UnwindRegsNative)> {
    let all = nix::sys::ptrace::getregs(nix::unistd::Pid::from_raw(thread)).ok()?;
    #[cfg(target_arch = "x86_64")]
    return Some((all.rip, UnwindRegsNative::new(all.rip, all.rsp, all.rbp)));
    #[cfg(target_arch = "aarch64")]
    return Some((
        all.pc,
        UnwindRegsNative::new(all.regs[30], all.sp, all.regs[29]),
    ));
}
