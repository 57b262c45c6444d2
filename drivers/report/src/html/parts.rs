//! What the sections of the page are built from.

use maud::{Markup, Render, html};

use crate::folder::Folder;

/// Where a page will lie.
#[derive(Clone, Copy, PartialEq)]
pub enum Location {
    /// In its one run folder, so that links to the files there hold.
    InFolder,
    Elsewhere,
}

/// A run folder as the page shows it.
#[derive(Clone, Copy)]
pub struct Shown<'a> {
    pub folder: &'a Folder,
    /// Keeps the anchors of several folders apart.
    pub index: usize,
    pub location: Location,
}

impl Shown<'_> {
    /// A file of the run folder.
    pub fn file(&self, path: &str) -> Markup {
        html! {
            @match self.location {
                Location::InFolder => a href={ "./" (path) } { (path) },
                Location::Elsewhere => code { (self.folder.path.join(path).display()) },
            }
        }
    }
}

/// Text with a button that copies it.
pub fn copyable(text: &str) -> Markup {
    html! { div.copyable { pre { (text) } button { "Copy" } } }
}

/// A verdict in its colour. The word is always there, for those who cannot tell the colours apart.
pub fn badge(verdict: impl ToString) -> Markup {
    let verdict = verdict.to_string();
    html! { span class={ "badge " (verdict.replace(' ', "-")) } { (verdict) } }
}

/// One square of a strip of counts or hosts.
pub fn tile(name: impl Render, verdict: impl ToString, anchor: &str, hint: &str) -> Markup {
    let verdict = verdict.to_string();
    html! { a class=(verdict) href={ "#" (anchor) } title=(hint) { b { (name) } small { (verdict) } } }
}

/// Past a screenful, the tiles that passed shrink to leave the others in view.
pub fn strip(tiles: Vec<Markup>) -> Markup {
    html! { nav.strip.dense[tiles.len() > 100] { @for tile in tiles { (tile) } } }
}

pub fn table<Cells: IntoIterator<Item: Render>>(
    class: &str,
    headings: impl IntoIterator<Item: Render>,
    rows: impl IntoIterator<Item = Cells>,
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
