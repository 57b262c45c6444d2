//! The numbers that `--value` took from a program's runs.

use protocol::outcome::Outcome;

use crate::sweep::Series;

pub fn names<'a>(series: &Series<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let values = series
        .program()
        .into_iter()
        .flat_map(|program| &program.values);
    values.map(|value| value.name.as_str())
}

/// From the reference, relative to it unless it is zero. `None` for a value that was not compared.
pub fn deviation(outcome: &Outcome, name: &str) -> Option<f64> {
    let (value, &reference) = (outcome.values.get(name)?, outcome.references.get(name)?);
    let scale = if reference == 0.0 {
        1.0
    } else {
        reference.abs()
    };
    Some((value - reference) / scale).filter(|deviation| deviation.is_finite())
}

/// With every digit that the program gave.
pub fn show(value: f64) -> String {
    format!("{value:?}").trim_end_matches(".0").into()
}

pub fn show_deviation(deviation: f64) -> String {
    if deviation == 0.0 {
        "0".into()
    } else {
        format!("{deviation:+.1e}")
    }
}
