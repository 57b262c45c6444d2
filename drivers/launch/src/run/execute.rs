//! The steps of a run: prepare, launch, watch, clear up, judge and check.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;

use anyhow::{Context, Result};
use guard::probe::Action;
use protocol::cause::Cause;
use protocol::experiment::Program;
use protocol::outcome::{Outcome, Verdict};
use protocol::runner::CannotLaunch;

use super::job::Job;
use super::output::{Output, create_private};
use super::process::Process;
use super::{interrupt, probe, shell, watch};
use crate::launcher::is_allocation_spent;
use crate::state::Stop;
use crate::verdict::{self, FinishedRun};

/// Two `mpirun`s on one host can race over their shared temporary folder.
const LAUNCHER_RACE: &str = "A call to mkdir was unable to create the desired directory";

/// Refuses what would fail every run of `program`, before any is launched.
pub fn validate(program: &Program) -> Result<()> {
    let has_own_folder = program.workdir.is_some();
    program
        .check
        .iter()
        .try_for_each(|check| shell::validate("check", check, has_own_folder))
}

/// An outcome whose cause is [`Cause::Interrupted`] holds evidence, and no verdict.
pub fn execute(job: &Job) -> Result<Outcome> {
    let outcome = attempt(job)?;
    let lost_race = outcome.verdict == Verdict::LaunchFailed
        && outcome.evidence.output_tail.contains(LAUNCHER_RACE);
    if lost_race { attempt(job) } else { Ok(outcome) }
}

fn attempt(job: &Job) -> Result<Outcome> {
    let cannot_keep = || {
        let path = job.path.display();
        format!(
            "cannot keep the output in {path}; finished runs are kept, and --resume does the rest"
        )
    };
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&job.path)
        .with_context(cannot_keep)?;
    if let Some(workdir) = job.workdir() {
        std::fs::create_dir_all(&workdir)
            .with_context(|| format!("--workdir {}", workdir.display()))?;
    }
    let mut output = Output::create(job).with_context(cannot_keep)?;
    let launch = job.launch()?;
    let mut outcome = match Process::spawn(&mut job.command(&launch).with_context(cannot_keep)?) {
        Ok(process) => {
            let mut run = watch::watch(job, process, &mut output);
            clear_up(job, &mut run)?;
            output.finish().with_context(cannot_keep)?;
            verdict::judge(run)
        }
        Err(error) => {
            let text = format!("Could not start {}: {error}", launch.words[0]);
            Outcome::failure(Verdict::LaunchFailed, Cause::LauncherNotStarted, text)
        }
    };
    check(job, &mut outcome)?;
    outcome.run = job.run;
    outcome.evidence.command = launch.to_words();
    outcome.evidence.folder = Some(job.folder.clone());
    if !outcome.evidence.groups.is_empty() {
        let file = create_private(&job.path.join("stacks.txt"));
        let written =
            file.and_then(|mut file| file.write_all(verdict::stacks(&outcome).as_bytes()));
        written.with_context(cannot_keep)?;
    }
    Ok(outcome)
}

/// Ends what the launcher left behind, and finds out whether hosts or the whole allocation are gone.
fn clear_up(job: &Job, run: &mut FinishedRun) -> Result<()> {
    if verdict::may_be_terminated(run) {
        interrupt::wait_for_scheduler();
    }
    // No probe could start either, and every host would seem to be lost.
    if !run.state.has_launched_all()
        && let Some(line) = run
            .output_tail
            .lines()
            .find(|line| is_allocation_spent(line))
    {
        return Err(CannotLaunch::new(line, "--resume in a new allocation does the rest").into());
    }
    let mut doubtful = run.state.hosts_unaccounted_for();
    doubtful.retain(|host| !run.lost.contains(host));
    // Most often the launcher has only killed the guards together with their ranks.
    let is_likely_well = run.lost.is_empty() && run.state.has_launched_all() && doubtful.len() > 8;
    if !(is_likely_well && probe::ask_all(job, &doubtful, Action::Kill).is_some()) {
        let answers = probe::ask_each(job, &doubtful, Action::Kill).into_iter();
        run.lost.extend(
            answers
                .filter(|(_, answer)| answer.is_none())
                .map(|(host, _)| host),
        );
    }
    if interrupt::is_requested() {
        (run.stop, run.lost) = (Stop::Interrupted, Vec::new());
    }
    Ok(())
}

/// `--check`: the user's own judge of their program's answer.
fn check(job: &Job, outcome: &mut Outcome) -> Result<()> {
    let check = job.program().and_then(|program| program.check.as_ref());
    let Some(check) = check.filter(|_| outcome.verdict <= Verdict::Stall) else {
        return Ok(());
    };
    let printed = File::open(job.path.join("stdout.txt"))?;
    if let Some(failure) = shell::failure(job, "check", check, printed.into())? {
        outcome.revise(Verdict::Wrong, Cause::Check, format!("The check {failure}"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use protocol::experiment::{Experiment, Placement, Workload};

    use super::*;
    use crate::launcher::Launcher;

    fn with_job<T>(template: &str, work: impl FnOnce(&Job) -> T) -> T {
        let experiment = Experiment {
            workload: Workload::Program(Program::default()),
            placement: Placement::local(1),
            env: [("A_TOKEN".into(), "hunter22".into())].into(),
            ..Experiment::default()
        };
        let folder = tempfile::tempdir().unwrap();
        let launcher = Launcher::named(template).unwrap();
        work(&Job::new(1, &experiment, launcher, folder.path()).unwrap())
    }

    #[test]
    fn a_spent_allocation_is_no_verdict() {
        let refusal = "sh -c 'echo srun: error: Step limit reached for this job; exit {ranks}'";
        assert!(with_job(refusal, execute).unwrap_err().is::<CannotLaunch>());
    }

    #[test]
    fn secrets_are_blanked_in_what_a_job_and_its_check_print() {
        with_job("sh -c 'echo is $OMPI_SHAKEDOWN_A_TOKEN' {ranks}", |job| {
            assert_eq!(execute(job).unwrap().evidence.output_tail, "is <withheld>");
            let said =
                shell::failure(job, "check", "echo is hunter22; false", Stdio::null()).unwrap();
            assert!(said.unwrap().ends_with("is <withheld>"));
            for file in ["stdout.txt", "check.txt"] {
                let kept = std::fs::read_to_string(job.path.join(file)).unwrap();
                assert_eq!(kept, "is <withheld>\n");
            }
        });
    }
}
