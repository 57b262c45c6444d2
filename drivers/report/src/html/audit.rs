//! The defects that an audit found, and what it covered.

use itertools::Itertools;
use maud::{Markup, html};
use protocol::audit::Audit;

use super::parts::{Shown, badge};
use crate::audit::{facts, gaps};

pub fn render(audit: &Audit, shown: Shown) -> Markup {
    html! {
        @for gap in gaps(audit) { p.note { (gap) } }
        @for (number, defect) in (1..).zip(&audit.defects) {
            h2 { "Defect " (number) }
            p { (badge(defect.kind)) " " (defect.explanation) }
            dl {
                @for (label, fact) in facts(defect) { dt { (label) } dd { (fact) } }
                @if let Some(file) = &defect.reproducer { dt { "Reproducer" } dd { (shown.file(file)) } }
            }
            @if let Some(source) = &defect.source { details { summary { "The C program" } pre { (source) } } }
        }
        h2 { "Coverage" }
        dl {
            dt { "Cases" } dd { (audit.cases) ", from seed " (audit.seed) }
            @if !audit.settings.is_empty() { dt { "Other settings" } dd { (audit.settings.iter().join("; ")) } }
            dt { "Calls made" } dd { (audit.covered.iter().join(", ")) }
            dt { "Not made" } dd { (audit.not_covered.join(", ")) }
        }
    }
}
