//! Does the program write outside its memory? A damaged heap crashes far from the fault.

use anyhow::Result;
use protocol::cause::Cause;
use protocol::experiment::Workload;
use protocol::record::Recording;

use super::findings::Findings;
use super::plan::Plan;
use super::rerun::Trials;
use crate::engine::trials::ORIGINAL;

const ARGUMENTS: [&str; 3] = ["--quiet", "--undef-value-errors=no", "--trace-children=yes"];
/// How much longer a program takes under Valgrind, at most.
const SLOWDOWN: u32 = 50;

/// Gives Valgrind's first finding in the program's own code.
pub fn ask(trials: &mut Trials, plan: &Plan, findings: &mut Findings) -> Result<Option<String>> {
    let outcome = &plan.failure.outcome;
    let Some(culprit) = outcome
        .culprit
        .as_ref()
        .filter(|_| outcome.cause == Some(Cause::Signal))
    else {
        return Ok(None);
    };
    // The allocator aborts when it finds the damage. Any other crash on a known line is at the fault.
    if culprit.call.is_none()
        && culprit.source.is_some()
        && culprit.signal.as_deref() != Some("SIGABRT")
    {
        return Ok(None);
    }
    let Some(valgrind) = &plan.valgrind else {
        findings.caveat(
            "With Valgrind installed, the program's use of memory would have been checked.",
        );
        return Ok(None);
    };
    let id = trials.vary(ORIGINAL, "memory", "under Valgrind", |experiment| {
        if let Workload::Program(program) = &mut experiment.workload {
            let words = [valgrind.as_str()].into_iter().chain(ARGUMENTS);
            program.command.splice(..0, words.map(String::from));
            program.recording = Recording::Off;
        }
        let limits = &mut experiment.limits;
        for limit in [
            &mut limits.hang_after,
            &mut limits.timeout,
            &mut limits.longest_pass,
        ] {
            *limit = limit.map(|time| SLOWDOWN * time);
        }
    });
    let run = trials.launch(id)?.evidence.folder.unwrap_or_default();
    Ok(first_error(&plan.files.output(&run))
        .map(|(what, place)| format!("Valgrind finds an {} at {place}.", what.to_lowercase())))
}

/// The first bad write or free that no MPI call is part of, and the innermost place in the program.
fn first_error(output: &str) -> Option<(String, &str)> {
    // Each line starts with "==PID== ", and the ranks' lines are mixed.
    let lines: Vec<_> = output
        .lines()
        .filter_map(|line| line.strip_prefix("==")?.split_once("=="))
        .collect();
    lines.iter().enumerate().find_map(|(at, &(process, what))| {
        let what = what.trim().split(" /").next()?;
        (what.starts_with("Invalid write") || what.starts_with("Invalid free")).then_some(())?;
        let own = lines[at + 1..]
            .iter()
            .filter(|line| line.0 == process)
            .map(|line| line.1.trim());
        let frames = own.take_while(|line| line.starts_with("at ") || line.starts_with("by "));
        let mut places = frames.filter_map(|frame| Some(frame.split_once(": ")?.1));
        if places
            .clone()
            .any(|place| place.contains("MPI_") || place.contains("mpi") && place.contains(".so"))
        {
            return None;
        }
        let place =
            places.find(|place| !place.contains("vg_replace") && !place.contains("vgpreload"))?;
        Some((what.to_owned(), place))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_within_mpi_is_not_the_programs() {
        let output = "==7== Invalid write of size 4\n==8== Invalid write of size 1\n\
            ==7==    at 0x1: copy (in /lib/libopen-pal.so)\n==8==    at 0x2: memset (vg_replace_strmem.c:1)\n\
            ==7==    by 0x3: PMPI_Recv (in /lib/libmpi.so)\n==8==    by 0x4: fill (heat.c:12)\n\
            ==8==  Address 0x5 is 0 bytes after a block\n==8==    by 0x6: PMPI_Init (init.c:1)\n";
        let error = super::first_error(output);
        assert_eq!(
            error,
            Some(("Invalid write of size 1".into(), "fill (heat.c:12)"))
        );
        assert_eq!(super::first_error("Invalid write\n"), None);
    }
}
