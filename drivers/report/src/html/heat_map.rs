//! Pairs of hosts as a square picture.

use itertools::Itertools;
use maud::{Markup, html};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use protocol::acceptance::{Metric, PairCell, PairMap};
use protocol::text::{digits, median, shortened};

use super::axis::Axis;
use super::plot::{ALARM, Labels, figure, font, rgb};

/// How many times worse than the median pair each shade reaches. Noise stays in the palest.
const SHADES: [(f64, RGBColor); 4] = [
    (1.15, rgb(0xd3e5f3)),
    (1.5, rgb(0x9cc7e3)),
    (2.0, rgb(0x5fa4d0)),
    (4.0, rgb(0x2b7bba)),
];
const WORST: RGBColor = rgb(0x08468b);
const SILENT: RGBColor = rgb(0x000000);
/// Not white, which the page darkens in dark mode.
const ON_DARK: RGBColor = rgb(0xfefefe);
const UNTRIED: RGBColor = rgb(0xf6f6f6);
/// No side has more names.
const NAMES: usize = 20;
/// Up to so many squares a side, each shows its value.
const VALUES: usize = 10;

/// `typical` is the median host's figure, where any has one.
pub fn render(
    map: &PairMap,
    metric: Metric,
    typical: Option<f64>,
    value: fn(&PairCell) -> Option<f32>,
) -> Markup {
    let values = map.cells.iter().flatten().flatten().filter_map(value);
    let Some(median) =
        median(values.map(f64::from)).map(|of_squares| typical.unwrap_or(of_squares))
    else {
        return html! {};
    };
    let (power, within, beyond) = if metric.more_is_better() {
        (-1, "≥", "<")
    } else {
        (1, "≤", ">")
    };
    let fill = |cell: &Option<PairCell>| match cell.as_ref().map(value) {
        None => UNTRIED,
        Some(None) => SILENT,
        Some(Some(value)) => {
            let worse = (f64::from(value) / median).powi(power);
            SHADES
                .iter()
                .find(|(limit, _)| worse <= *limit)
                .map_or(WORST, |&(_, shade)| shade)
        }
    };
    let key = |sign, limit: f64| format!("{sign} {}", metric.show(median * limit.powi(power)));
    let mut legend = SHADES
        .map(|(limit, shade)| (key(within, limit), shade))
        .to_vec();
    legend.push((key(beyond, SHADES[SHADES.len() - 1].0), WORST));
    legend.extend(
        [
            ("no answer", SILENT),
            ("not tried", UNTRIED),
            ("bad pair (ringed)", ALARM),
        ]
        .map(|(name, fill)| (name.into(), fill)),
    );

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
        &Labels {
            title: format!("Host pairs: {}", metric.name()),
            caption: vec![format!(
                "The median is {}. Darker is worse.",
                metric.show(median)
            )],
        },
        &legend,
        410,
        |area| {
            let axis = Axis::bands("", &names, NAMES);
            let mut builder = ChartBuilder::on(area);
            builder
                .margin(6)
                .margin_right(20)
                .margin_bottom(6 + room)
                .y_label_area_size(room);
            let mut chart = builder.build_cartesian_2d(axis.clone(), axis.clone().reversed())?;
            chart
                .configure_mesh()
                .disable_mesh()
                .axis_style(TRANSPARENT)
                .label_style(font(14))
                .draw()?;
            // The axis would centre turned names on its ticks, and so run them into the picture.
            let turned = font(14)
                .transform(FontTransform::Rotate90)
                .pos(Pos::new(HPos::Left, VPos::Center));
            chart.draw_series(axis.ticks.iter().map(|(x, name)| {
                EmptyElement::at((*x, names.len() as f64))
                    + Text::new(name.clone(), (0, 6), turned.clone())
            }))?;
            let rows = (0..).map(f64::from).zip(&map.cells);
            for (y, row) in rows.clone() {
                // A run of one shade is one rectangle, which keeps a large cluster's page small.
                let mut x = 0.0;
                chart.draw_series(row.iter().map(fill).dedup_with_count().map(
                    |(length, fill)| {
                        x += length as f64;
                        Rectangle::new([(x - length as f64, y), (x, y + 1.0)], fill.filled())
                    },
                ))?;
            }
            for (y, row) in rows.clone().filter(|_| names.len() <= VALUES) {
                chart.draw_series((0..).map(f64::from).zip(row).filter_map(|(x, cell)| {
                    let is_dark = [SHADES[3].1, WORST].contains(&fill(cell));
                    let ink = if is_dark { &ON_DARK } else { &SILENT };
                    let style = font(14)
                        .color(ink)
                        .pos(Pos::new(HPos::Center, VPos::Center));
                    Some(Text::new(
                        digits(value(cell.as_ref()?)?.into()),
                        (x + 0.5, y + 0.5),
                        style,
                    ))
                }))?;
            }
            let radius = (170 / names.len().max(1)).clamp(4, 20) as u32;
            for (y, row) in rows {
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
