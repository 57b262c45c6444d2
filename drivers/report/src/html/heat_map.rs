//! Pairs of hosts as a square picture.

use itertools::Itertools;
use maud::{Markup, html};
use plotters::prelude::*;
use records::acceptance::{Metric, PairCell, PairMap};

use super::axis::Axis;
use super::plot::{ALARM, figure, font};
use crate::text::shortened;

const UNTRIED: RGBColor = RGBColor(0xf0, 0xf0, 0xf0);
const NO_ANSWER: RGBColor = RGBColor(0x1c, 0x21, 0x28);
const SHADES: [u32; 6] = [0xdeebf7, 0xb5d4ea, 0x7fb8dc, 0x4a97c9, 0x2070b4, 0x08468b];

/// Shades run from zero, so that noise among healthy pairs does not look like a pattern.
pub fn render(map: &PairMap, metric: Metric, value: fn(&PairCell) -> Option<f32>) -> Markup {
    let values = map.cells.iter().flatten().flatten().filter_map(value);
    let Some(top) = values.map(f64::from).reduce(f64::max) else {
        return html! {};
    };
    let step = top / SHADES.len() as f64;
    let shade = |index: usize| {
        let [_, red, green, blue] = SHADES[index.min(SHADES.len() - 1)].to_be_bytes();
        RGBColor(red, green, blue)
    };
    let fill = |cell: &Option<PairCell>| match cell.as_ref().map(value) {
        None => UNTRIED,
        Some(None) => NO_ANSWER,
        Some(Some(value)) => shade((f64::from(value) / step) as usize),
    };
    let mut legend = (0..SHADES.len())
        .map(|index| {
            (
                format!("to {}", metric.show(step * (index + 1) as f64)),
                shade(index),
            )
        })
        .collect_vec();
    legend.extend([
        ("not tried".into(), UNTRIED),
        ("no answer".into(), NO_ANSWER),
        ("bad link (ringed)".into(), ALARM),
    ]);
    let names = map
        .labels
        .iter()
        .map(|label| shortened(label, 16))
        .collect_vec();
    let room = 16
        + 7 * names
            .iter()
            .map(|name| name.chars().count())
            .max()
            .unwrap_or(0) as u32;
    figure(
        &format!("Host pairs: {}", metric.name()),
        &legend,
        480,
        |area| {
            let axis = Axis::bands("", &names, 24);
            let mut builder = ChartBuilder::on(area);
            builder
                .margin(6)
                .margin_left(40)
                .margin_right(56)
                .x_label_area_size(room)
                .y_label_area_size(room);
            let mut chart = builder.build_cartesian_2d(axis.clone(), axis.reversed())?;
            let upright = font(14).transform(FontTransform::Rotate90);
            chart
                .configure_mesh()
                .disable_mesh()
                .axis_style(TRANSPARENT)
                .label_style(font(14))
                .x_label_style(upright)
                .draw()?;
            for (y, row) in (0..).map(f64::from).zip(&map.cells) {
                // A run of one shade is one rectangle, which keeps a large cluster's page small.
                let mut x = 0.0;
                chart.draw_series(row.iter().map(fill).dedup_with_count().map(
                    |(length, fill)| {
                        x += length as f64;
                        Rectangle::new([(x - length as f64, y), (x, y + 1.0)], fill.filled())
                    },
                ))?;
            }
            let radius = (140 / names.len().max(1)).clamp(4, 12) as u32;
            for (y, row) in (0..).map(f64::from).zip(&map.cells) {
                let bad = row
                    .iter()
                    .positions(|cell| cell.is_some_and(|cell| cell.bad));
                chart.draw_series(bad.map(|x| {
                    Circle::new((x as f64 + 0.5, y + 0.5), radius, ALARM.stroke_width(3))
                }))?;
            }
            Ok(())
        },
    )
}
