//! Axes whose ticks fall on the numbers that readers expect.

use std::ops::Range;

use itertools::Itertools;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};

/// No axis has more labels.
const TICKS: usize = 8;

#[derive(Clone)]
pub struct Axis {
    pub title: &'static str,
    range: Range<f64>,
    is_logarithmic: bool,
    pub ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Logarithmic, with ticks at powers of two.
    pub fn binary(
        title: &'static str,
        values: impl Iterator<Item = f64>,
        label: fn(f64) -> String,
    ) -> Self {
        let range = padded(values);
        let powers = (range.start.log2().ceil() as i32..=range.end.log2().floor() as i32)
            .map(|power| 2f64.powi(power));
        Self::logarithmic(title, range, powers.collect(), label)
    }

    /// Logarithmic, with ticks at powers of ten, and between them where there is room.
    pub fn decimal(
        title: &'static str,
        values: impl Iterator<Item = f64>,
        label: fn(f64) -> String,
    ) -> Self {
        let range = padded(values);
        let decades = range.start.log10().floor() as i32..=range.end.log10().floor() as i32;
        let ticks_at = |steps: &[f64]| {
            let ticks = decades
                .clone()
                .cartesian_product(steps)
                .map(|(decade, step)| step * 10f64.powi(decade));
            ticks.filter(|tick| range.contains(tick)).collect_vec()
        };
        let finer = [
            &[1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0][..],
            &[1.0, 2.0, 5.0],
        ];
        let ticks = finer
            .map(ticks_at)
            .into_iter()
            .find(|ticks| ticks.len() <= TICKS);
        Self::logarithmic(
            title,
            range.clone(),
            ticks.unwrap_or_else(|| ticks_at(&[1.0])),
            label,
        )
    }

    /// Logarithmic, with a tick at each count where they are few.
    pub fn counts(title: &'static str, counts: &[u32]) -> Self {
        let counts = counts
            .iter()
            .sorted()
            .dedup()
            .map(|&count| f64::from(count))
            .collect_vec();
        let label = |count: f64| count.to_string();
        let mut axis = Self::binary(title, counts.iter().copied(), label);
        let gap = (axis.range.end / axis.range.start).ln() / 10.0;
        if axis.ticks.len() < 3 || counts.windows(2).all(|pair| (pair[1] / pair[0]).ln() > gap) {
            axis = Self::logarithmic(title, axis.range, counts, label);
        }
        axis
    }

    /// From zero to `top`, where 1 is 100%.
    pub fn shares(title: &'static str, top: f64) -> Self {
        let step = 0.2 * (top / 1.7).ceil().max(1.0);
        let ticks = (0..)
            .map(|index| f64::from(index) * step)
            .take_while(|&tick| tick <= top + 1e-9);
        let ticks = ticks
            .take(TICKS)
            .map(|tick| (tick, protocol::text::percent(tick)))
            .collect();
        Self {
            title,
            range: 0.0..top,
            is_logarithmic: false,
            ticks,
        }
    }

    /// Linear, with zero in the middle and room for `largest` on both sides.
    pub fn about_zero(title: &'static str, largest: f64) -> Self {
        let largest = largest.max(f64::EPSILON);
        let decade = 10f64.powf(largest.log10().floor());
        let tops = [2.0, 4.0, 10.0].map(|step| step * decade);
        let top = tops
            .into_iter()
            .find(|&top| top >= largest)
            .unwrap_or(largest);
        let label = |tick: f64| {
            if tick == 0.0 {
                "0".into()
            } else {
                format!("{tick:.0e}")
            }
        };
        Self {
            title,
            range: -1.15 * top..1.15 * top,
            is_logarithmic: false,
            ticks: [-1.0, -0.5, 0.0, 0.5, 1.0]
                .map(|share| (share * top, label(share * top)))
                .into(),
        }
    }

    /// From zero to a little past `top`, with round ticks.
    pub fn from_zero(title: &'static str, top: f64, label: fn(f64) -> String) -> Self {
        let top = if top > 0.0 { 1.05 * top } else { 1.0 };
        let decade = 10f64.powf((top / 6.0).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|step| step * decade);
        let step = steps
            .into_iter()
            .find(|step| top / step < 6.0)
            .unwrap_or(10.0 * decade);
        let ticks = (0..=6)
            .map(|index| f64::from(index) * step)
            .filter(|&tick| tick <= top);
        Self {
            title,
            range: 0.0..top,
            is_logarithmic: false,
            ticks: ticks.map(|tick| (tick, label(tick))).collect(),
        }
    }

    /// A band of width 1 for each name, with up to `most` of them labelled.
    pub fn bands(title: &'static str, names: &[String], most: usize) -> Self {
        let labelled = names
            .iter()
            .enumerate()
            .step_by(names.len().div_ceil(most).max(1));
        let ticks = labelled
            .map(|(band, name)| (band as f64 + 0.5, name.clone()))
            .collect();
        Self {
            title,
            range: 0.0..names.len() as f64,
            is_logarithmic: false,
            ticks,
        }
    }

    pub fn reversed(self) -> Self {
        Self {
            range: self.range.end..self.range.start,
            ..self
        }
    }

    fn logarithmic(
        title: &'static str,
        range: Range<f64>,
        ticks: Vec<f64>,
        label: fn(f64) -> String,
    ) -> Self {
        let ticks = ticks.iter().step_by(ticks.len().div_ceil(TICKS).max(1));
        Self {
            title,
            range,
            is_logarithmic: true,
            ticks: ticks.map(|&tick| (tick, label(tick))).collect(),
        }
    }
}

/// A range that holds the positive values with a margin.
fn padded(values: impl Iterator<Item = f64>) -> Range<f64> {
    let (low, high) = values
        .filter(|value| value.is_normal() && *value > 0.0)
        .minmax()
        .into_option()
        .unwrap_or((1.0, 1.0));
    let margin = (high / low).powf(0.04).max(1.2);
    low / margin..high * margin
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (first, last): (i32, i32)) -> i32 {
        let scale = |value: f64| {
            if self.is_logarithmic {
                value.ln()
            } else {
                value
            }
        };
        let (start, end) = (scale(self.range.start), scale(self.range.end));
        let share = ((scale(*value) - start) / (end - start)).clamp(0.0, 1.0);
        first + (share * f64::from(last - first)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|&(tick, _)| tick).collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        let tick = self.ticks.iter().find(|(tick, _)| tick == value);
        tick.map(|(_, label)| label.clone()).unwrap_or_default()
    }
}
