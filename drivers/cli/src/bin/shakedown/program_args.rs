//! The flags of `sweep` for a user's own program.

use anyhow::{Result, bail};
use clap::Args;
use launch::programs;
use protocol::experiment::Program;
use protocol::named_value::NamedValue;
use protocol::record::Recording;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Your own program", about = None, long_about = None)]
pub struct ProgramArgs {
    /// A number in the output that must be the same at every count; repeatable. The last match counts.
    /// NAME@FILE=REGEX reads a file that the program writes
    #[arg(long, value_name = "NAME=REGEX", requires = "program")]
    value: Vec<NamedValue>,
    /// How far a value may be from the reference, relative to its size [default: 1e-6]
    #[arg(long, value_name = "X", requires = "value", value_parser = tolerance, allow_negative_numbers = true)]
    value_rtol: Option<f64>,
    /// The rank count whose values are right [default: what most counts agree on]
    #[arg(long, value_name = "RANKS", requires = "value")]
    value_reference: Option<u32>,
    /// A shell command that reads the output and fails if the answer is wrong
    #[arg(long, value_name = "COMMAND", requires = "program")]
    check: Option<String>,
    /// The program's own timer in its output, in seconds [default: from MPI_Init to MPI_Finalize]
    #[arg(
        long,
        value_name = "REGEX",
        requires = "program",
        allow_hyphen_values = true
    )]
    time: Option<String>,
    /// The work grows with the count: weak scaling
    #[arg(long, requires = "program")]
    weak: bool,
    /// Output that means "not at this count". Such a run is refused, and does not fail the sweep
    #[arg(
        long,
        value_name = "REGEX",
        requires = "program",
        allow_hyphen_values = true
    )]
    refused: Option<String>,
    /// The standard input of rank 0
    #[arg(long, value_name = "FILE", requires = "program")]
    stdin: Option<String>,
    /// A file or folder to copy into each run's working folder; repeatable
    #[arg(long, value_name = "PATH", requires = "program")]
    copy: Vec<String>,
    /// A shell command to run there before each launch. It is not timed
    #[arg(long, value_name = "COMMAND", requires = "program")]
    before: Option<String>,
    /// The working folder, made if missing; {dir} is a new one for each run
    #[arg(long, value_name = "DIR", requires = "program")]
    workdir: Option<String>,
    /// Also the costly checks of its MPI calls: payload hashes, buffer bounds, buffers touched in flight
    #[arg(long, requires = "program")]
    verify: bool,
    /// Do not record its MPI calls; watch it only from outside
    #[arg(long, requires = "program", conflicts_with = "verify")]
    no_record: bool,
    /// Keep every MPI call in the run's folder, for `shakedown replay`
    #[arg(long, requires = "program", conflicts_with = "no_record")]
    trace: bool,
    /// Your own MPI program; {ranks}, {nodes}, {ppn}, {repeat}, {run} and {dir} are filled in
    #[arg(
        index = 2,
        last = true,
        value_name = "PROGRAM",
        help_heading = "Arguments"
    )]
    pub program: Vec<String>,
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let tolerance = text
        .trim()
        .parse()
        .ok()
        .filter(|tolerance| (0.0..1.0).contains(tolerance));
    tolerance.ok_or("a tolerance is at least 0 and less than 1, such as 1e-6")
}

/// Whether the ranks run on named hosts, which may have files that the driver's lacks.
#[derive(Clone, Copy, PartialEq)]
pub enum Where {
    Here,
    OnHosts,
}

impl ProgramArgs {
    /// `None` if no program was given. Paths are absolute, to mean the same in each run's folder and on each host.
    pub fn program(&self, ranks_run: Where) -> Result<Option<Program>> {
        let Some((name, args)) = self.program.split_first() else {
            return Ok(None);
        };
        let path = match programs::find(name) {
            Some(path) => path,
            None if name.contains('{')
                || (ranks_run == Where::OnHosts && name.starts_with('/')) =>
            {
                std::path::absolute(name)?
            }
            None => bail!("{name} is not an executable file, here or on the PATH"),
        };
        let program = Program {
            command: [&[path.display().to_string()], args].concat(),
            check: self.check.clone(),
            workdir: self.workdir.clone(),
            stdin: self.stdin.clone(),
            copy: self.copy.clone(),
            before: self.before.clone(),
            refused: self.refused.clone(),
            values: self.value.clone(),
            value_rtol: self.value_rtol,
            value_reference: self.value_reference,
            time: self.time.clone(),
            weak: self.weak,
            trace: self.trace,
            recording: match (self.no_record, self.verify) {
                (true, _) => Recording::Off,
                (_, true) => Recording::Verify,
                _ => Recording::Calls,
            },
        };
        launch::run::validate(&program)?;
        Ok(Some(program))
    }
}
