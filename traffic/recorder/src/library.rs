//! The recorder's own questions to the MPI library. None of them involves another rank.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::OnceLock;

use crate::abi::{Abi, Family, Handle};
use crate::loader;

/// Calls a function of the library with words and pointers; `None` if it is missing or fails.
macro_rules! ask {
    ($name:literal $(, $argument:expr)*) => {{
        static FUNCTION: OnceLock<Option<usize>> = OnceLock::new();
        let function = *FUNCTION.get_or_init(|| loader::next($name));
        function.and_then(|function| call(function, &[$($argument as usize),*]))
    }};
}

fn call(function: usize, arguments: &[usize]) -> Option<()> {
    type W = usize;
    let mut w = [0; 7];
    w[..arguments.len()].copy_from_slice(arguments);
    // SAFETY: each use below gives the arguments that the MPI standard lays down for its function.
    let status = unsafe {
        let function =
            std::mem::transmute::<W, unsafe extern "C" fn(W, W, W, W, W, W, W) -> i32>(function);
        function(w[0], w[1], w[2], w[3], w[4], w[5], w[6])
    };
    (status == 0).then_some(())
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

pub fn version() -> Option<String> {
    let (mut version, mut length) = (vec![0u8; 1 << 14], 0i32);
    ask!(
        c"PMPI_Get_library_version",
        version.as_mut_ptr(),
        &raw mut length
    )?;
    Some(text(&version))
}

pub fn thread_level() -> Option<i32> {
    let mut level = 0;
    ask!(c"PMPI_Query_thread", &raw mut level).map(|()| level)
}

pub fn rank_and_size(comm: Handle) -> Option<(u32, u32)> {
    let (mut rank, mut size) = (0, 0);
    ask!(c"PMPI_Comm_rank", comm, &raw mut rank)?;
    ask!(c"PMPI_Comm_size", comm, &raw mut size)?;
    Some((rank, size))
}

/// The world ranks of a communicator's own group, and of its remote group if it has one.
/// `None` if a member is not of this world.
pub fn members(abi: &Abi, comm: Handle) -> Option<(Vec<u32>, Option<Vec<u32>>)> {
    let in_world = |mut group: Handle| {
        let (mut world, mut size): (Handle, u32) = (0, 0);
        ask!(c"PMPI_Comm_group", abi.world, &raw mut world)?;
        ask!(c"PMPI_Group_size", group, &raw mut size)?;
        let (ranks, mut translated): (Vec<u32>, _) =
            ((0..size).collect(), vec![0i32; size as usize]);
        ask!(
            c"PMPI_Group_translate_ranks",
            group,
            size,
            ranks.as_ptr(),
            world,
            translated.as_mut_ptr()
        )?;
        ask!(c"PMPI_Group_free", &raw mut group)?;
        ask!(c"PMPI_Group_free", &raw mut world)?;
        translated
            .into_iter()
            .map(|rank| rank.try_into().ok())
            .collect::<Option<Vec<u32>>>()
    };
    let (mut own, mut remote, mut is_inter): (Handle, Handle, i32) = (0, 0, 0);
    ask!(c"PMPI_Comm_test_inter", comm, &raw mut is_inter)?;
    ask!(c"PMPI_Comm_group", comm, &raw mut own)?;
    let own = in_world(own)?;
    if is_inter == 0 {
        return Some((own, None));
    }
    ask!(c"PMPI_Comm_remote_group", comm, &raw mut remote)?;
    Some((own, Some(in_world(remote)?)))
}

/// A datatype's measures, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Extents {
    pub size: i64,
    pub extent: i64,
    pub true_start: i64,
    pub true_extent: i64,
}

pub fn extents(datatype: Handle) -> Option<Extents> {
    let (mut found, mut start) = (Extents::default(), 0i64);
    ask!(c"PMPI_Type_size_x", datatype, &raw mut found.size)?;
    ask!(
        c"PMPI_Type_get_extent_x",
        datatype,
        &raw mut start,
        &raw mut found.extent
    )?;
    ask!(
        c"PMPI_Type_get_true_extent_x",
        datatype,
        &raw mut found.true_start,
        &raw mut found.true_extent
    )?;
    Some(found)
}

/// How a datatype was made, and how many arguments of each kind that took.
#[derive(Clone, Copy, Default)]
pub struct Envelope {
    pub combiner: i32,
    pub integers: usize,
    pub addresses: usize,
    pub datatypes: usize,
}

/// `None` for a type made with large counts.
pub fn envelope(datatype: Handle) -> Option<Envelope> {
    let (mut found, mut large) = (Envelope::default(), 0usize);
    let Envelope {
        combiner,
        integers,
        addresses,
        datatypes,
    } = &mut found;
    let [integers, addresses, datatypes] = [integers, addresses, datatypes].map(std::ptr::from_mut);
    let combiner = std::ptr::from_mut(combiner);
    // The older function is a fatal error on such a type.
    ask!(
        c"PMPI_Type_get_envelope_c",
        datatype,
        integers,
        addresses,
        &raw mut large,
        datatypes,
        combiner
    )
    .or_else(|| {
        ask!(
            c"PMPI_Type_get_envelope",
            datatype,
            integers,
            addresses,
            datatypes,
            combiner
        )
    })?;
    (large == 0).then_some(found)
}

/// The integers, addresses and datatypes that a type was made from. Derived ones must be freed.
pub fn contents(
    abi: &Abi,
    datatype: Handle,
    envelope: Envelope,
) -> Option<(Vec<i32>, Vec<isize>, Vec<Handle>)> {
    let Envelope {
        integers,
        addresses,
        datatypes,
        ..
    } = envelope;
    let (mut ints, mut aints) = (vec![0i32; integers], vec![0isize; addresses]);
    let mut types: Vec<Handle> = vec![0; datatypes];
    ask!(
        c"PMPI_Type_get_contents",
        datatype,
        integers,
        addresses,
        datatypes,
        ints.as_mut_ptr(),
        aints.as_mut_ptr(),
        types.as_mut_ptr()
    )?;
    if abi.handle_size == 4 {
        let halves: &[u32] = bytemuck::cast_slice(&types);
        types = halves[..datatypes]
            .iter()
            .map(|&half| half as Handle)
            .collect();
    }
    Some((ints, aints, types))
}

/// In the units of the file's view.
pub fn file_position(file: usize) -> Option<i64> {
    let mut position = 0;
    ask!(c"PMPI_File_get_position", file, &raw mut position).map(|()| position)
}

/// The keys and values of an `MPI_Info` in turn, each followed by a zero.
pub fn hints(abi: &Abi, info: Handle) -> Option<String> {
    let null = match abi.family {
        Family::OpenMpi => loader::variable(c"ompi_mpi_info_null")?,
        Family::Mpich => 0x1c00_0000,
    };
    let (mut count, mut all) = (0u32, String::new());
    (info != null && info != 0).then(|| ask!(c"PMPI_Info_get_nkeys", info, &raw mut count))??;
    for at in 0..count {
        let (mut key, mut value, mut is_set) = ([0u8; 256], [0u8; 64], 0i32);
        ask!(c"PMPI_Info_get_nthkey", info, at, key.as_mut_ptr())?;
        ask!(
            c"PMPI_Info_get",
            info,
            key.as_ptr(),
            value.len() - 1,
            value.as_mut_ptr(),
            &raw mut is_set
        )?;
        all += &format!("{}\0{}\0", text(&key), text(&value));
    }
    Some(all)
}

pub fn free_datatype(mut datatype: Handle) {
    ask!(c"PMPI_Type_free", &raw mut datatype);
}

pub fn datatype_name(datatype: Handle) -> Option<String> {
    let (mut name, mut length) = ([0u8; 256], 0i32);
    ask!(
        c"PMPI_Type_get_name",
        datatype,
        name.as_mut_ptr(),
        &raw mut length
    )?;
    Some(text(&name))
}

/// Fills `packed`, which has the size of `count` items.
pub fn pack(
    abi: &Abi,
    address: usize,
    count: u64,
    datatype: Handle,
    packed: &mut [u8],
) -> Option<()> {
    let mut position = 0u32;
    ask!(
        c"PMPI_Pack",
        address,
        count,
        datatype,
        packed.as_mut_ptr(),
        packed.len(),
        &raw mut position,
        abi.this_process
    )?;
    (position as usize == packed.len()).then_some(())
}

/// The class of an error code, and the library's words for it.
pub fn describe_error(code: i32) -> Option<(i32, String)> {
    let (mut class, mut words, mut length) = (0, [0u8; 4096], 0i32);
    ask!(c"PMPI_Error_class", code, &raw mut class)?;
    ask!(
        c"PMPI_Error_string",
        class,
        words.as_mut_ptr(),
        &raw mut length
    )?;
    Some((class, text(&words)))
}

/// Gets the communicator, the error code and, in Open MPI, the name of the failed function.
pub type ErrorHandler = unsafe extern "C" fn(*mut Handle, *mut i32, usize);

pub fn create_error_handler(function: ErrorHandler) -> Option<Handle> {
    let mut handler: Handle = 0;
    ask!(c"PMPI_Comm_create_errhandler", function, &raw mut handler).map(|()| handler)
}

/// The handle only identifies the handler; its reference has been given back.
pub fn error_handler(comm: Handle) -> Option<Handle> {
    let mut reference: Handle = 0;
    ask!(c"PMPI_Comm_get_errhandler", comm, &raw mut reference)?;
    let handler = reference;
    ask!(c"PMPI_Errhandler_free", &raw mut reference).map(|()| handler)
}

pub fn set_error_handler(comm: Handle, handler: Handle) {
    ask!(c"PMPI_Comm_set_errhandler", comm, handler);
}

/// Does what `MPI_ERRORS_ARE_FATAL` does, with the arguments of an `ErrorHandler`.
///
/// # Safety
/// The pointers are those that the library gave to the handler.
pub unsafe fn fail(abi: &Abi, comm: *mut Handle, code: *mut i32, function: usize) {
    // Open MPI's own handler names the function that failed, where the portable way would name ours.
    if abi.family == Family::OpenMpi {
        ask!(
            c"ompi_mpi_errors_are_fatal_comm_handler",
            comm,
            code,
            function
        );
    }
    // SAFETY: the library's handle and code, of the family's size.
    let (comm, code) = unsafe {
        match abi.family {
            Family::OpenMpi => (*comm, *code),
            Family::Mpich => (*comm.cast::<u32>() as Handle, *code),
        }
    };
    set_error_handler(comm, abi.errors_are_fatal);
    ask!(c"PMPI_Comm_call_errhandler", comm, code);
}
