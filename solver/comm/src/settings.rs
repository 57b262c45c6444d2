//! Settings of the libraries that must be made before they start.
#![allow(unsafe_code)]

const FOR_FILES: [(&str, &str); 2] = [
    // Open MPI 4.1 rewrites the gaps between small pieces of a collective write without a lock, and
    // so undoes other ranks' pieces.
    ("OMPI_MCA_fbtl_posix_write_datasieving", "0"),
    // Many parallel file systems refuse locks, and a checkpoint is whole before it gets its name.
    ("HDF5_USE_FILE_LOCKING", "FALSE"),
];

/// Leaves alone what the user has set. Call this before any thread of ours starts.
pub fn prepare_for_files() {
    for (name, value) in FOR_FILES {
        if std::env::var_os(name).is_none() {
            // SAFETY: no other thread reads the environment before MPI starts.
            unsafe { std::env::set_var(name, value) };
        }
    }
}
