//! Figures, each a complete SVG with its own title and legend, so that it can be saved and published.

use std::io;

use itertools::Itertools;
use maud::{Markup, PreEscaped, html};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use protocol::text::{one_line, shortened};

use super::axis::Axis;

pub type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<io::Error>>;
pub type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;

pub const GREY: RGBColor = rgb(0x808890);
pub const ALARM: RGBColor = rgb(0xc62828);
pub const INK: RGBColor = rgb(0x1c2128);
const QUIET: RGBColor = rgb(0x59636e);
/// Narrow enough for the text to be read on a phone, and in one column of a paper.
pub const WIDTH: i32 = 440;
const MARGIN: i32 = 12;
const TOP: i32 = 32;
const CAPTION_LINE: i32 = 15;
const LINE: i32 = 18;

/// The colours of Okabe and Ito, which stay apart for colour-blind readers.
pub fn colour(index: usize) -> RGBColor {
    let colours = [
        0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0x56b4e9, 0xd55e00, 0x7d7d7d, 0xbdb200,
    ];
    rgb(colours[index % colours.len()])
}

pub const fn rgb(hex: u32) -> RGBColor {
    let [_, red, green, blue] = hex.to_be_bytes();
    RGBColor(red, green, blue)
}

pub fn font(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

/// What a figure says beside its drawing.
#[derive(Clone, Default)]
pub struct Labels {
    /// Also names the saved file.
    pub title: String,
    /// What ran and where, and what the marks mean.
    pub caption: Vec<String>,
}

/// Breaks `text` into at most four lines that fit the figure.
fn wrapped(text: &str) -> Vec<String> {
    const COLUMNS: usize = 68;
    let text = shortened(&one_line(text), 4 * (COLUMNS - 10));
    let words = text.split(' ').map(|word| shortened(word, COLUMNS));
    let lines =
        words.coalesce(
            |line, word| match line.chars().count() + word.chars().count() < COLUMNS {
                true => Ok(format!("{line} {word}")),
                false => Err((line, word)),
            },
        );
    lines.filter(|line| !line.is_empty()).collect()
}

/// A drawing of the given height, with its title above, and its legend and caption below.
pub fn figure(
    labels: &Labels,
    legend: &[(String, RGBColor)],
    height: i32,
    draw: impl FnOnce(&Area) -> Drawn,
) -> Markup {
    let title = &labels.title;
    let (mut x, mut y) = (MARGIN, TOP + height);
    let legend = legend.iter().map(|(name, colour)| {
        let name = shortened(name, 50);
        let width = 30 + 7 * name.chars().count() as i32;
        if x + width > WIDTH && x > MARGIN {
            (x, y) = (MARGIN, y + LINE);
        }
        x += width;
        (name, colour, x - width, y)
    });
    let legend = legend.collect_vec();
    let caption = labels
        .caption
        .iter()
        .flat_map(|text| wrapped(text))
        .collect_vec();
    let below = y + if legend.is_empty() { 0 } else { LINE + 4 };
    let bottom = below + CAPTION_LINE * caption.len() as i32 + 6;
    let mut svg = String::new();
    let drawn = (|| {
        let area =
            SVGBackend::with_string(&mut svg, (WIDTH as u32, bottom as u32)).into_drawing_area();
        area.fill(&WHITE)?;
        area.draw_text(&shortened(title, 46), &font(19), (MARGIN, 10))?;
        for (name, colour, x, y) in legend {
            area.draw(&Rectangle::new([(x, y), (x + 11, y + 11)], colour.filled()))?;
            area.draw_text(&name, &font(16), (x + 16, y + 1))?;
        }
        for (line, y) in caption.iter().zip((below..).step_by(CAPTION_LINE as usize)) {
            area.draw_text(line, &font(14).color(&QUIET), (MARGIN, y))?;
        }
        draw(&area.margin(TOP, bottom - TOP - height, 0, 0))?;
        area.present()
    })();
    // Smoothing would show seams between rectangles that touch.
    let svg = svg.replace(
        "</svg>",
        "<style>rect { shape-rendering: crispEdges }</style></svg>",
    );
    let words = title.split(|c: char| !c.is_alphanumeric());
    let file = words
        .filter(|word| !word.is_empty())
        .join("-")
        .to_lowercase();
    html! {
        @match drawn {
            // Plotters escapes the text in it.
            Ok(()) => figure aria-label=(title) { (PreEscaped(svg)) button value={ (file) ".svg" } { "Save SVG" } },
            Err(error) => p.note { (title) " could not be drawn: " (error) },
        }
    }
}

/// Draws the axes and their grid.
pub fn chart<'a, 'b>(area: &'a Area<'b>, x: Axis, y: Axis) -> Drawn<Chart<'a, 'b>> {
    let titles = (x.title, y.title);
    let mut chart = ChartBuilder::on(area)
        .margin(6)
        .margin_right(18)
        .x_label_area_size(42)
        .y_label_area_size(76)
        .build_cartesian_2d(x, y)?;
    let mut mesh = chart.configure_mesh();
    mesh.x_desc(titles.0)
        .y_desc(titles.1)
        .label_style(font(16))
        .axis_style(GREY);
    mesh.light_line_style(TRANSPARENT)
        .bold_line_style(GREY.mix(0.2))
        .draw()?;
    Ok(chart)
}

/// A curve through measured points.
pub struct Line {
    pub name: String,
    pub colour: RGBColor,
    pub points: Vec<(f64, f64)>,
    /// The range of the repeats: x, least and most.
    pub ranges: Vec<(f64, f64, f64)>,
    /// What perfect scaling would give.
    pub ideal: Vec<(f64, f64)>,
    /// Points to ring and name.
    pub marks: Vec<((f64, f64), String)>,
}

impl Line {
    pub fn new(name: String, colour: RGBColor, points: Vec<(f64, f64)>) -> Self {
        Self {
            name,
            colour,
            points,
            ranges: Vec::new(),
            ideal: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Every height that the plot must show.
    pub fn heights(&self) -> impl Iterator<Item = f64> {
        let points = self.points.iter().chain(&self.ideal).map(|&(_, y)| y);
        points.chain(
            self.ranges
                .iter()
                .flat_map(|&(_, least, most)| [least, most]),
        )
    }
}

/// Leaves out the points that lie on a straight line in a logarithmic plot, where they would break its dashes.
fn corners(points: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let slope = |a: &(f64, f64), b: &(f64, f64)| (b.1 / a.1).ln() / (b.0 / a.0).ln();
    let bends = points
        .iter()
        .tuple_windows()
        .filter(|(a, b, c)| (slope(a, b) - slope(b, c)).abs() > 1e-6);
    itertools::chain!(
        points.first(),
        bends.map(|(_, bend, _)| bend),
        points.last()
    )
    .copied()
    .collect()
}

pub fn lines(labels: &Labels, x: Axis, y: Axis, lines: &[Line]) -> Markup {
    let mut legend = lines
        .iter()
        .map(|line| (line.name.clone(), line.colour))
        .collect_vec();
    if lines.iter().any(|line| !line.ideal.is_empty()) {
        legend.push(("ideal (dashed)".into(), GREY));
    }
    figure(labels, &legend, 260, |area| {
        let mut chart = chart(area, x, y)?;
        for line in lines {
            let (colour, points) = (line.colour, line.points.iter().copied());
            chart.draw_series(DashedLineSeries::new(
                corners(&line.ideal),
                6,
                4,
                GREY.into(),
            ))?;
            let bars = line.ranges.iter().map(|&(x, least, most)| {
                PathElement::new([(x, least), (x, most)], colour.mix(0.6).stroke_width(2))
            });
            chart.draw_series(bars)?;
            chart.draw_series(LineSeries::new(points.clone(), colour.stroke_width(2)))?;
            if points.len() <= 40 {
                chart.draw_series(points.map(|point| Circle::new(point, 3, colour.filled())))?;
            }
        }
        // Names of marks that nearly coincide would be unreadable, so only the first is written.
        let mut named: Vec<(i32, i32)> = Vec::new();
        for (line, (point, name)) in lines
            .iter()
            .flat_map(|line| std::iter::repeat(line).zip(&line.marks))
        {
            let (x, y) = chart.backend_coord(point);
            let is_free = named
                .iter()
                .all(|other| (x - other.0).abs() > 130 || (y - other.1).abs() > 14);
            let name = if is_free { name.clone() } else { String::new() };
            named.extend(is_free.then_some((x, y)));
            let (side, offset) = if x > WIDTH / 2 {
                (HPos::Right, -10)
            } else {
                (HPos::Left, 10)
            };
            let falls = line.points.first().is_some_and(|first| first.1 > point.1);
            let rise = if falls == (offset < 0) { 18 } else { -4 };
            let style = font(16).color(&ALARM).pos(Pos::new(side, VPos::Bottom));
            let ring = EmptyElement::at(*point) + Circle::new((0, 0), 7, ALARM.stroke_width(2));
            chart.draw_series([ring + Text::new(name, (offset, rise), style)])?;
        }
        Ok(())
    })
}
