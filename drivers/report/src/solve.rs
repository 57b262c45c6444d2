//! The result of one solve, for people and as JSON.

use protocol::solved::Solved;
use serde_json::json;

const FORMAT: u32 = 1;

fn verdict(solved: &Solved) -> &'static str {
    if solved.failure.is_none() {
        "pass"
    } else {
        "wrong"
    }
}

pub fn text(solved: &Solved) -> String {
    let Solved {
        ranks,
        nodes,
        threads,
        cells,
        unknowns,
        balance,
        neighbours,
        halo_bytes,
        empty_ranks,
        iterations,
        residual,
        seconds,
        ..
    } = solved;
    let error = solved
        .l2_error
        .map(|error| format!(", L2 error {error:.3e}"));
    let caveat = if solved.oversubscribed {
        " (meaningless: more threads than cores)"
    } else {
        ""
    };
    let cause = solved.failure.as_ref().map(|cause| format!(": {cause}"));
    let rows = [
        ("problem", format!("{unknowns} unknowns, {cells} cells")),
        ("method", solved.method.clone()),
        (
            "placement",
            format!("ranks {ranks}, nodes {nodes}, threads {threads}"),
        ),
        (
            "partition",
            format!(
                "balance {balance:.3}, empty ranks {empty_ranks}, at most {neighbours} neighbours and {halo_bytes} halo bytes"
            ),
        ),
        (
            "iterations",
            format!(
                "{iterations}, residual {residual:.2e}{}",
                error.unwrap_or_default()
            ),
        ),
        ("integral", format!("{:.12e}", solved.solution_integral)),
        (
            "seconds",
            format!(
                "set-up {:.3}, solve {:.3}{caveat}",
                seconds.setup, seconds.solve
            ),
        ),
        (
            "fingerprint",
            solved
                .fingerprint
                .clone()
                .unwrap_or_else(|| "none: these options are not exact".into()),
        ),
    ];
    let checks = solved
        .checks
        .iter()
        .map(|check| ("checked", check.to_string()));
    let notes = solved.notes.iter().map(|note| ("note", note.clone()));
    let verdict = (
        "verdict",
        format!("{}{}", verdict(solved), cause.unwrap_or_default()),
    );
    let rows = rows.into_iter().chain(checks).chain(notes).chain([verdict]);
    rows.map(|(name, value)| format!("{name:<12} {value}\n"))
        .collect()
}

pub fn json(solved: &Solved) -> String {
    let mut document = json!(solved);
    (document["format_version"], document["verdict"]) = (FORMAT.into(), verdict(solved).into());
    format!("{document:#}\n")
}

/// The JSON of a solve that has no figures.
pub fn ended_early(verdict: &str, failure: &str) -> String {
    format!(
        "{:#}\n",
        json!({ "format_version": FORMAT, "verdict": verdict, "failure": failure })
    )
}
