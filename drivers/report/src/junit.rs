//! `junit.xml`: a test case for each run of a sweep, each host and failure of an acceptance run, or
//! each call and defect of an audit.

use itertools::{Itertools, chain};
use maud::{PreEscaped, html};
use protocol::acceptance::{Acceptance, ClusterVerdict, Standing};
use protocol::audit::Audit;
use protocol::text::{one_line, printable};

use crate::folder::Folder;
use crate::status::{Status, explanation, repeat};
use crate::sweep::Sweep;

#[derive(Default)]
struct TestCase {
    name: String,
    seconds: f64,
    failure: Option<Failure>,
    skipped: bool,
}

struct Failure {
    kind: String,
    message: String,
    details: String,
}

impl TestCase {
    fn failed(name: &str, kind: impl ToString, message: &str) -> Self {
        let failure = Failure {
            kind: kind.to_string(),
            message: message.into(),
            details: String::new(),
        };
        Self {
            name: name.into(),
            failure: Some(failure),
            ..Self::default()
        }
    }
}

pub fn render(folder: &Folder) -> String {
    let cases = match (&folder.acceptance, &folder.journal.audit) {
        (Some(acceptance), _) => hosts(acceptance),
        (_, Some(audit)) => calls(audit),
        _ => runs(&folder.sweep()),
    };
    let header = &folder.journal.header;
    let suite = format!("shakedown.{}", one_line(&header.campaign.to_string()));
    let failures = cases.iter().filter(|case| case.failure.is_some()).count();
    let skipped = cases.iter().filter(|case| case.skipped).count();
    let seconds = cases.iter().fold(0.0, |sum, case| sum + case.seconds);
    let xml = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites tests=(cases.len()) failures=(failures) {
            testsuite name=(suite) tests=(cases.len()) failures=(failures) errors="0" skipped=(skipped)
                time=(format!("{seconds:.3}")) timestamp=(one_line(&header.started))
                hostname=(one_line(&header.site.driver_host)) {
                @for case in &cases {
                    "\n"
                    testcase classname=(suite) name=(one_line(&case.name)) time=(format!("{:.3}", case.seconds)) {
                        @if let Some(Failure { kind, message, details }) = &case.failure {
                            failure type=(one_line(kind)) message=(one_line(message)) { (printable(details)) }
                        }
                        @if case.skipped { skipped {} }
                    }
                }
                "\n"
            }
        }
        "\n"
    };
    xml.into_string()
}

fn runs(sweep: &Sweep) -> Vec<TestCase> {
    let mut cases = Vec::new();
    for count in sweep.counts() {
        for run in &count.runs {
            let (status, outcome) = (Status::of(run), run.outcome.as_ref());
            let name = match repeat(run) {
                Some(repeat @ 1..) => format!("{}, repeat {repeat}", count.title()),
                _ => count.title(),
            };
            let failure = status.is_failure().then(|| Failure {
                kind: status.to_string(),
                message: explanation(run).into(),
                details: outcome
                    .map(|outcome| outcome.evidence.output_tail.clone())
                    .unwrap_or_default(),
            });
            let seconds = outcome.map_or(0.0, |outcome| outcome.seconds);
            cases.push(TestCase {
                name,
                seconds,
                failure,
                skipped: status == Status::REFUSED,
            });
        }
    }
    if !sweep.journal.is_complete() || cases.iter().all(|case| case.skipped) {
        cases.push(TestCase::failed(
            "every count ran",
            Status::Unfinished,
            &sweep.headline(),
        ));
    }
    cases
}

fn calls(audit: &Audit) -> Vec<TestCase> {
    let passed = audit.covered.iter().map(|call| TestCase {
        name: call.clone(),
        ..TestCase::default()
    });
    let defects = (1..).zip(&audit.defects).map(|(number, defect)| {
        TestCase::failed(
            &format!("defect {number}"),
            defect.kind,
            &defect.explanation,
        )
    });
    let gaps = crate::audit::gaps(audit);
    let gaps = (!gaps.is_empty())
        .then(|| TestCase::failed("the audit is complete", "incomplete", &gaps.join(" ")));
    chain!(defects, gaps, passed).collect()
}

fn hosts(acceptance: &Acceptance) -> Vec<TestCase> {
    let mut failures = acceptance
        .failures
        .iter()
        .into_group_map_by(|failure| failure.subject());
    let mut failed = |subject: &str| {
        let failures = failures.remove(subject)?;
        let reasons = failures.iter().map(|failure| &failure.reason).join("; ");
        Some(TestCase::failed(subject, &failures[0].stage, &reasons))
    };
    let hosts = acceptance.hosts.iter().map(|(host, &standing)| {
        failed(host).unwrap_or_else(|| match standing {
            Standing::Fail => TestCase::failed(host, standing, ""),
            _ => TestCase {
                name: host.clone(),
                skipped: standing == Standing::Untested,
                ..TestCase::default()
            },
        })
    });
    let mut cases = hosts.collect_vec();
    cases.extend(
        acceptance
            .failures
            .iter()
            .filter_map(|failure| failed(&failure.subject())),
    );
    if acceptance.verdict != ClusterVerdict::Pass && cases.iter().all(|case| case.failure.is_none())
    {
        cases.push(TestCase::failed(
            "cluster",
            acceptance.verdict,
            &acceptance.not_tested.join("; "),
        ));
    }
    cases
}
