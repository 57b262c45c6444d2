//! Settings of the MPI library that must be made before it starts.
#![allow(unsafe_code)]

/// Open MPI 4.1 rewrites the gaps between small pieces of a collective write without a lock, and so
/// undoes other ranks' pieces. Call this before any thread of ours starts.
pub fn keep_writes_whole() {
    const SIEVING: &str = "OMPI_MCA_fbtl_posix_write_datasieving";
    if std::env::var_os(SIEVING).is_none() {
        // SAFETY: no other thread reads the environment before MPI starts.
        unsafe { std::env::set_var(SIEVING, "0") };
    }
}
