//! One run from launch to outcome.

mod check;
pub mod interrupt;
mod job;
mod log;
mod patience;
mod probe;
mod process;
mod watch;

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use protocol::experiment::Workload;
use protocol::outcome::{Outcome, Verdict};

use crate::launcher::{Launch, is_allocation_spent};
use crate::verdict::{self, Stop, Trial};
use guard::RANK_VARIABLES;
pub use job::Job;
use log::Log;
use process::Process;
use protocol::runner::{CannotLaunch, Interrupted};

/// Two `mpirun`s on one host can race over their shared temporary folder.
const LAUNCHER_RACE: &str = "A call to mkdir was unable to create the desired directory";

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
    std::fs::create_dir_all(&job.path).with_context(cannot_keep)?;
    if let Some(workdir) = job.workdir() {
        std::fs::create_dir_all(&workdir)
            .with_context(|| format!("--workdir {}", workdir.display()))?;
    }
    let mut log = Log::create(job).with_context(cannot_keep)?;
    let launch = job.launch()?;
    let mut outcome = match start(job, &launch) {
        Ok(process) => {
            let (testimony, stop, mut lost) = watch::watch(job, process, &mut log);
            // No probe could start either, and every host would seem to be lost.
            if !testimony.has_launched_all()
                && let Some(line) = log.last_lines().find(|line| is_allocation_spent(line))
            {
                let advice = "--resume in a new allocation does the rest";
                return Err(CannotLaunch::new(line, advice).into());
            }
            let mut doubtful = testimony.hosts_unaccounted_for();
            doubtful.retain(|host| !lost.contains(host));
            // Most often the launcher has only killed the guards together with their ranks.
            let is_likely_well =
                lost.is_empty() && testimony.has_launched_all() && doubtful.len() > 8;
            if stop != Stop::Exited(0) && !(is_likely_well && probe::all_answer(job, &doubtful)) {
                lost.extend(probe::unresponsive(job, &doubtful, true));
            }
            ensure!(
                !interrupt::is_requested() || stop == Stop::Exited(0),
                Interrupted
            );
            verdict::judge(Trial {
                experiment: job.experiment,
                testimony,
                stop,
                lost,
                stall_after: job.patience.stall,
                threads: job.threads(),
                trusts_launcher: job.launcher.is_known(),
                output_tail: log.close().with_context(cannot_keep)?,
            })
        }
        Err(error) => Outcome::new(Verdict::LaunchFailed, format!("{error:#}")),
    };
    if let Workload::Program(program) = &job.experiment.workload
        && let Some(check) = program
            .check
            .as_ref()
            .filter(|_| outcome.verdict <= Verdict::Stall)
        && let Some(objection) = check::objection(job, check)?
    {
        (outcome.verdict, outcome.explanation) = (Verdict::Wrong, objection);
    }
    outcome.run = job.run;
    outcome.evidence.command = launch.to_words();
    outcome.evidence.folder = Some(job.folder.clone());
    if !outcome.evidence.groups.is_empty() {
        std::fs::write(job.path.join("stacks.txt"), stacks(&outcome)).with_context(cannot_keep)?;
    }
    Ok(outcome)
}

fn start(job: &Job, launch: &Launch) -> Result<Process> {
    if let Some(hosts) = &launch.host_file {
        std::fs::write(&launch.host_file_path, hosts)?;
    }
    let mut command = Command::new(&launch.words[0]);
    command.args(&launch.words[1..]).stdin(Stdio::null());
    // A driver that was itself started as a task must not hand its rank number on.
    for name in launch.unset.iter().chain(&RANK_VARIABLES) {
        command.env_remove(name);
    }
    command.envs(launch.env.iter().cloned()).envs(&job.secrets);
    if let Some(workdir) = job.workdir() {
        command
            .env("PWD", std::path::absolute(&workdir)?)
            .current_dir(workdir);
    }
    Process::spawn(&mut command).with_context(|| format!("Could not start {}", launch.words[0]))
}

fn stacks(outcome: &Outcome) -> String {
    let groups = outcome.evidence.groups.iter().map(|group| {
        let frames = group.stack.iter().enumerate();
        let frames = frames
            .map(|(depth, frame)| format!("  #{depth:<2} {frame}\n"))
            .join("");
        let who = verdict::name_ranks(&group.ranks);
        format!("{who}{}\n{frames}", group.position)
    });
    format!("{}\n\n{}", outcome.explanation, groups.format("\n"))
}

#[cfg(test)]
mod tests {
    use protocol::experiment::{Experiment, Placement, Program};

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
        with_job("sh -c 'echo is $A_TOKEN' {ranks}", |job| {
            assert_eq!(execute(job).unwrap().evidence.output_tail, "is <withheld>");
            let said = check::objection(job, "echo is hunter22; false").unwrap();
            assert!(said.unwrap().ends_with("is <withheld>"));
            for file in ["stdout.txt", "check.txt"] {
                let kept = std::fs::read_to_string(job.path.join(file)).unwrap();
                assert_eq!(kept, "is <withheld>\n");
            }
        });
    }
}
