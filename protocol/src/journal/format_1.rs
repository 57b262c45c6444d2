//! Migrates the lines of format 1, which stored traffic and probes as the solver's arguments.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use crate::experiment::{Experiment, Workload};
use crate::outcome::{Outcome, Verdict};
use crate::traffic::Sizes;

/// A line with a workload in it, in today's types.
pub fn parse<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    let mut line: Value = serde_json::from_slice(line).ok()?;
    if let Some(experiment) = line.pointer_mut("/launched/experiment") {
        upgrade_workload(experiment.get_mut("workload")?)?;
    } else {
        for variant in line.pointer_mut("/sweep/variants")?.as_array_mut()? {
            upgrade_workload(variant.get_mut("workload")?)?;
        }
    }
    serde_json::from_value(line).ok()
}

pub fn upgrade_outcome(outcome: &mut Outcome, experiment: &Experiment) {
    // A restart had the `case_id` of the unbroken run, whatever its checkpoint held.
    if let (Workload::Solve(case), Some(solved)) = (&experiment.workload, &mut outcome.solved)
        && let Some(checkpoint) = &case.restart
    {
        solved.case_id += &format!(
            "-{:016x}",
            xxh3_64(checkpoint.as_os_str().as_encoded_bytes())
        );
    }
    // A run that was never launched was known by its empty command.
    outcome.skipped =
        outcome.verdict == Verdict::LaunchFailed && outcome.evidence.command.is_empty();
}

fn upgrade_workload(workload: &mut Value) -> Option<()> {
    if let Some(arguments) = workload["comm"].as_array() {
        *workload = json!({ "comm": traffic(arguments)? });
    } else if let Some(probe) = workload["solver"][1].as_str() {
        *workload = json!({ "probe": serde_json::from_str::<Value>(probe).ok()? });
    }
    Some(())
}

/// The arguments were always patterns, `--switch` or `--key=value`.
fn traffic(arguments: &[Value]) -> Option<Value> {
    let (mut traffic, mut patterns, mut forms) = (json!({ "case": {} }), Vec::new(), Vec::new());
    for argument in arguments {
        let Some(flag) = argument.as_str()?.strip_prefix("--") else {
            patterns.push(argument);
            continue;
        };
        let (key, text) = flag.split_once('=').unwrap_or((flag, "true"));
        let value = text.parse().unwrap_or(json!(text));
        match key {
            "forms" => forms.push(text),
            "bytes" => traffic[key] = json!(text.parse::<Sizes>().ok()?),
            "duration" | "stall-after" | "hang-after" => {
                traffic[key] = json!(humantime::parse_duration(text).ok()?)
            }
            "scratch" => traffic[key] = json!(text),
            "rounds" | "memory" | "strict" | "no-cliffs" => traffic[key] = value,
            _ => traffic["case"][key] = value,
        }
    }
    (traffic["patterns"], traffic["forms"]) = (json!(patterns), json!(forms));
    Some(traffic)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::Entry;
    use crate::probe::Probe;

    fn upgraded(workload: Value) -> Workload {
        let line = json!({ "launched": { "run": 1, "experiment": { "workload": workload } } });
        match parse(line.to_string().as_bytes()) {
            Some(Entry::Launched { experiment, .. }) => experiment.workload,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn stored_arguments_become_the_same_workload() {
        let arguments = "gather reduce-scatter --forms=burst --forms=in-place --bytes=8..6144 \
            --rounds=4 --duration=1m30s --stall-after=1s500ms --memory=0.5 --scratch=7 --strict \
            --no-cliffs --cells=5,5,5 --halo=rma --kershaw=0.3 --threads=2";
        let arguments: Vec<_> = arguments.split(' ').collect();
        let Workload::Comm(traffic) = upgraded(json!({ "comm": arguments })) else {
            panic!("no traffic")
        };
        assert_eq!(traffic.to_args(), arguments);
        assert_eq!(
            upgraded(json!({ "solver": ["probe", r#"{"fill":{"unknowns":9}}"#] })),
            Workload::Probe(Probe::Fill { unknowns: 9 })
        );
    }
}
