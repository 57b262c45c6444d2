//! What `health` prints: one line for Slurm's `Reason=`, or Prometheus text.

use itertools::{Itertools, chain};
use protocol::acceptance::{Acceptance, ClusterVerdict, Metric};
use protocol::text::{one_line, shortened};

const LONGEST_LINE: usize = 200;

pub fn line(found: &Acceptance, has_baseline: bool) -> String {
    let figures = [Metric::MemoryBandwidth, Metric::Flops, Metric::SolveRate].into_iter();
    let mut figures = figures.filter_map(|metric| {
        Some(format!(
            "{} {}",
            metric.name(),
            metric.show(found.typical.get(&metric)?.median)
        ))
    });
    let text = match found.verdict {
        ClusterVerdict::Pass if has_baseline => format!("OK: {}", figures.join(", ")),
        ClusterVerdict::Pass => format!("OK, with no baseline: {}", figures.join(", ")),
        ClusterVerdict::Fail | ClusterVerdict::LaunchFailed => format!(
            "FAIL: {}",
            found
                .failures
                .iter()
                .map(|failure| &failure.reason)
                .join("; ")
        ),
        ClusterVerdict::Incomplete => format!("UNSURE: {}", found.not_tested.join("; ")),
    };
    // Nothing in it means anything to a shell inside quotes.
    let plain =
        one_line(&format!("shakedown health {text}")).replace(['\'', '"', '`', '$', '\\'], "");
    shortened(&plain, LONGEST_LINE).replace('…', "~") + "\n"
}

pub fn prometheus(found: &Acceptance) -> String {
    let label = |text: &str| one_line(text).replace('\\', "\\\\").replace('"', "\\\"");
    let figures = found.figures.values().flatten();
    let figures = figures
        .map(|(metric, value)| format!("{{figure=\"{}\"}} {value}", label(&metric.to_string())));
    let counters = found.counters.values().flatten();
    let counters = counters.map(|(name, count)| format!("{{counter=\"{}\"}} {count}", label(name)));
    let families = [
        (
            "ok",
            "gauge",
            "1 if the host is healthy",
            vec![format!(
                " {}",
                u8::from(found.verdict == ClusterVerdict::Pass)
            )],
        ),
        (
            "failures",
            "gauge",
            "The checks that failed",
            vec![format!(" {}", found.failures.len())],
        ),
        (
            "duration_seconds",
            "gauge",
            "How long the test took",
            vec![format!(" {:.3}", found.seconds)],
        ),
        (
            "figure",
            "gauge",
            "What was measured, in the unit of its name",
            figures.collect(),
        ),
        (
            "errors_total",
            "counter",
            "Error and throttle counts since the host booted",
            counters.collect(),
        ),
    ];
    let lines = families
        .into_iter()
        .flat_map(|(name, kind, help, samples)| {
            let name = format!("shakedown_health_{name}");
            let head = [
                format!("# HELP {name} {help}\n"),
                format!("# TYPE {name} {kind}\n"),
            ];
            chain!(
                head,
                samples
                    .into_iter()
                    .map(move |sample| format!("{name}{sample}\n"))
            )
        });
    lines.collect()
}
