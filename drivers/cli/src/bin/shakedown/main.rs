//! The program that users run. It links no MPI, so it works on a login node and outlives a broken library.

mod about;
mod accept;
mod audit;
mod contract;
mod doctor;
mod files;
mod header;
mod health;
mod inspect;
mod isolate;
mod launch_args;
mod libraries;
mod memory;
mod output;
mod plan;
mod program_args;
mod reporting;
mod sbatch;
mod settings;
mod solver;
mod sweep;
mod vary;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use protocol::runner::{CannotLaunch, Interrupted};

/// A finite element solve at every rank count, to find the failures that only some counts show.
#[derive(Parser)]
#[command(name = "shakedown", version, long_version = about::version(), after_help = about::EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// One solve: alone, or under mpirun or srun
    Solve(Box<flags::solve::SolveArgs>),
    /// The solve, or your own MPI program, at every rank or node count
    #[command(mut_arg("file", |file| file.value_name("SETTINGS.toml").help("A file whose keys are any of these flags, and `program`; flags win over its keys")))]
    Sweep(Box<sweep::SweepArgs>),
    /// Checked traffic patterns over message sizes, under mpirun or srun
    #[command(mut_args = solver::hide_case_flags)]
    Comm(Box<flags::comm::CommArgs>),
    /// The MPI calls of a traced program, with checked payloads, under mpirun or srun
    Replay(flags::replay::ReplayArgs),
    /// Find what a failure in a run folder follows
    Isolate(isolate::IsolateArgs),
    /// Find the bugs of the MPI library, with generated programs
    Audit(Box<audit::AuditArgs>),
    /// Pass or fail a cluster, host by host and link by link
    Accept(Box<accept::AcceptArgs>),
    /// Test this node alone against its baseline, in seconds and with no launcher
    Health(health::HealthArgs),
    /// Check the set-up: launcher, libraries, binding, limits and a small solve
    Doctor(Box<launch_args::LaunchArgs>),
    /// Render or compare run folders, or pack one for a vendor
    Report(reporting::ReportArgs),
    /// Print a completion script: source <(shakedown completions bash)
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder, such as ~/.local/share/man/man1
    Manual { dir: PathBuf },
}

fn main() -> ExitCode {
    let ended = if let Some(status) = guard::dispatch() {
        status.map(ExitCode::from)
    } else if solver::is_called_for() {
        solver::exec()
    } else {
        words()
            .and_then(|words| Cli::try_parse_from(words).map_or_else(usage, |cli| run(cli.command)))
    };
    ended.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::from(match () {
            () if error.is::<Interrupted>() => 130,
            () if error.is::<CannotLaunch>() => 3,
            () => 2,
        })
    })
}

fn words() -> anyhow::Result<Vec<OsString>> {
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == "sweep") {
        let sweep = sweep::SweepArgs::augment_args(clap::Command::new("sweep"));
        let expanded = settings::expand(sweep, words.split_off(1))?;
        words.extend(expanded);
    }
    Ok(words)
}

/// Clap answers a request for help as an error, too.
fn usage(answer: clap::Error) -> anyhow::Result<ExitCode> {
    if answer.use_stderr() {
        answer.exit();
    }
    output::print(answer.render().ansi().to_string()).map(|()| ExitCode::SUCCESS)
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Replay(args) if args.print_c => {
            let program = trace::reproducer(
                &args.read()?,
                "The MPI calls of a program, without its code or data.",
            )?;
            output::print(program).map(|()| ExitCode::SUCCESS)
        }
        Command::Solve(_) | Command::Comm(_) | Command::Replay(_) => solver::exec(),
        Command::Sweep(args) => sweep::run(&args),
        Command::Isolate(args) => isolate::run(&args),
        Command::Audit(args) => audit::run(&args),
        Command::Accept(args) => accept::run(&args),
        Command::Health(args) => health::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Report(args) => reporting::run(args),
        Command::Completions { shell } => about::completions(Cli::command(), shell),
        Command::Manual { dir } => about::manual(Cli::command(), &dir),
    }
}
