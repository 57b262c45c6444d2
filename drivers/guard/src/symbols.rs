//! From a code address of a rank to its file, function and source line.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use framehop::{ExplicitModuleSectionInfo, Module};
use libc::pid_t;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use procfs::process::{MMapPath, MemoryMap};
use protocol::frame::{Frame, Owner, Source};

use crate::preloaded::{HEAP, RECORDER};
use crate::process;

/// How the files of MPI libraries start, those that programs call first.
const MPI_LIBRARIES: [&str; 2] = ["libmpi", "libopen-pal"];
/// How the files of runtimes and common libraries start, wherever they are installed.
const OTHER_LIBRARIES: [&str; 14] = [
    "ld-",
    "libc.",
    "libc-",
    "libc++",
    "libm.",
    "libstdc++",
    "libgcc",
    "libgfortran",
    "libgomp",
    "libasan",
    "libpython",
    "python",
    "libpetsc",
    "libhdf5",
];
/// Where the system's libraries are, and the sources that compilers inline into a program.
const SYSTEM_FOLDERS: [&str; 5] = ["/lib/", "/lib64/", "/usr/lib", "/usr/include/", "/rustc/"];
const LONGEST_NAME: usize = 160;

/// Keeps the files that it has parsed, since stacks are sampled again and again.
#[derive(Default)]
pub struct Symbols {
    maps: Vec<MemoryMap>,
    executable: Option<PathBuf>,
    binaries: HashMap<PathBuf, Option<Rc<Binary>>>,
}

impl Symbols {
    /// Learns where `process` has its files mapped. That stays known when the process has ended.
    pub fn read_maps(&mut self, process: pid_t) {
        let maps = process::maps(process);
        if !maps.is_empty() {
            self.executable = process::open(process).and_then(|process| process.exe().ok());
            self.maps = maps;
        }
    }

    pub fn is_mapped(&self, address: u64) -> bool {
        process::mapping(&self.maps, address).is_some()
    }

    /// The code at an address in the terms of the file at `path`, which need not be mapped.
    pub fn locate_in_file(&mut self, path: &Path, address: u64) -> Code {
        let binary = Binary::cached(&mut self.binaries, path);
        Code {
            address,
            function: binary
                .as_ref()
                .and_then(|binary| binary.function_at(address)),
            is_in_executable: Some(path) == self.executable.as_deref(),
            binary,
            ..Code::default()
        }
    }

    /// The code at `address`. For a return address, pass one less, which lies in the call.
    pub fn locate(&mut self, address: u64) -> Code {
        let in_file = process::mapping(&self.maps, address).and_then(|map| {
            let MMapPath::Path(path) = &map.pathname else {
                return None;
            };
            let binary = Binary::cached(&mut self.binaries, path)?;
            let address_in_file = binary.address_of(map.offset + (address - map.address.0))?;
            Some(Code {
                address: address_in_file,
                function: binary.function_at(address_in_file),
                is_in_executable: Some(path) == self.executable.as_ref(),
                mapped: map.address.0..map.address.1,
                base: address.wrapping_sub(address_in_file),
                binary: Some(binary),
            })
        });
        in_file.unwrap_or(Code {
            address,
            ..Code::default()
        })
    }
}

/// One instruction of a rank.
#[derive(Default)]
pub struct Code {
    /// In its file's own terms, so the same on every rank.
    pub address: u64,
    /// As the linker spells it.
    pub function: Option<&'static str>,
    pub is_in_executable: bool,
    binary: Option<Rc<Binary>>,
    mapped: Range<u64>,
    base: u64,
}

impl Code {
    fn path(&self) -> &Path {
        self.binary
            .as_ref()
            .map_or("".as_ref(), |binary| &binary.path)
    }

    /// The contents of its file.
    pub fn file(&self) -> Option<&'static [u8]> {
        Some(self.binary.as_ref()?.bytes)
    }

    pub fn is_recorder(&self) -> bool {
        RECORDER.is_at(self.path())
    }

    /// Whether it is in one of the libraries that the guard has preloaded.
    pub fn is_preloaded(&self) -> bool {
        self.is_recorder() || HEAP.is_at(self.path())
    }

    pub fn owner(&self) -> Owner {
        let name = process::file_name(self.path());
        let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let is_installed = !self.is_in_executable && is_in_system(&self.path().to_string_lossy());
        match () {
            () if is_among(&MPI_LIBRARIES) || self.is_recorder() => Owner::Mpi,
            () if is_installed || is_among(&OTHER_LIBRARIES) || self.is_preloaded() => {
                Owner::Library
            }
            () => Owner::Program,
        }
    }

    /// What an unwinder needs to step out of this code.
    pub fn module(&self) -> Option<Module<&'static [u8]>> {
        let sections = self.binary.as_ref()?.sections.clone();
        Some(Module::new(
            String::new(),
            self.mapped.clone(),
            self.base,
            sections,
        ))
    }

    /// The functions that were inlined here, innermost first, and then the one that holds them.
    /// They have source lines where the file has debugging information, which is slow to load.
    pub fn frames(&self) -> Vec<Frame> {
        let frame = |name: Option<&str>, source: Option<Source>| Frame {
            function: name.map_or(format!("{:#x}", self.address), |name| {
                let name = addr2line::demangle_auto(name.into(), None);
                name.chars().take(LONGEST_NAME).collect()
            }),
            object: process::file_name(self.path()).into(),
            owner: match (self.owner(), &source) {
                (Owner::Program, Some(source)) if is_in_system(&source.path) => Owner::Library,
                (owner, _) => owner,
            },
            source,
        };
        let debug = self.binary.as_ref().and_then(|binary| binary.debug_info());
        let mut found = debug.and_then(|debug| debug.find_frames(self.address).ok());
        let found = std::iter::from_fn(|| found.as_mut()?.next().ok()?);
        let mut frames: Vec<_> = found
            .map(|each| {
                let name = each.function.as_ref().and_then(|name| name.raw_name().ok());
                let source = each.location.and_then(|at| {
                    Some(Source {
                        path: at.file?.into(),
                        line: at.line?,
                    })
                });
                frame(name.as_deref().or(self.function), source)
            })
            .collect();
        if frames.is_empty() {
            frames.push(frame(self.function, None));
        }
        frames
    }
}

fn is_in_system(path: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) || path.contains("/include/c++/")
}

/// What unwinding and naming need from one ELF file.
struct Binary {
    path: PathBuf,
    bytes: &'static [u8],
    sections: ExplicitModuleSectionInfo<&'static [u8]>,
    /// Each segment's range in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    functions: Vec<(Range<u64>, &'static str)>,
    debug_info: OnceCell<Option<addr2line::Loader>>,
}

impl Binary {
    fn cached(cache: &mut HashMap<PathBuf, Option<Rc<Self>>>, path: &Path) -> Option<Rc<Self>> {
        let read = || Self::read(path).map(Rc::new);
        cache.entry(path.into()).or_insert_with(read).clone()
    }

    fn contents(path: &Path) -> Option<&'static [u8]> {
        if let Some(library) = [&RECORDER, &HEAP]
            .iter()
            .find(|library| library.is_at(path))
        {
            return Some(library.bytes);
        }
        // SAFETY: the file is the code of a running process, which the system keeps from changing
        // as far as it does for that process. It is only parsed, with every access checked.
        let bytes = unsafe { memmap2::Mmap::map(&File::open(path).ok()?) }.ok()?;
        Some(Box::leak(Box::new(bytes)))
    }

    fn read(path: &Path) -> Option<Self> {
        let bytes = Self::contents(path)?;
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
            path: path.into(),
            bytes,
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
            debug_info: OnceCell::new(),
        })
    }

    fn address_of(&self, offset: u64) -> Option<u64> {
        let (range, start) = self
            .segments
            .iter()
            .find(|(range, _)| range.contains(&offset))?;
        Some(start + (offset - range.start))
    }

    fn function_at(&self, address: u64) -> Option<&'static str> {
        let names = self
            .functions
            .iter()
            .filter(|(range, _)| range.contains(&address));
        // Of a function's names the shortest is the public one: `free`, and not `__libc_free`.
        names
            .map(|function| function.1)
            .min_by_key(|name| name.len())
    }

    fn debug_info(&self) -> Option<&addr2line::Loader> {
        self.debug_info
            .get_or_init(|| addr2line::Loader::new(&self.path).ok())
            .as_ref()
    }
}
