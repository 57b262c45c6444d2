//! The steps of a run: prepare, launch, watch, clear up and judge.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::process::Stdio;

use anyhow::{Context, Result};
use guard::host_check::Action;
use protocol::cause::Cause;
use protocol::outcome::{Outcome, Verdict};
use protocol::runner::CannotLaunch;

use super::job::Job;
use super::output::{Output, create_private};
use super::process::Process;
use super::program::ProgramRun;
use super::{host_check, interrupt, tracing, watch};
use crate::launcher::{Launch, is_allocation_spent};
use crate::state::Stop;
use crate::verdict::{self, FinishedRun};

/// Two `mpirun`s on one host can race over their shared temporary folder.
const LAUNCHER_RACE: &str = "A call to mkdir was unable to create the desired directory";

/// An outcome whose cause is [`Cause::Interrupted`] holds evidence, and no verdict.
pub fn execute(job: &Job) -> Result<Outcome> {
    let outcome = attempt(job)?;
    let lost_race = outcome.verdict == Verdict::LaunchFailed
        && outcome.evidence.output_tail.contains(LAUNCHER_RACE);
    if lost_race {
        attempt(job)
    } else if outcome.cause == Some(Cause::NeedsPrivilege) {
        let mut untraced = job.experiment.clone();
        untraced
            .env
            .insert(guard::TRACE_VARIABLE.into(), "0".into());
        attempt(&Job {
            experiment: &untraced,
            ..job.clone()
        })
    } else {
        Ok(outcome)
    }
}

fn attempt(job: &Job) -> Result<Outcome> {
    let private_folder = DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&job.absolute_folder);
    private_folder.with_context(|| cannot_keep(job))?;
    let mut output = Output::create(job).with_context(|| cannot_keep(job))?;
    let launch = job.launch()?;
    let mut outcome = match job.program().map(|program| ProgramRun::new(job, program)) {
        None => launch_and_judge(job, &launch, None, &mut output)?,
        Some(mut program) => match program.prepare()? {
            Some(not_launched) => not_launched,
            None => {
                tracing::prepare(job).with_context(|| cannot_keep(job))?;
                let mut outcome = launch_and_judge(job, &launch, program.input()?, &mut output)?;
                program.conclude(&mut outcome)?;
                tracing::collect(job, &mut outcome.evidence).with_context(|| cannot_keep(job))?;
                outcome
            }
        },
    };
    outcome.run = job.run;
    outcome.evidence.command = launch.to_words();
    outcome.evidence.folder = Some(job.relative_folder.clone());
    if !outcome.evidence.groups.is_empty() {
        let file = create_private(&job.absolute_folder.join("stacks.txt"));
        let written =
            file.and_then(|mut file| file.write_all(verdict::stacks(&outcome).as_bytes()));
        written.with_context(|| cannot_keep(job))?;
    }
    Ok(outcome)
}

fn launch_and_judge(
    job: &Job,
    launch: &Launch,
    input: Option<Stdio>,
    output: &mut Output,
) -> Result<Outcome> {
    let mut command = job.command(launch).with_context(|| cannot_keep(job))?;
    let process = match Process::spawn(command.stdin(input.unwrap_or(Stdio::null()))) {
        Ok(process) => process,
        Err(error) => {
            let text = format!("Could not start {}: {error}", launch.words[0]);
            return Ok(Outcome::failure(
                Verdict::LaunchFailed,
                Cause::LauncherNotStarted,
                text,
            ));
        }
    };
    let mut run = watch::watch(job, process, output);
    clear_up(job, &mut run)?;
    output.finish().with_context(|| cannot_keep(job))?;
    Ok(verdict::judge(run))
}

fn cannot_keep(job: &Job) -> String {
    let path = job.absolute_folder.display();
    format!("cannot keep the output in {path}; finished runs are kept, and --resume does the rest")
}

/// Ends what the launcher left behind, and finds out whether hosts or the whole allocation are gone.
fn clear_up(job: &Job, run: &mut FinishedRun) -> Result<()> {
    if verdict::may_be_terminated(run) {
        interrupt::wait_for_scheduler();
    }
    // No host check could start either, and every host would seem to be lost.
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
    if !(is_likely_well && host_check::ask_all(job, &doubtful, Action::Kill).is_some()) {
        let answers = host_check::ask_each(job, &doubtful, Action::Kill).into_iter();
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

#[cfg(test)]
mod tests {
    use protocol::experiment::{Experiment, Placement, Workload};

    use super::super::shell;
    use super::*;
    use crate::launcher::Launcher;

    fn with_job<T>(template: &str, work: impl FnOnce(&Job) -> T) -> T {
        let experiment = Experiment {
            workload: Workload::Program(Box::default()),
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
                let kept = std::fs::read_to_string(job.absolute_folder.join(file)).unwrap();
                assert_eq!(kept, "is <withheld>\n");
            }
        });
    }
}
