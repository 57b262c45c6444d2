//! The command line itself.

use std::fs;

use shakedown_tests::Scratch;

#[test]
fn help_is_answered_without_mpi() {
    let ran = Scratch::default().shakedown("solve --help");
    ran.exits(0).says("--cells");
}

const STUDY: &str = r#"
ranks = [2, 3]
launcher = "echo {ranks}"
program = ["sh", "in.sh", 7]
verify = true
[env]
UCX_TLS = "tcp"
[value]
energy = 'E = (\S+)'
"#;

#[test]
fn a_settings_file_gives_the_sweep_of_its_flags() {
    let scratch = Scratch::default();
    fs::create_dir(scratch.path("study")).unwrap();
    fs::write(scratch.path("study/a.toml"), STUDY).unwrap();
    let plan = |line: &str, out: &str| {
        scratch.shakedown(&format!("sweep --out {out} {line}"));
        let journal = scratch.read(&format!("{out}/journal.jsonl"));
        serde_json::from_str::<serde_json::Value>(journal.lines().next().unwrap()).unwrap()["sweep"]
            .take()
    };
    let typed = format!(
        r"--launcher 'echo {{ranks}}' --verify --env UCX_TLS=tcp --value 'energy=E = (\S+)' --workdir {} -- sh in.sh 7",
        scratch.path("study").display()
    );
    assert_eq!(
        plan("study/a.toml", "a"),
        plan(&format!("--ranks 2,3 {typed}"), "b")
    );
    // A flag wins over the key of its name, and over one that it excludes.
    let flags = "--nodes 1 --value-rtol 0.1 --env A=1";
    assert_eq!(
        plan(&format!("study/a.toml {flags}"), "c"),
        plan(&format!("{flags} {typed}"), "d")
    );

    for (text, words) in [
        ("rank = 4", "unknown key `rank`"),
        ("one-launch = 1", "true or false"),
        ("ranks = '0'", "not a count"),
        ("cells = 4\nprogram = 'true'", "does not go with a program"),
    ] {
        fs::write(scratch.path("bad.toml"), text).unwrap();
        scratch.shakedown("sweep bad.toml").exits(2).says(words);
    }
}

#[test]
fn hosts_and_counts_are_read_as_they_are_typed() {
    let scratch = Scratch::default();
    fs::write(
        scratch.path("hostfile"),
        "# rack 1\r\nn1 slots=4\r\nN1\r\nn2:4\r\n",
    )
    .unwrap();
    let line = "sweep --dry-run --launcher 'echo {ranks} on {hosts}' --ranks '1 - 2,' --hosts";
    scratch
        .shakedown(&format!("{line} hostfile -- true"))
        .exits(0)
        .says("echo 2 on 'n1,n2'");
    scratch
        .shakedown(&format!("{line} 'n1 4' -- true"))
        .exits(2)
        .says("--ppn");
}
