//! The sizes at which the MPI library or the network is known to change its ways.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::{fs, mem, ptr};

use mpi::ffi;

/// Control variables of the MPI tool interface that hold a size in bytes.
const EAGER_LIMITS: &[&CStr] = &[
    c"btl_vader_eager_limit",
    c"btl_vader_max_inline_send",
    c"btl_sm_eager_limit",
    c"btl_sm_max_inline_send",
    c"btl_tcp_eager_limit",
    c"btl_openib_eager_limit",
    c"btl_ofi_eager_limit",
    c"MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE",
    c"MPIR_CVAR_CH4_IPC_CMA_P2P_THRESHOLD",
    c"MPIR_CVAR_CH4_IPC_XPMEM_P2P_THRESHOLD",
    c"MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD",
    c"MPIR_CVAR_CH4_OFI_EAGER_MAX_MSG_SIZE",
    c"MPIR_CVAR_CH3_EAGER_MAX_MSG_SIZE",
    c"MPIR_CVAR_NEMESIS_SHM_EAGER_MAX_SZ",
];

/// Limits that the tool interface does not show.
const EAGER_SETTINGS: [&str; 3] = [
    "UCX_RNDV_THRESH",
    "FI_OFI_RXM_SAR_LIMIT",
    "PSM2_MQ_RNDV_HFI_THRESH",
];

/// A limit counts headers, which take up to this many bytes.
const HEADERS: usize = 160;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Such as "the MTU of eth0".
    pub name: String,
    pub bytes: usize,
    pub eager: bool,
}

/// The limits of this rank's library and, if messages leave the host, of its ports.
pub fn known(between_hosts: bool) -> Vec<Limit> {
    let settings = EAGER_SETTINGS.iter().filter_map(|name| {
        let sizes: protocol::traffic::Sizes = std::env::var(name).ok()?.parse().ok()?;
        Some((name.to_string(), sizes.max as usize))
    });
    let eager = settings.chain(library_limits()).map(|(name, bytes)| Limit {
        name: format!("the eager limit {name}"),
        bytes,
        eager: true,
    });
    let ports = fs::read_dir("/sys/class/net")
        .into_iter()
        .flatten()
        .flatten();
    let mtus = ports.filter(|_| between_hosts).filter_map(|port| {
        let read = |file| fs::read_to_string(port.path().join(file)).ok();
        read("operstate").filter(|state| state.trim() == "up")?;
        Some(Limit {
            name: format!("the MTU of {}", port.file_name().display()),
            bytes: read("mtu")?.trim().parse().ok()?,
            eager: false,
        })
    });
    eager.chain(mtus).collect()
}

/// The limit that blocks of `bytes` are the first to pass: alone, or as collectives join and split them.
pub fn at(limits: &[Limit], bytes: usize, ranks: usize) -> Option<&Limit> {
    let passes = |message: usize, slack: usize| {
        (limits.iter()).find(|limit| {
            let headers = HEADERS.min(limit.bytes / 4);
            (limit.bytes - headers..=limit.bytes + slack).contains(&message)
        })
    };
    (passes(bytes, 4).or_else(|| passes(bytes * ranks, 4 * ranks)))
        .or_else(|| passes(bytes / ranks, 4))
}

/// The tool interface is never ended: MPICH would free the settings that it is still using.
fn library_limits() -> Vec<(String, usize)> {
    let mut provided = 0;
    // SAFETY: the tool interface may be started at any time.
    if unsafe { ffi::MPI_T_init_thread(ffi::RSMPI_THREAD_FUNNELED, &mut provided) } != 0 {
        return Vec::new();
    }
    let read = |name: &&CStr| Some((name.to_string_lossy().into_owned(), control_variable(name)?));
    EAGER_LIMITS.iter().filter_map(read).collect()
}

/// Each of the variables is one int or one size_t.
fn control_variable(name: &CStr) -> Option<usize> {
    const _: () = assert!(cfg!(target_endian = "little"));
    let (mut index, mut count, mut value): (c_int, c_int, u64) = (0, 0, 0);
    let succeeds = |code: c_int| (code == 0).then_some(());
    // SAFETY: the pointers are to live locals, and `value` holds one integer of any width. A null
    // handle is valid until the library sets it.
    unsafe {
        let mut handle = mem::zeroed();
        succeeds(ffi::MPI_T_cvar_get_index(name.as_ptr(), &mut index))?;
        succeeds(ffi::MPI_T_cvar_handle_alloc(
            index,
            ptr::null_mut(),
            &mut handle,
            &mut count,
        ))?;
        let read = (count == 1).then(|| ffi::MPI_T_cvar_read(handle, (&raw mut value).cast()));
        ffi::MPI_T_cvar_handle_free(&mut handle);
        succeeds(read?)?;
    }
    // Zero and minus one stand for "not in use".
    (1..1 << 31).contains(&value).then_some(value as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_explains_only_the_sizes_beside_it() {
        let limits = [Limit {
            name: "eager".into(),
            bytes: 4096,
            eager: true,
        }];
        for (bytes, explained) in [
            (4041, true),
            (4097, true),
            (1011, true),
            (16164, true),
            (6001, false),
            (3000, false),
        ] {
            assert_eq!(at(&limits, bytes, 4).is_some(), explained, "{bytes}");
        }
    }
}
