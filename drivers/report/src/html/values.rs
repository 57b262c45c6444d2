//! A program's values against the count, as deviations from their references.

use itertools::{Itertools, chain};
use maud::{Markup, html};

use super::axis::Axis;
use super::plot::{self, Labels, Line, colour};
use crate::compare::{NamedSeries, caption};
use crate::values::{deviation, names};

/// Of more counts, a sample is drawn.
const MOST_COUNTS: usize = 300;

pub fn render(compared: &[NamedSeries]) -> Markup {
    let names = compared
        .iter()
        .flat_map(|named| names(&named.series))
        .unique();
    let plots = names.filter_map(|name| plot(name, compared)).collect_vec();
    html! { @if !plots.is_empty() { h2 { "Values" } div.plots { @for plot in plots { (plot) } } } }
}

fn plot(name: &str, compared: &[NamedSeries]) -> Option<Markup> {
    let tolerance = compared
        .iter()
        .find_map(|named| named.series.program())?
        .value_rtol();
    let lines = compared.iter().enumerate().map(|(index, named)| {
        let counts = named.series.sample(MOST_COUNTS).into_iter();
        let points = counts.filter_map(|count| {
            Some((
                count.ranks.into(),
                deviation(count.worst().outcome.as_ref()?, name)?,
            ))
        });
        let label = if compared.len() > 1 {
            &named.name
        } else {
            name
        };
        let mut line = Line::new(label.into(), colour(index), points.collect());
        let beyond = line.points.iter().filter(|point| point.1.abs() > tolerance);
        line.marks = beyond
            .map(|&point| (point, format!("differs at {}", point.0)))
            .collect();
        line
    });
    let lines = lines.filter(|line| !line.points.is_empty()).collect_vec();
    let counts = lines
        .iter()
        .flat_map(|line| &line.points)
        .map(|point| point.0 as u32)
        .collect_vec();
    let largest = lines
        .iter()
        .flat_map(Line::heights)
        .map(f64::abs)
        .reduce(f64::max)?;
    let y = Axis::about_zero(
        "relative deviation",
        if largest > 0.0 { largest } else { tolerance },
    );
    let meaning =
        format!("Deviation is (value - reference) / |reference|. The tolerance is {tolerance:e}.");
    let labels = Labels {
        title: format!("{name} at every count"),
        caption: chain!(
            caption(
                compared
                    .iter()
                    .filter(|named| names(&named.series).contains(&name))
            ),
            [meaning]
        )
        .collect(),
    };
    Some(plot::lines(
        &labels,
        Axis::counts("MPI ranks", &counts),
        y,
        &lines,
    ))
}
