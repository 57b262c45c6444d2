//! Run folders with invented figures, for sizes and timings that no test machine can give.

use std::collections::HashMap;
use std::fs;

use protocol::acceptance::{
    self, Acceptance, ClusterVerdict, Coverage, Failure, Metric, PairCell, PairMap, Standing,
};
use protocol::event::Event;
use protocol::experiment::{Experiment, Placement, Workload};
use protocol::journal::{self, Entry, Header, SweepPlan};
use protocol::outcome::{Culprit, Evidence, Group, Outcome, Verdict};
use protocol::solved::{Check, Seconds, Solved, Spread};
use protocol::traffic::{Curve, Finding, FindingKind, Form, Measured, Pattern, Point};
use serde_json::json;
use shakedown_tests::Scratch;

/// Text that is code to a spreadsheet, a browser, an XML parser or a terminal.
pub const MARKUP: &str = "=1+1,\"</pre></svg><script>console.error(1)</script>]]>&\u{1b}[2J";

/// Writes a sweep that planned one run for each outcome. `None` is a run that never finished.
pub fn sweep(
    scratch: &Scratch,
    name: &str,
    workload: Workload,
    runs: impl IntoIterator<Item = (u32, Option<Outcome>)>,
) {
    let (mut plan, mut lines) = (
        SweepPlan {
            repeat: 1,
            variants: vec![Experiment {
                workload: workload.clone(),
                ..Experiment::default()
            }],
            ..SweepPlan::default()
        },
        Vec::new(),
    );
    let mut repeats = HashMap::new();
    for ((ranks, outcome), run) in runs.into_iter().zip(1..) {
        let repeat = *repeats
            .entry(ranks)
            .and_modify(|repeat| *repeat += 1)
            .or_insert(0);
        plan.repeat = plan.repeat.max(repeat + 1);
        plan.placements
            .extend((repeat == 0).then(|| Placement::local(ranks)));
        let experiment = Box::new(Experiment {
            purpose: protocol::experiment::Purpose::Count { repeat },
            workload: workload.clone(),
            placement: Placement::local(ranks),
            ..Experiment::default()
        });
        lines.push(Entry::Launched { run, experiment });
        lines.extend(outcome.map(|outcome| Entry::Finished(Box::new(Outcome { run, ..outcome }))));
    }
    write_journal(scratch, name, Some(plan), &lines);
}

fn write_journal(scratch: &Scratch, name: &str, sweep: Option<SweepPlan>, entries: &[Entry]) {
    let campaign = if sweep.is_some() {
        protocol::journal::Campaign::Sweep
    } else {
        protocol::journal::Campaign::Accept
    };
    let header = Header {
        format: journal::FORMAT,
        campaign,
        sweep,
        ..Header::default()
    };
    let lines = [json!(header)]
        .into_iter()
        .chain(entries.iter().map(|entry| json!(entry)));
    fs::create_dir(scratch.path(name)).unwrap();
    let text: String = lines.map(|line| format!("{line}\n")).collect();
    fs::write(scratch.path(name).join(journal::FILE_NAME), text).unwrap();
}

/// A passing solve that computes for `compute` seconds and waits for `reductions`.
pub fn solved(unknowns: u64, compute: f64, reductions: f64) -> Outcome {
    let spread = |mean| Spread {
        mean,
        max: 1.25 * mean,
    };
    let seconds = Seconds {
        solve: compute + reductions,
        compute: spread(compute),
        reductions: spread(reductions),
        ..Seconds::default()
    };
    let solved = Solved {
        unknowns,
        seconds,
        iterations: 9,
        case_id: unknowns.to_string(),
        checks: vec![Check::KnownFingerprint],
        fingerprint: Some("5eed".into()),
        ..Solved::default()
    };
    Outcome {
        solved: Some(solved),
        ..Outcome::new(Verdict::Pass, "")
    }
}

/// A failure with `text` wherever a host or a program could put it.
pub fn failed(verdict: Verdict, text: &str) -> Outcome {
    let group = Group {
        ranks: vec![0],
        stack: vec![text.into()],
        ..Group::default()
    };
    Outcome {
        culprit: Some(Culprit {
            host: Some(text.into()),
            ..Culprit::default()
        }),
        evidence: Evidence {
            output_tail: text.into(),
            command: vec![text.into()],
            groups: vec![group],
            ..Evidence::default()
        },
        ..Outcome::new(verdict, text)
    }
}

/// A gather that is five times slower from `cliff` bytes on.
pub fn gather(ranks: u32, cliff: Option<u64>) -> Outcome {
    let (pattern, form) = (Pattern::Gather, Form::Plain);
    let point = |bytes: u64| {
        let factor = if cliff.is_some_and(|cliff| bytes >= cliff) {
            5.0
        } else {
            1.0
        };
        Point {
            bytes,
            median: factor * f64::from(ranks) * (1e-6 + 1e-10 * bytes as f64),
            ..Point::default()
        }
    };
    let finding = |bytes| Finding {
        kind: FindingKind::Cliff,
        pattern,
        form,
        bytes,
        fails: true,
        seconds: None,
        rank: None,
        peer: None,
        call: None,
        what: "5 times slower".into(),
    };
    let measured = Measured {
        curves: vec![Curve {
            pattern,
            form,
            points: (0..23).map(|power| point(1 << power >> 1)).collect(),
        }],
        findings: cliff.map(finding).into_iter().collect(),
        ..Measured::default()
    };
    let verdict = if cliff.is_some() {
        Verdict::Slow
    } else {
        Verdict::Pass
    };
    Outcome {
        events: vec![(0, Event::Measured(Box::new(measured)))],
        ..Outcome::new(verdict, "")
    }
}

/// An acceptance run in which the last host failed, and the link between the first two.
pub fn acceptance(scratch: &Scratch, name: &str, hosts: &[String]) {
    let failure = |hosts: &[String]| Failure {
        hosts: hosts.into(),
        stage: "pairs".into(),
        reason: MARKUP.into(),
        evidence: None,
        ..Failure::default()
    };
    let (side, last) = (hosts.len().min(128), hosts.len() - 1);
    let cell = |a: usize, b: usize| {
        let bandwidth = if a + b == 1 {
            1.0
        } else {
            9.5 + (a * b % 7) as f32 / 4.0
        };
        (a != b).then_some(PairCell {
            bandwidth: Some(bandwidth),
            latency: Some(1.5),
            bad: a + b == 1,
        })
    };
    let standing = |index| {
        if index == last {
            Standing::Fail
        } else {
            Standing::Pass
        }
    };
    let acceptance = Acceptance {
        version: acceptance::VERSION,
        verdict: ClusterVerdict::Fail,
        hosts: hosts.iter().cloned().zip((0..).map(standing)).collect(),
        bad_links: vec![[hosts[0].clone(), hosts[1].clone()]],
        failures: vec![failure(&hosts[last..]), failure(&hosts[..2])],
        figures: hosts
            .iter()
            .map(|host| (host.clone(), [(Metric::Latency, 1.5)].into()))
            .collect(),
        pairs: Coverage {
            tested: 1,
            total: 1,
            share: 1.0,
        },
        pair_map: PairMap {
            labels: hosts[..side].into(),
            cells: (0..side)
                .map(|a| (0..side).map(|b| cell(a, b)).collect())
                .collect(),
        },
        ..Acceptance::default()
    };
    write_journal(scratch, name, None, &[Entry::Accepted(acceptance.into())]);
}

pub fn csv_rows(scratch: &Scratch, name: &str) -> Vec<HashMap<String, String>> {
    let reader = csv::Reader::from_path(scratch.path(name)).unwrap();
    reader.into_deserialize().map(Result::unwrap).collect()
}
