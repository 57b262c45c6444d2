//! Compiles the table of mpi.h's constants, against the library that the `mpi` crate finds.

fn main() {
    const SOURCE: &str = "src/replay/constants.c";
    println!("cargo:rerun-if-changed={SOURCE}");
    let library = build_probe_mpi::probe().expect("mpi-sys has found an MPI library");
    let mut build = cc::Build::new();
    match library.mpicc {
        Some(mpicc) => build.compiler(mpicc),
        None => build.includes(library.include_paths),
    };
    build.file(SOURCE).compile("constants");
}
