//! `report.html`: one file that opens offline. Maud escapes every text that goes into it.

mod acceptance;
mod audit;
mod axis;
mod calls;
mod counts;
mod failures;
mod heat_map;
mod isolation;
mod latency;
mod parts;
mod plot;
mod scaling;
mod trends;
mod values;

use itertools::Itertools;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use protocol::text::printable;

use crate::checks;
use crate::compare::{self, NamedSeries};
use crate::folder::Folder;
pub use parts::Location;
use parts::{Shown, badge, table};

/// The browser holds the page to its word that it loads nothing.
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// The page of one folder, or of several laid over each other.
pub fn render(folders: &[Folder], location: Location) -> String {
    let shown = || {
        folders.iter().enumerate().map(|(index, folder)| Shown {
            folder,
            index,
            location,
        })
    };
    let compared = compare::series(folders);
    let title = match folders {
        [folder] => format!("{}: {}", folder.name, folder.verdict()),
        _ => format!("{} run folders", folders.len()),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (title) " - Shakedown" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                @for shown in shown() { (verdict(shown)) }
                @for shown in shown() { (findings(shown, folders.len() > 1)) }
                (acceptance::changes(folders))
                (comparison(&compared))
                (values::render(&compared))
                (scaling::render(&compared))
                (calls::profiles(&compared))
                (latency::render(&compared))
                @for shown in shown() {
                    @if folders.len() > 1 { h2.folder { (shown.folder.path.display()) } }
                    (details(shown))
                }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    printable(&page.into_string())
}

fn verdict(shown: Shown) -> Markup {
    let folder = shown.folder;
    let header = &folder.journal.header;
    html! {
        header.passed[folder.passed()] {
            p.quiet { "Shakedown " (header.campaign) " · " (folder.name) " · " (header.started) }
            h1 { (badge(folder.verdict())) " " (folder.headline()) }
            @if let Some(latest) = folder.isolations.last() {
                p { (latest.isolation.finding.join(" ")) " " a href={ "#isolation-" (shown.index) } { "See the experiments." } }
            }
            @match &folder.acceptance {
                Some(acceptance) => (acceptance::overview(acceptance, shown)),
                None if folder.journal.audit.is_some() => {},
                None => {
                    @let sweep = folder.sweep();
                    (counts::overview(&sweep, shown))
                    @for statement in checks::statements(&sweep) { p.quiet { (statement) } }
                }
            }
            @for note in folder.journal.notes.iter() { p.note { (note) } }
        }
    }
}

/// What went wrong in a sweep comes before how fast the rest was.
fn findings(shown: Shown, is_named: bool) -> Markup {
    let sweep = shown.folder.sweep();
    html! {
        @if sweep.failed().next().is_some() {
            h2 { "Failures" @if is_named { " in " (shown.folder.path.display()) } }
            (failures::render(&sweep, shown))
        }
        (failures::interrupted(&sweep, shown))
        (calls::defects(&sweep))
        (isolation::render(shown))
    }
}

fn comparison(compared: &[NamedSeries]) -> Markup {
    html! {
        @if compared.len() > 1 {
            @let (headings, rows) = compare::table(compared);
            h2 { "Side by side" }
            @for warning in compare::warnings(compared) { p.note { (warning) } }
            (table("figures", headings, rows))
        }
    }
}

fn details(shown: Shown) -> Markup {
    let folder = shown.folder;
    let (header, site) = (&folder.journal.header, &folder.journal.header.site);
    let facts = [
        (
            "Launcher",
            format!("{} {}", site.launcher, site.launcher_version),
        ),
        (
            "Hosts",
            protocol::lists::compress(site.hosts.iter().map(String::as_str)),
        ),
        ("Processor", header.processor.clone().unwrap_or_default()),
        ("Libraries", header.libraries.iter().join("; ")),
        (
            "Driver",
            format!(
                "Shakedown {} on {}, in {}",
                header.version, site.driver_host, site.directory
            ),
        ),
    ];
    html! {
        @match (&folder.acceptance, &folder.journal.audit) {
            (Some(acceptance), _) => (acceptance::render(acceptance, shown)),
            (_, Some(found)) => (audit::render(found, shown)),
            _ => (counts::tables(&folder.sweep(), shown)),
        }
        h2 { "Set-up" }
        dl {
            @for (name, value) in facts { @if !value.trim().is_empty() { dt { (name) } dd { (value) } } }
            dt { "Data" }
            dd { @for file in ["summary.json", "results.csv", "junit.xml"] { (shown.file(file)) " " } }
        }
        @if folder.acceptance.is_some() { (acceptance::signatures()) }
    }
}
