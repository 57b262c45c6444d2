//! Builds the libraries that the guard preloads, so that they travel inside the executable:
//! `cargo install` installs nothing else, and stable Cargo has no dependencies on shared libraries.

use std::env::var_os;
use std::path::PathBuf;
use std::process::Command;

fn main() {
    let variable = |name| var_os(name).expect("Cargo sets it");
    let root = PathBuf::from(variable("CARGO_MANIFEST_DIR")).join("../..");
    let (folder, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["build", "--quiet", "--locked", "--profile", "preloaded"]);
    cargo.args([
        "--package",
        "shakedown-recorder",
        "--package",
        "shakedown-heap",
    ]);
    cargo
        .arg("--target")
        .arg(&target)
        .arg("--target-dir")
        .arg(&folder);
    // Clippy's wrapper would lint them again.
    cargo
        .current_dir(&root)
        .env_remove("RUSTC_WORKSPACE_WRAPPER");
    assert!(
        cargo.status().is_ok_and(|status| status.success()),
        "the recorder did not build"
    );

    let built = folder.join(target).join("preloaded");
    println!("cargo::rustc-env=PRELOADED_LIBRARIES={}", built.display());
    // Cargo lists each library's sources in a rule for Make, with spaces escaped.
    for name in ["libshakedown_recorder.d", "libshakedown_heap.d"] {
        let rule = std::fs::read_to_string(built.join(name)).expect("Cargo writes it");
        for source in rule.replace("\\ ", "\0").split_whitespace().skip(1) {
            println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
        }
    }
}
