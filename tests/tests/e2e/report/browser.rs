//! The page in headless Chromium.

use std::fs;
use std::path::Path;
use std::process::Command;

use protocol::experiment::Workload;
use protocol::outcome::Verdict;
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

/// The page once its scripts have run, and its console messages. The page's own policy turns any
/// attempt at a request into such a message.
fn open(page: &Path) -> (String, Vec<String>) {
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
        "--dump-dom",
    ]);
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
