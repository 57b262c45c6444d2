//! The page in headless Chromium.

use std::fs;
use std::path::Path;
use std::process::Command;

use protocol::experiment::Workload;
use protocol::outcome::{Outcome, Verdict};
use shakedown_tests::{Scratch, has, run};

use super::invented::{self, MARKUP, failed, gather, solved};

/// Clicks the first plot's button, and writes what it would have saved into the page.
const SAVE: &str = "<script>
HTMLAnchorElement.prototype.click = function () {
  const text = decodeURIComponent(this.href.slice(this.href.indexOf(',') + 1));
  document.body.append(`saved ${this.download} as ${new DOMParser().parseFromString(text, 'image/svg+xml').documentElement.constructor.name}`);
};
document.querySelector('figure button').click();
</script>";

/// Shows PAGE in a frame 390 pixels wide, and writes down what would be hard to read there.
const NARROW: &str = r#"<iframe width=390 height=800 srcdoc="PAGE" onload="
const page = this.contentDocument, faults = [];
page.querySelectorAll('details').forEach((details) => (details.open = true));
if (page.documentElement.scrollWidth > 390) faults.push('the page scrolls sideways');
for (const text of page.querySelectorAll('figure text')) {
  const own = text.getBoundingClientRect(), plot = text.ownerSVGElement.getBoundingClientRect();
  if (own.width > 0 && (own.left < plot.left - 1 || own.right > plot.right + 1)) faults.push('cut: ' + text.textContent);
  if (text.getAttribute('font-size') * text.getScreenCTM().a < 9 && !text.hasAttribute('transform')) faults.push('small: ' + text.textContent);
}
const style = (query) => getComputedStyle(page.querySelector(query));
const colours = [style('body').backgroundColor, style('figure rect').fill, style('figure text').fill];
this.replaceWith(`faults [${faults}] colours ${colours}`);
"></iframe>"#;

/// The page once its scripts have run, and its console messages. The page's own policy turns any
/// attempt at a request into such a message.
fn open(page: &Path) -> (String, Vec<String>) {
    chromium(page, &["--dump-dom"])
}

fn chromium(page: &Path, flags: &[&str]) -> (String, Vec<String>) {
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--enable-logging=stderr",
    ]);
    chromium.args(flags);
    if run(Command::new("id").arg("-u")).stdout.trim() == "0" {
        chromium.arg("--no-sandbox");
    }
    let ran = run(chromium
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(page))
    .exits(0);
    let console = ran.stderr.lines().filter(|line| line.contains(":CONSOLE"));
    (ran.stdout, console.map(String::from).collect())
}

#[test]
fn every_kind_of_page_opens_with_no_console_message_and_no_request() {
    if !has("chromium") {
        return;
    }
    let scratch = Scratch::default();
    let outcome = |ranks| match ranks {
        10 | 997 => failed(Verdict::Crash, MARKUP),
        _ => solved(1 << 30, 100.0 / f64::from(ranks), 0.1),
    };
    invented::sweep(
        &scratch,
        "<b>solve",
        Workload::default(),
        (1..=1000).map(|ranks| (ranks, Some(outcome(ranks)))),
    );
    invented::sweep(
        &scratch,
        "comm",
        Workload::Comm(Box::default()),
        [
            (2, Some(gather(2, None))),
            (64, Some(gather(64, Some(6001)))),
        ],
    );
    let hosts: Vec<_> = ["<i>&".into()]
        .into_iter()
        .chain((1..1000).map(|host| format!("n{host}")))
        .collect();
    invented::acceptance(&scratch, "accept", &hosts);
    scratch.shakedown("report '<b>solve' comm accept").exits(0);

    let html = scratch.read("comparison.html");
    assert!(html.len() < 6 << 20, "{} bytes", html.len());
    fs::write(scratch.path("page.html"), format!("{html}{SAVE}")).unwrap();
    let (dom, console) = open(&scratch.path("page.html"));
    assert_eq!(console, [""; 0]);
    for words in [
        "saved strong-scaling-time-to-solution.svg as SVGSVGElement",
        "cliff at 6001 B",
        "Host pairs: bandwidth",
        "&lt;script&gt;console.error(1)",
    ] {
        assert!(dom.contains(words), "no {words:?}");
    }
    assert!(!dom.contains("<b>solve") && !dom.contains("<i>&"));

    // The check can fail: a page that loads something is caught.
    fs::write(
        scratch.path("loads.html"),
        html[..html.find("<body>").unwrap()].to_owned() + "<img src='a.png'>",
    )
    .unwrap();
    assert!(
        open(&scratch.path("loads.html"))
            .1
            .concat()
            .contains("a.png")
    );
}

/// 200 counts that scale at 169% of the ideal from 2 ranks on, but for two failures on a host with a long name.
fn long_sweep(scratch: &Scratch, name: &str, slowdown: f64) {
    let host = "compute-node-".repeat(12);
    let outcome = |ranks| -> Outcome {
        match ranks {
            1 => solved(1 << 30, 100.0 * slowdown, 0.0),
            10 | 150 => {
                let mut outcome = failed(Verdict::Crash, &format!("Rank 0 on {host}"));
                outcome.evidence.output_tail = format!("last words of {ranks}");
                outcome
            }
            _ => solved(1 << 30, 100.0 * slowdown / 1.69 / f64::from(ranks), 0.0),
        }
    };
    invented::sweep(
        scratch,
        name,
        Workload::default(),
        (1..=200).map(|ranks| (ranks, Some(outcome(ranks)))),
    );
}

#[test]
fn a_printed_page_loses_no_column_and_no_evidence() {
    if !has("chromium") || !has("pdftotext") {
        return;
    }
    let scratch = Scratch::default();
    long_sweep(&scratch, "run", 1.0);
    scratch.shakedown("report run").exits(0);
    let pdf = scratch.path("page.pdf");
    chromium(
        &scratch.path("run/report.html"),
        &[&format!("--print-to-pdf={}", pdf.display())],
    );
    let text = run(Command::new("pdftotext").arg("-layout").arg(pdf).arg("-"))
        .exits(0)
        .stdout;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for words in [
        "last words of 10",
        "last words of 150",
        "speed-up efficiency",
        "3.38 169%",
        "338 169%",
    ] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
}

#[test]
fn two_runs_and_long_host_names_read_well_in_a_narrow_dark_window() {
    if !has("chromium") {
        return;
    }
    let scratch = Scratch::default();
    long_sweep(&scratch, "before", 1.0);
    long_sweep(&scratch, "after", 1.5);
    let hosts: Vec<_> = (1..=6)
        .map(|host| format!("{}{host}.cluster.example", "rack-12-chassis-3-".repeat(3)))
        .collect();
    invented::acceptance(&scratch, "accept", &hosts);
    scratch
        .shakedown("report before after accept")
        .exits(0)
        .says("(1.50x)");
    let page = scratch.read("comparison.html");
    for words in [
        "Strong scaling: time to solution",
        "1.07G unknowns",
        "core-hours a run",
        ">\n9.75\n<",
    ] {
        assert!(page.contains(words), "no {words:?}");
    }
    let framed = NARROW.replace("PAGE", &page.replace('&', "&amp;").replace('"', "&quot;"));
    fs::write(scratch.path("narrow.html"), framed).unwrap();
    let (dom, _) = chromium(
        &scratch.path("narrow.html"),
        &["--dump-dom", "--blink-settings=preferredColorScheme=0"],
    );
    let dark = "faults [] colours rgb(20, 24, 29),rgb(20, 24, 29),rgb(226, 231, 237)";
    assert!(dom.contains(dark), "{dom}");
}
