//! The table of counts for a paper or a proposal: `table.md` and `table.tex`.

use itertools::{Itertools, chain};
use protocol::text::one_line;

use crate::columns::{COST, CountTable, MAIN};
use crate::sweep::{Series, Sweep};

const MOST_ROWS: usize = 200;

/// The caption, and the headings followed by the rows.
fn contents(series: &Series, escape: fn(&str) -> String) -> (String, Vec<Vec<String>>) {
    let columns = chain!(MAIN, COST).filter(|(heading, _)| *heading != "fingerprint");
    let table = CountTable::new(series, &columns.copied().collect_vec(), MOST_ROWS);
    let facts = chain!(
        series.variant.map(String::from),
        [
            format!("Case: {}", series.subject()),
            format!("Machine: {}", series.machine())
        ]
    );
    let facts = facts.filter(|fact| !fact.is_empty()).map(|fact| fact + ".");
    let caption = chain!(facts, table.footnotes.clone()).join(" ");
    let lines = table.lines(|count| count.status().to_string());
    let lines = lines.map(|cells| cells.iter().map(|cell| escape(cell)).collect());
    (escape(&one_line(&caption)), lines.collect())
}

pub fn markdown(sweep: &Sweep) -> String {
    let table = |series| {
        let (caption, lines) = contents(series, escape_markdown);
        let rule = vec!["---:".into(); lines[0].len()];
        let lines = chain!(&lines[..1], [&rule], &lines[1..])
            .map(|cells| format!("| {} |\n", cells.join(" | ")));
        format!("{}\n{caption}\n", lines.format(""))
    };
    sweep.series.iter().map(table).join("\n")
}

/// Needs no package.
pub fn latex(sweep: &Sweep) -> String {
    let table = |series| {
        let (caption, lines) = contents(series, escape_latex);
        let line = |cells: &Vec<String>| format!("    {} \\\\\n", cells.join(" & "));
        format!(
            "\\begin{{table}}\n  \\centering\\small\n  \\begin{{tabular}}{{{}}}\n    \\hline\n{}    \\hline\n{}    \\hline\n  \\end{{tabular}}\n  \\caption{{{caption}}}\n\\end{{table}}\n",
            "r".repeat(lines[0].len()),
            line(&lines[0]),
            lines[1..].iter().map(line).format(""),
        )
    };
    sweep.series.iter().map(table).join("\n")
}

fn escape_markdown(text: &str) -> String {
    let escape = |c: char| chain!("\\`*_[]<>|&$~!#".contains(c).then_some('\\'), [c]);
    text.chars().flat_map(escape).collect()
}

fn escape_latex(text: &str) -> String {
    let escape = |c: char| match c {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{c}"),
        '\\' => "\\textbackslash{}".into(),
        '~' => "\\textasciitilde{}".into(),
        '^' => "\\textasciicircum{}".into(),
        '<' | '>' | '|' => format!("${c}$"),
        '\u{fffd}' => "?".into(),
        _ => c.into(),
    };
    // Two hyphens would become a dash.
    text.chars().map(escape).join("").replace("--", "-{}-")
}
