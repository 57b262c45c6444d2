//! `report.html`: one file that opens offline. Maud escapes every text that goes into it.

mod acceptance;
mod axis;
mod counts;
mod failures;
mod heat_map;
mod isolation;
mod latency;
mod plot;
mod scaling;

use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use crate::Folder;
use crate::compare::{self, Compared};
use protocol::text::printable;

/// The browser holds the page to its word that it loads nothing.
const POLICY: &str =
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// A run folder as the page shows it.
#[derive(Clone, Copy)]
struct Shown<'a> {
    folder: &'a Folder,
    /// Keeps the anchors of several folders apart.
    index: usize,
    /// The page lies in the folder, so links to its files hold.
    is_home: bool,
}

impl Shown<'_> {
    /// A file of the run folder.
    fn file(&self, path: &str) -> Markup {
        html! {
            @if self.is_home { a href={ "./" (path) } { (path) } }
            @else { code { (self.folder.path.join(path).display()) } }
        }
    }
}

/// The page of one folder, or of several laid over each other. `is_home` says that it will lie in the one.
pub fn render(folders: &[Folder], is_home: bool) -> String {
    let shown = || {
        folders.iter().enumerate().map(|(index, folder)| Shown {
            folder,
            index,
            is_home,
        })
    };
    let compared = compare::series(folders);
    let title = match folders {
        [folder] => format!("{}: {}", folder.name(), folder.verdict()),
        _ => format!("{} run folders", folders.len()),
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (title) " - Shakedown" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                @for shown in shown() { (verdict(shown)) }
                @for shown in shown() { (findings(shown, folders.len() > 1)) }
                (comparison(&compared))
                (scaling::render(&compared))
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
            p.quiet { "Shakedown " (header.campaign) " · " (folder.name()) " · " (header.started) }
            h1 { (badge(folder.verdict())) " " (folder.headline()) }
            @if let Some(isolation) = &folder.isolation {
                p { (isolation.finding.join(" ")) " " a href={ "#isolation-" (shown.index) } { "See the experiments." } }
            }
            @match &folder.acceptance {
                Some(acceptance) => (acceptance::overview(acceptance, shown)),
                None => (counts::overview(&folder.sweep(), shown)),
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
        @if let Some(isolation) = &shown.folder.isolation { (isolation::render(isolation, shown)) }
    }
}

fn comparison(compared: &[Compared]) -> Markup {
    html! {
        @if compared.len() > 1 {
            @let (headings, rows) = compare::table(compared);
            h2 { "Side by side" }
            @for warning in compare::disagreements(compared) { p.note { (warning) } }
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
        ("Hosts", protocol::text::abridged(&site.hosts)),
        (
            "Driver",
            format!(
                "Shakedown {} on {}, in {}",
                header.version, site.driver_host, site.directory
            ),
        ),
    ];
    html! {
        @match &folder.acceptance {
            Some(acceptance) => (acceptance::render(acceptance, shown)),
            None => (counts::tables(&folder.sweep(), shown)),
        }
        h2 { "Set-up" }
        dl {
            @for (name, value) in facts { @if !value.trim().is_empty() { dt { (name) } dd { (value) } } }
            dt { "Data" }
            dd { @for file in ["summary.json", "results.csv", "junit.xml"] { (shown.file(file)) " " } }
        }
    }
}

/// A verdict in its colour. The word is always there, for those who cannot tell the colours apart.
fn badge(verdict: impl ToString) -> Markup {
    let verdict = verdict.to_string();
    html! { span class={ "badge " (verdict.replace(' ', "-")) } { (verdict) } }
}

/// One square of a strip of counts or hosts.
fn tile(name: impl Render, verdict: impl ToString, anchor: &str, hint: &str) -> Markup {
    let verdict = verdict.to_string();
    html! { a class=(verdict) href={ "#" (anchor) } title=(hint) { b { (name) } small { (verdict) } } }
}

/// Past a screenful, the tiles that passed shrink to leave the others in view.
fn strip(tiles: Vec<Markup>) -> Markup {
    html! { nav.strip.dense[tiles.len() > 100] { @for tile in tiles { (tile) } } }
}

fn table<Row: IntoIterator<Item: Render>>(
    class: &str,
    headings: impl IntoIterator<Item: Render>,
    rows: impl IntoIterator<Item = Row>,
) -> Markup {
    html! {
        div.scroll {
            table class=(class) {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
            }
        }
    }
}
