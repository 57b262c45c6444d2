//! The sizes at which the MPI library or the network is known to change its ways.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::ffi::{CStr, c_int};
use std::{mem, ptr};

use itertools::Itertools;
use mpi::ffi;

use crate::control::Control;
use crate::maps::mapped_files;
use crate::tcp::Connections;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Transport {
    /// Open MPI's own shared memory.
    OpenMpiShared,
    /// Whatever carries messages within a host.
    WithinHost,
    /// Whatever carries them between hosts.
    BetweenHosts,
    Tcp,
    /// A network other than TCP.
    Fabric,
    Ucx,
}

/// Control variables of the MPI tool interface that hold a size in bytes. The library shows them
/// whether it uses their transport or not.
#[rustfmt::skip]
const EAGER_LIMITS: &[(&CStr, Transport)] = &[
    (c"btl_vader_eager_limit",                    Transport::OpenMpiShared),
    (c"btl_vader_max_inline_send",                Transport::OpenMpiShared),
    (c"btl_sm_eager_limit",                       Transport::OpenMpiShared),
    (c"btl_sm_max_inline_send",                   Transport::OpenMpiShared),
    (c"btl_tcp_eager_limit",                      Transport::Tcp),
    (c"btl_openib_eager_limit",                   Transport::Fabric),
    (c"btl_ofi_eager_limit",                      Transport::Fabric),
    (c"MPIR_CVAR_CH4_SHM_POSIX_IQUEUE_CELL_SIZE", Transport::WithinHost),
    (c"MPIR_CVAR_CH4_IPC_CMA_P2P_THRESHOLD",      Transport::WithinHost),
    (c"MPIR_CVAR_CH4_IPC_XPMEM_P2P_THRESHOLD",    Transport::WithinHost),
    (c"MPIR_CVAR_CH4_OFI_EAGER_THRESHOLD",        Transport::BetweenHosts),
    (c"MPIR_CVAR_CH4_OFI_EAGER_MAX_MSG_SIZE",     Transport::BetweenHosts),
    (c"MPIR_CVAR_CH3_EAGER_MAX_MSG_SIZE",         Transport::BetweenHosts),
    (c"MPIR_CVAR_NEMESIS_SHM_EAGER_MAX_SZ",       Transport::WithinHost),
];

/// Environment variables with limits that the tool interface does not show.
const EAGER_SETTINGS: [(&str, Transport); 3] = [
    ("UCX_RNDV_THRESH", Transport::Ucx),
    ("FI_OFI_RXM_SAR_LIMIT", Transport::BetweenHosts),
    ("PSM2_MQ_RNDV_HFI_THRESH", Transport::Fabric),
];

/// Finding a cliff takes more TCP segments than this, and the connection to the launcher fewer.
const TCP_IN_USE: u64 = 100;

/// A limit counts headers, which take up to this many bytes.
const HEADERS: usize = 160;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    /// Such as "the eager limit btl_tcp_eager_limit".
    pub name: String,
    pub bytes: usize,
    pub eager: bool,
}

/// The limits of the transports that this rank uses. They are read when the first cliff needs explaining.
pub struct Limits {
    at_start: Connections,
    known: OnceCell<Vec<Limit>>,
}

impl Limits {
    pub fn new() -> Self {
        Self {
            at_start: Connections::now(),
            known: OnceCell::new(),
        }
    }

    pub fn at(&self, bytes: usize, job: &Control) -> Option<&Limit> {
        let known = self.known.get_or_init(|| self.read(job));
        at(known, bytes, job.ranks as usize)
    }

    fn read(&self, job: &Control) -> Vec<Limit> {
        let tcp = Connections::now().since(&self.at_start);
        let uses_tcp = tcp.sent > TCP_IN_USE;
        let is_used = |transport| match transport {
            // A rank maps its own segment in any case, and others only to send through them.
            Transport::OpenMpiShared => mapped_files(&["vader_segment", "sm_segment"]).len() > 1,
            Transport::WithinHost => job.ranks > job.nodes,
            Transport::BetweenHosts => job.nodes > 1,
            Transport::Tcp => uses_tcp,
            Transport::Fabric => job.nodes > 1 && !uses_tcp,
            Transport::Ucx => !mapped_files(&["libucp"]).is_empty(),
        };
        let settings = EAGER_SETTINGS.iter().filter(|row| is_used(row.1));
        let settings = settings.filter_map(|(name, _)| {
            let sizes: protocol::traffic::Sizes = std::env::var(name).ok()?.parse().ok()?;
            Some((name.to_string(), sizes.max as usize))
        });
        let variables = EAGER_LIMITS.iter().filter(|row| is_used(row.1));
        let variables = library_limits(&variables.map(|row| row.0).collect_vec());
        let eager = settings.chain(variables).map(|(name, bytes)| Limit {
            name: format!("the eager limit {name}"),
            bytes,
            eager: true,
        });
        let mtus = tcp.mtus.iter().filter(|_| uses_tcp).map(|&bytes| Limit {
            name: "the MTU".into(),
            bytes: bytes as usize,
            eager: false,
        });
        eager.chain(mtus).collect()
    }
}

/// The limit that blocks of `bytes` are the first to pass: alone, or as collectives join and split them.
fn at(limits: &[Limit], bytes: usize, ranks: usize) -> Option<&Limit> {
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
fn library_limits(names: &[&CStr]) -> Vec<(String, usize)> {
    let mut provided = 0;
    // SAFETY: the tool interface may be started at any time.
    if unsafe { ffi::MPI_T_init_thread(ffi::RSMPI_THREAD_FUNNELED, &mut provided) } != 0 {
        return Vec::new();
    }
    let read = |name: &&CStr| Some((name.to_string_lossy().into_owned(), control_variable(name)?));
    names.iter().filter_map(read).collect()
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
