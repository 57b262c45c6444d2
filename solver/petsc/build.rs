//! Generates bindings for the PETSc that pkg-config finds, since its types differ between builds.

use std::env;
use std::path::PathBuf;

fn main() {
    let find = |name| {
        pkg_config::Config::new()
            .atleast_version("3.17")
            .probe(name)
    };
    let petsc = find("PETSc")
        .or_else(|_| find("petsc"))
        .expect("PETSc 3.17 or later is on PKG_CONFIG_PATH");
    let mpi = build_probe_mpi::probe().expect("mpicc is on PATH");
    let includes = petsc.include_paths.iter().chain(&mpi.include_paths);
    bindgen::builder()
        .header_contents("petsc.rs.h", "#include <petscksp.h>\n#include <petsc/private/vecimpl.h>\n")
        .clang_args(includes.map(|path| format!("-I{}", path.display())))
        .allowlist_function("(KSP|PC|Mat|Vec)[A-Z].*")
        .allowlist_function("Petsc(Initialize|Finalize|SetFPTrap|PushErrorHandler|ErrorMessage|GetVersionNumber|Options.*|LogStage.*|Container.*|Object(Compose|Query))")
        .allowlist_var("PETSC_COMM_WORLD")
        .allowlist_type("_p_Vec")
        .blocklist_type("MPI_Comm|ompi_communicator_t")
        .raw_line("use mpi::ffi::MPI_Comm;")
        .prepend_enum_name(false)
        .layout_tests(false)
        .generate_comments(false)
        .formatter(bindgen::Formatter::None)
        .generate()
        .expect("PETSc's headers parse")
        .write_to_file(PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo")).join("bindings.rs"))
        .expect("OUT_DIR is writable");
    let folders =
        env::join_paths(petsc.link_paths.iter().chain(&mpi.lib_paths)).expect("plain folder names");
    println!("cargo::metadata=rpath={}", folders.to_string_lossy());
}
