//! The sizes of a case, as people type them in flags and files.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// What a TOML or JSON value says, as it would be typed after a flag.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a number, a list of numbers or a string"
)]
enum Typed {
    Whole(i64),
    Real(f64),
    List(Vec<i64>),
    Text(String),
}

impl Typed {
    fn parse<T: FromStr>(self) -> Result<T, T::Err> {
        match self {
            Self::Whole(number) => number.to_string(),
            Self::Real(number) => number.to_string(),
            Self::List(numbers) => numbers
                .iter()
                .map(i64::to_string)
                .collect::<Vec<_>>()
                .join(","),
            Self::Text(text) => text,
        }
        .parse()
    }
}

/// Cells of the cube along x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Typed", into = "String")]
pub struct Cells(pub [u32; 3]);

impl FromStr for Cells {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const MOST: u32 = 1 << 26;
        let side = |part: &str| {
            part.trim()
                .parse()
                .ok()
                .filter(|cells| (1..=MOST).contains(cells))
        };
        match text
            .split([',', 'x'])
            .map(side)
            .collect::<Option<Vec<u32>>>()
            .as_deref()
        {
            Some(&[n]) => Ok(Self([n; 3])),
            Some(&[x, y, z]) => Ok(Self([x, y, z])),
            _ => Err(format!(
                "cells are given as N or NX,NY,NZ, each from 1 to {MOST}"
            )),
        }
    }
}

impl TryFrom<Typed> for Cells {
    type Error = String;

    fn try_from(value: Typed) -> Result<Self, String> {
        value.parse()
    }
}

impl From<Cells> for String {
    fn from(Cells([x, y, z]): Cells) -> Self {
        format!("{x},{y},{z}")
    }
}

/// A number of unknowns: `250000`, `250k`, `2.5e5` or `1.5M`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Typed")]
pub struct Count(pub u64);

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let suffixes = [(['k', 'K'], 1e3), (['m', 'M'], 1e6), (['g', 'G'], 1e9)];
        let scaled = suffixes
            .iter()
            .find_map(|(suffix, scale)| Some((text.strip_suffix(suffix)?, *scale)));
        let (digits, scale) = scaled.unwrap_or((text, 1.0));
        match digits
            .trim()
            .replace('_', "")
            .parse::<f64>()
            .map(|number| number * scale)
        {
            Ok(count)
                if (1.0..=1e15).contains(&count)
                    && count.fract().min(1.0 - count.fract()) < 1e-3 =>
            {
                Ok(Self(count.round() as u64))
            }
            _ => {
                Err("a count is a whole number from 1 to 1e15, such as 250000, 250k or 1.5M".into())
            }
        }
    }
}

impl TryFrom<Typed> for Count {
    type Error = String;

    fn try_from(value: Typed) -> Result<Self, String> {
        value.parse()
    }
}
