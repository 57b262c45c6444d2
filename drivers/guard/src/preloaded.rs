//! The libraries that travel inside the executable, and reach a rank as files in memory.

use std::path::Path;

pub struct Library {
    /// The name of its file in memory.
    pub name: &'static str,
    pub bytes: &'static [u8],
}

/// ELF files are parsed in place, which needs them aligned.
#[repr(align(8))]
struct Aligned<T: ?Sized>(T);

macro_rules! library {
    ($name:literal) => {{
        const BYTES: &Aligned<[u8]> = &Aligned(*include_bytes!(concat!(
            env!("PRELOADED_LIBRARIES"),
            "/lib",
            $name,
            ".so"
        )));
        Library {
            name: $name,
            bytes: &BYTES.0,
        }
    }};
}

pub static RECORDER: Library = library!("shakedown_recorder");
pub static HEAP: Library = library!("shakedown_heap");

impl Library {
    /// Whether `path`, from a process's memory map, is this library. Such a path cannot be opened.
    pub fn is_at(&self, path: &Path) -> bool {
        let name = path.to_str().and_then(|path| path.strip_prefix("/memfd:"));
        name.is_some_and(|name| name.starts_with(self.name))
    }
}
