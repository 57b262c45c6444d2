//! What differs between MPI libraries' binary interfaces. No `mpi.h` is needed.

use std::ffi::{CStr, CString};

use calls::element::OPERATORS;

use crate::loader;

/// A pointer in Open MPI, and 32 bits in MPICH and its relatives.
pub type Handle = usize;

/// Room for any library's `MPI_Status`.
pub type StatusWords = [u64; 3];

#[derive(Clone, Copy)]
pub struct Abi {
    pub family: Family,
    pub handle_size: usize,
    pub status_size: usize,
    pub any_source: i32,
    pub proc_null: i32,
    pub in_place: usize,
    pub status_ignore: usize,
    pub truncation_class: i32,
    /// The combiner of a predefined type. Those of duplicates and contiguous types follow it.
    pub combiner_named: i32,
    pub world: Handle,
    pub this_process: Handle,
    pub comm_null: Handle,
    pub datatype_null: Handle,
    pub request_null: Handle,
    pub errors_are_fatal: Handle,
    pub operators: [Handle; OPERATORS.len()],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    OpenMpi,
    /// Also Intel MPI, MVAPICH and Cray's.
    Mpich,
}

/// These are alike in both families.
pub const ANY_TAG: i32 = -1;
pub const THREAD_MULTIPLE: i32 = 3;

#[derive(Clone, Copy)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub bytes: u64,
    pub is_cancelled: bool,
}

impl Abi {
    /// `version` is the library's own description.
    pub fn detect(version: &str) -> Option<Self> {
        let is_mpich = ["MPICH", "Intel(R) MPI", "MVAPICH"]
            .iter()
            .any(|name| version.contains(name));
        // MPI 5's standard interface has other handles, whichever library is behind it.
        let library =
            loader::module_of(loader::next(c"PMPI_Comm_f2c").or(loader::next(c"PMPI_Comm_size"))?)?;
        if library.file_name().starts_with(b"libmpi_abi") {
            return None;
        }
        if is_mpich {
            Some(Self::mpich())
        } else {
            Self::open_mpi()
        }
    }

    fn open_mpi() -> Option<Self> {
        let handle = |name: &CStr| loader::variable(name);
        let operator = |name: &str| {
            handle(&CString::new(format!("ompi_mpi_op_{}", name.to_lowercase())).ok()?)
        };
        Some(Self {
            family: Family::OpenMpi,
            handle_size: 8,
            status_size: 24,
            any_source: -1,
            proc_null: -2,
            in_place: 1,
            status_ignore: 0,
            truncation_class: 15,
            combiner_named: 0,
            world: handle(c"ompi_mpi_comm_world")?,
            this_process: handle(c"ompi_mpi_comm_self")?,
            comm_null: handle(c"ompi_mpi_comm_null")?,
            datatype_null: handle(c"ompi_mpi_datatype_null")?,
            request_null: handle(c"ompi_request_null")?,
            errors_are_fatal: handle(c"ompi_mpi_errors_are_fatal")?,
            operators: OPERATORS.map(|name| operator(name).unwrap_or(0)),
        })
    }

    fn mpich() -> Self {
        Self {
            family: Family::Mpich,
            handle_size: 4,
            status_size: 20,
            any_source: -2,
            proc_null: -1,
            in_place: usize::MAX,
            status_ignore: 1,
            truncation_class: 14,
            combiner_named: 1,
            world: 0x4400_0000,
            this_process: 0x4400_0001,
            comm_null: 0x0400_0000,
            datatype_null: 0x0c00_0000,
            request_null: 0x2c00_0000,
            errors_are_fatal: 0x5400_0000,
            operators: std::array::from_fn(|at| 0x5800_0001 + at),
        }
    }

    /// The handle in an argument, whose upper half may be anything in a 32-bit family.
    #[inline(always)]
    pub fn handle(&self, word: usize) -> Handle {
        if self.handle_size == 8 {
            word
        } else {
            word as u32 as Handle
        }
    }

    /// Decodes a status, given its 32-bit fields.
    #[inline(always)]
    pub fn status(&self, field: impl Fn(usize) -> u32) -> Status {
        let join = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        match self.family {
            Family::OpenMpi => Status {
                source: field(0) as i32,
                tag: field(1) as i32,
                is_cancelled: field(3) != 0,
                bytes: join(field(4), field(5)),
            },
            Family::Mpich => Status {
                bytes: join(field(0), field(1) >> 1),
                is_cancelled: field(1) & 1 != 0,
                source: field(2) as i32,
                tag: field(3) as i32,
            },
        }
    }
}
