//! Asks the dynamic loader for symbols and for the files that hold addresses.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A loaded executable or library.
pub struct Module {
    /// Empty for the executable.
    pub path: CString,
    /// Added to the file's addresses when it was loaded.
    pub load_offset: usize,
}

impl Module {
    pub fn file_name(&self) -> &[u8] {
        let path = self.path.to_bytes();
        path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
    }
}

type Visitor<'a> =
    dyn FnMut(&CStr, usize, &mut dyn Iterator<Item = Range<usize>>) -> ControlFlow<()> + 'a;

/// Gives `visit` each module's path, load offset and segments.
fn each_module(mut visit: &mut Visitor) {
    unsafe extern "C" fn step(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one module, and `visit` is the pointer given below.
        unsafe {
            let (info, visit) = (&*info, &mut *visit.cast::<&mut Visitor>());
            let load_offset = info.dlpi_addr as usize;
            let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let mut segments = headers
                .iter()
                .filter(|header| header.p_type == libc::PT_LOAD)
                .map(|header| {
                    let start = load_offset + header.p_vaddr as usize;
                    start..start + header.p_memsz as usize
                });
            visit(CStr::from_ptr(info.dlpi_name), load_offset, &mut segments)
                .is_break()
                .into()
        }
    }
    // SAFETY: `step` has the type that the loader expects, and `visit` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
}

pub fn module_of(address: usize) -> Option<Module> {
    let mut found = None;
    each_module(&mut |path, load_offset, segments| {
        for segment in segments {
            if segment.contains(&address) {
                found = Some(Module {
                    path: path.into(),
                    load_offset,
                });
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    });
    found
}

fn symbol(handle: *mut c_void, name: &CStr) -> Option<usize> {
    // SAFETY: the handle is a pseudo-handle or came from `dlopen`, and is never closed.
    let address = unsafe { libc::dlsym(handle, name.as_ptr()) };
    if address.is_null() {
        // SAFETY: it only clears the error, which the program must not find.
        unsafe { libc::dlerror() };
    }
    (!address.is_null()).then_some(address as usize)
}

/// The definition that the program would have called without the recorder.
pub fn next(name: &CStr) -> Option<usize> {
    symbol(libc::RTLD_NEXT, name).or_else(|| symbol(private_library()?, name))
}

/// A variable, which the executable may have copied out of its library.
pub fn variable(name: &CStr) -> Option<usize> {
    symbol(libc::RTLD_DEFAULT, name).or_else(|| next(name))
}

/// The MPI library where it was loaded for one module only, as Python loads it for mpi4py.
fn private_library() -> Option<*mut c_void> {
    static HANDLE: AtomicUsize = AtomicUsize::new(0);
    if HANDLE.load(Relaxed) == 0 {
        let own = module_of(private_library as fn() -> _ as usize)?.load_offset;
        let mut paths = Vec::new();
        each_module(&mut |path, _, _| {
            paths.push(path.to_owned());
            ControlFlow::Continue(())
        });
        let has_mpi = |handle: &*mut c_void| {
            let init = symbol(*handle, c"MPI_Init").and_then(module_of);
            init.is_some_and(|module| module.load_offset != own)
        };
        // SAFETY: with `RTLD_NOLOAD` nothing is loaded, so no code runs.
        let open = |path: &CString| unsafe {
            libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD)
        };
        let handle = paths
            .iter()
            .map(open)
            .filter(|handle| !handle.is_null())
            .find(has_mpi)?;
        HANDLE.store(handle as usize, Relaxed);
    }
    Some(HANDLE.load(Relaxed) as *mut c_void)
}
