//! What only a user's program needs around its launch: its files and `--before` first, and
//! afterwards what its output says.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use protocol::cause::Cause;
use protocol::experiment::Program;
use protocol::outcome::{Outcome, Verdict};

use super::job::Job;
use super::numbers::{self, Texts};
use super::output::FILE_NAMES;
use super::shell;

/// Refuses what would fail every run of `program`, before any is launched.
pub fn validate(program: &Program) -> Result<()> {
    let has_own_folder = program.working_folder().is_some();
    for (flag, text) in [("before", &program.before), ("check", &program.check)] {
        text.iter()
            .try_for_each(|text| shell::validate(flag, text, has_own_folder))?;
    }
    let values = program.values.iter().map(|value| ("value", &value.pattern));
    let others = [("time", &program.time), ("refused", &program.refused)];
    for (flag, pattern) in values.chain(
        others
            .into_iter()
            .filter_map(|(flag, text)| Some((flag, text.as_ref()?))),
    ) {
        numbers::compile(flag, pattern)?;
    }
    let mut names = program.values.iter().map(|value| &value.name);
    ensure!(names.all_unique(), "each --value needs a name of its own");
    let is_made_later = has_own_folder || program.before.is_some();
    let stdin = program
        .stdin
        .iter()
        .filter(|_| !is_made_later)
        .map(|path| ("stdin", path));
    for (flag, path) in stdin.chain(program.copy.iter().map(|path| ("copy", path))) {
        ensure!(
            path.contains('{') || Path::new(path).exists(),
            "--{flag} {path}: no such file"
        );
    }
    Ok(())
}

/// One run of a user's program.
pub struct ProgramRun<'a> {
    job: &'a Job<'a>,
    program: &'a Program,
    /// When the file of each value was written before the launch, if it was.
    old_files: Vec<Option<SystemTime>>,
}

impl<'a> ProgramRun<'a> {
    pub fn new(job: &'a Job, program: &'a Program) -> Self {
        Self {
            job,
            program,
            old_files: Vec::new(),
        }
    }

    /// Gives an outcome if there is nothing to launch.
    pub fn prepare(&mut self) -> Result<Option<Outcome>> {
        if let Some(workdir) = self.job.workdir() {
            std::fs::create_dir_all(&workdir)
                .with_context(|| format!("--workdir {}", workdir.display()))?;
            for path in &self.program.copy {
                let path = self.job.fill(path, str::to_string);
                copy(path.as_ref(), &workdir).with_context(|| format!("--copy {path}"))?;
            }
        }
        if let Some(before) = &self.program.before
            && let Some(failure) = shell::failure(self.job, "before", before, Stdio::null())?
        {
            let mut outcome = Outcome::failure(
                Verdict::LaunchFailed,
                Cause::Before,
                format!("--before {failure}"),
            );
            self.heed_refusal(
                &Texts::open([self.job.absolute_folder.join("before.txt")]),
                &mut outcome,
            )?;
            return Ok(Some(outcome));
        }
        let files = self.program.values.iter().map(|value| value.file.as_ref());
        self.old_files = files
            .map(|file| modified(&self.in_workdir(file?)))
            .collect();
        Ok(None)
    }

    /// `--stdin`, from the working folder or else from the driver's.
    pub fn input(&self) -> Result<Option<Stdio>> {
        if self.job.withholds_input() {
            // An empty line, by which the guard sees whether the program reads its input at all.
            let (input, mut writer) = std::io::pipe()?;
            writer.write_all(b"\n")?;
            return Ok(Some(input.into()));
        }
        let open = |path: &String| {
            let file = File::open(self.in_workdir(path));
            let file = file.or_else(|_| File::open(self.job.fill(path, str::to_string)));
            file.map(Stdio::from)
                .with_context(|| format!("--stdin {path}"))
        };
        self.program.stdin.as_ref().map(open).transpose()
    }

    /// Judges the output of a run that has ended.
    pub fn conclude(&self, outcome: &mut Outcome) -> Result<()> {
        let printed = Texts::open(FILE_NAMES.map(|name| self.job.absolute_folder.join(name)));
        let has_run = !matches!(outcome.verdict, Verdict::NodeLost | Verdict::LaunchFailed);
        if has_run && outcome.cause != Some(Cause::Interrupted) {
            self.heed_refusal(&printed, outcome)?;
        }
        if outcome.verdict <= Verdict::Stall {
            outcome.not_finite = printed.line_not_finite().map(|line| self.blanked(&line));
            self.read_numbers(&printed, outcome)?;
        }
        if let Some(check) = self
            .program
            .check
            .as_ref()
            .filter(|_| outcome.verdict <= Verdict::Stall)
        {
            let stdout = File::open(self.job.absolute_folder.join(FILE_NAMES[0]))?;
            if let Some(failure) = shell::failure(self.job, "check", check, stdout.into())? {
                outcome.revise(Verdict::Wrong, Cause::Check, format!("The check {failure}"));
            }
        }
        Ok(())
    }

    fn heed_refusal(&self, printed: &Texts, outcome: &mut Outcome) -> Result<()> {
        let regex = self
            .program
            .refused
            .as_ref()
            .map(|pattern| numbers::compile("refused", pattern));
        if let Some(line) = regex
            .transpose()?
            .and_then(|regex| printed.line_matching(&regex))
        {
            outcome.revise(Verdict::Refused, Cause::Refused, self.blanked(&line));
            outcome.culprit = None;
        }
        Ok(())
    }

    fn read_numbers(&self, printed: &Texts, outcome: &mut Outcome) -> Result<()> {
        for (value, &old) in self.program.values.iter().zip(&self.old_files) {
            // What an earlier count left in a shared folder is no result of this one.
            let file = value.file.as_ref().map(|file| self.in_workdir(file));
            let written = file.map(|file| Texts::open((modified(&file) != old).then_some(file)));
            let flag = format!("value {}", value.name);
            let place = value.file.as_ref().map_or("the output".into(), |file| {
                format!("a newly written {file}")
            });
            let number = self.number(
                &flag,
                &value.pattern,
                (written.as_ref().unwrap_or(printed), &place),
                outcome,
            )?;
            outcome
                .values
                .extend(number.map(|number| (value.name.clone(), number)));
        }
        if let Some(pattern) = &self.program.time {
            let seconds = self.number("time", pattern, (printed, "the output"), outcome)?;
            outcome.program_seconds = seconds.filter(|&seconds| seconds >= 0.0);
        }
        Ok(())
    }

    /// The finite number that `pattern` finds. Without one the run is wrong, unless no run has had
    /// any: then it is the pattern that is wrong.
    fn number(
        &self,
        flag: &str,
        pattern: &str,
        (texts, place): (&Texts, &str),
        outcome: &mut Outcome,
    ) -> Result<Option<f64>> {
        let found = texts.last_match(&numbers::compile(flag, pattern)?);
        let number = found.as_deref().and_then(numbers::parse);
        let problem = self.blanked(&match (found, number) {
            (_, Some(number)) if number.is_finite() => return Ok(Some(number)),
            (Some(found), Some(_)) => format!("--{flag} is not finite: {found}"),
            (Some(found), None) => format!("--{flag} found \"{found}\", which is no number"),
            (None, _) => {
                let nearest = texts
                    .nearest_line(pattern)
                    .map(|line| format!("; the nearest line is \"{line}\""));
                format!(
                    "--{flag} matches nothing in {place}{}",
                    nearest.unwrap_or_default()
                )
            }
        });
        let is_run_at_fault =
            self.job.have_patterns_matched || number.is_some() || outcome.not_finite.is_some();
        if !is_run_at_fault {
            outcome.revise(Verdict::LaunchFailed, Cause::BadInput, problem.clone());
            outcome.refused = Some(problem);
        } else if outcome.verdict <= Verdict::Stall {
            outcome.revise(Verdict::Wrong, Cause::Value, problem);
        }
        Ok(None)
    }

    fn in_workdir(&self, path: &str) -> PathBuf {
        self.job
            .workdir()
            .unwrap_or_default()
            .join(self.job.fill(path, str::to_string))
    }

    fn blanked(&self, text: &str) -> String {
        self.job.secret_values.blank(text).into()
    }
}

fn modified(file: &Path) -> Option<SystemTime> {
    file.metadata().and_then(|file| file.modified()).ok()
}

/// Links are followed, so that no run writes through one into the original.
fn copy(source: &Path, folder: &Path) -> Result<()> {
    let holds_folder = folder.canonicalize()?.starts_with(source.canonicalize()?);
    ensure!(
        !holds_folder,
        "it holds the run's own folder; name the files, or give an --out elsewhere"
    );
    let copied = Command::new("cp")
        .args(["-RLf", "--"])
        .args([source, folder])
        .output()?;
    ensure!(
        copied.status.success(),
        "{}",
        String::from_utf8_lossy(&copied.stderr).trim()
    );
    Ok(())
}
