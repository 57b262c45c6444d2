//! An isolation as text: the experiments, then what they show.

use itertools::{Itertools, chain};
use protocol::isolation::{Isolation, Reading, Row, Workaround};

use crate::style::{Alignment, BAD, DOUBTFUL, GOOD, STRONG, paint, table};
use protocol::text::one_line;

/// The conclusion comes last, where a terminal leaves it in view.
pub fn render(isolation: &Isolation) -> String {
    let headings = ["question", "change", "failed", "reading"].map(|name| paint(STRONG, name));
    let rows = isolation.experiments.iter().chunk_by(|row| &row.topic);
    let rows = rows
        .into_iter()
        .flat_map(|(_, rows)| rows.enumerate())
        .map(|(index, row)| {
            let topic = if index == 0 {
                one_line(&row.topic)
            } else {
                String::new()
            };
            vec![
                topic,
                one_line(&row.change),
                row.tally.to_string(),
                reading(row),
            ]
        });
    let mut text = table(Alignment::Left, chain!([headings.to_vec()], rows));

    text += &format!("\n{}\n\n", one_line(&isolation.failure));
    let style = if isolation.has_finding() {
        STRONG
    } else {
        DOUBTFUL
    };
    for (index, sentence) in isolation.finding.iter().enumerate() {
        text += &match index {
            0 => format!("{}\n", paint(style, one_line(sentence))),
            _ => format!("  {}\n", one_line(sentence)),
        };
    }
    if !isolation.passes_with.is_empty() {
        text += &format!("\n{}\n", paint(STRONG, "Passes with"));
        text.extend(isolation.passes_with.iter().map(workaround));
    }
    text
}

fn reading(row: &Row) -> String {
    let style = match row.reading {
        Reading::Fails => BAD,
        Reading::Passes => GOOD,
        Reading::NotSeen | Reading::Differs => DOUBTFUL,
    };
    let remark = match (row.reading, row.took_effect) {
        (Reading::Differs, _) => row
            .other_failure
            .as_deref()
            .map(|text| &text[..text.char_indices().nth(60).map_or(text.len(), |(at, _)| at)]),
        (_, Some(true)) => Some("setting confirmed"),
        (_, Some(false)) => Some("no sign that it took effect"),
        (_, None) => None,
    };
    paint(style, row.reading)
        + &remark
            .map(|remark| format!(" ({})", one_line(remark)))
            .unwrap_or_default()
}

fn workaround(workaround: &Workaround) -> String {
    let env = workaround
        .env
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let how = chain!(env, workaround.flags.iter().cloned()).join(" ");
    format!(
        "  {} ({})\n      {}\n",
        one_line(&workaround.name),
        workaround.cost(),
        one_line(&how)
    )
}
