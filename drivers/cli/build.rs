//! Makes the solver find, at run time, the PETSc and MPI that it was built against.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let Ok(folders) = std::env::var("DEP_PETSC_RPATH") {
        println!("cargo::rustc-link-arg-bin=shakedown-solver=-Wl,-rpath,{folders}");
    }
}
