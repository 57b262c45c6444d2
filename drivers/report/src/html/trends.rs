//! Each figure of the hosts over the time of an acceptance run.

use itertools::{Itertools, chain};
use maud::{Markup, html};
use protocol::acceptance::{Acceptance, Metric, Trend};
use protocol::text::{digits, trimmed};

use super::axis::Axis;
use super::plot::{GREY, Labels, Line, colour, lines};

pub fn render(acceptance: &Acceptance) -> Markup {
    html! {
        @if !acceptance.trends.is_empty() {
            h2 { "Through the soak" }
            div.plots { @for trend in &acceptance.trends { (plot(trend, acceptance.groups.len() > 1)) } }
        }
    }
}

fn plot(trend: &Trend, is_named: bool) -> Markup {
    let last = trend.spread.last().map_or(0.0, |point| point[0]);
    let (unit, seconds) = if last > 600.0 {
        ("minutes", 60.0)
    } else {
        ("seconds", 1.0)
    };
    let median = Line {
        ranges: trend
            .spread
            .iter()
            .map(|&[time, least, _, most]| (time / seconds, least, most))
            .collect(),
        ..Line::new(
            "median".into(),
            GREY,
            trend
                .spread
                .iter()
                .map(|point| (point[0] / seconds, point[2]))
                .collect(),
        )
    };
    let hosts = trend
        .hosts
        .iter()
        .enumerate()
        .map(|(index, (host, points))| {
            Line::new(
                host.clone(),
                colour(index),
                points
                    .iter()
                    .map(|&(time, value)| (time / seconds, value))
                    .collect(),
            )
        });
    let all = chain!(hosts, [median]).collect_vec();
    let top = all.iter().flat_map(Line::heights).fold(0.0, f64::max);
    let group = if is_named {
        format!(", {}", trend.group)
    } else {
        String::new()
    };
    let labels = Labels {
        title: format!("Over time: {}{group}", trend.metric.name()),
        caption: vec!["Bars span all hosts. The named ones ended worst; a host that fails is measured no more.".into()],
    };
    let label = |value| trimmed(&digits(value));
    lines(
        &labels,
        Axis::from_zero(unit, last / seconds, label),
        Axis::from_zero(unit_of(trend.metric), top, label),
        &all,
    )
}

fn unit_of(metric: Metric) -> &'static str {
    match metric {
        Metric::MemoryBandwidth
        | Metric::Bandwidth
        | Metric::Numa(_)
        | Metric::Injection
        | Metric::Rail(_)
        | Metric::ScratchWrite
        | Metric::ScratchRead => "GB/s",
        Metric::SolveRate => "million unknowns/s",
        Metric::Flops => "GFLOP/s",
        Metric::Latency => "us",
        Metric::Loss | Metric::Noise => "percent",
        Metric::Clock => "MHz",
        Metric::Temperature => "degrees Celsius",
        Metric::Check(..) => "",
    }
}
