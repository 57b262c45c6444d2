//! The values of a user's own problem, as people type them in flags and files.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A number or a vector: `1.5` or `0,0,-9.81`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "TypedNumbers", into = "String")]
pub struct Numbers(pub Vec<f64>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a list of numbers")]
enum TypedNumbers {
    One(f64),
    List(Vec<f64>),
    Text(String),
}

impl FromStr for Numbers {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |word: &str| match word.trim().parse::<f64>() {
            Ok(number) if number.abs() <= 1e30 => Ok(number),
            _ => Err(format!(
                "expected a number within ±1e30, but found `{}`",
                word.trim()
            )),
        };
        text.split(',')
            .map(number)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.0.iter().map(f64::to_string).collect();
        f.write_str(&words.join(","))
    }
}

impl TryFrom<TypedNumbers> for Numbers {
    type Error = String;

    fn try_from(typed: TypedNumbers) -> Result<Self, String> {
        match typed {
            TypedNumbers::One(number) => number.to_string(),
            TypedNumbers::List(numbers) => Self(numbers).to_string(),
            TypedNumbers::Text(text) => text,
        }
        .parse()
    }
}

impl From<Numbers> for String {
    fn from(numbers: Numbers) -> Self {
        numbers.to_string()
    }
}

/// Numbers for each of some physical groups: `inlet=1; wall=0`, or a table in a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "TypedGroups", into = "String")]
pub struct ByGroup(pub BTreeMap<String, Numbers>);

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a table with a number or a list of numbers for each physical group"
)]
enum TypedGroups {
    Table(BTreeMap<String, Numbers>),
    Text(String),
}

impl FromStr for ByGroup {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "give GROUP=VALUE for each physical group, with semicolons between them";
        let mut groups = BTreeMap::new();
        for entry in text.split(';').filter(|entry| !entry.trim().is_empty()) {
            let (name, numbers) = entry
                .split_once('=')
                .filter(|(_, rest)| !rest.contains('='))
                .ok_or(FORM)?;
            if groups
                .insert(name.trim().to_owned(), numbers.parse()?)
                .is_some()
            {
                return Err(format!("the group `{}` is given twice", name.trim()));
            }
        }
        if groups.is_empty() {
            Err(FORM.into())
        } else {
            Ok(Self(groups))
        }
    }
}

impl TryFrom<TypedGroups> for ByGroup {
    type Error = String;

    fn try_from(typed: TypedGroups) -> Result<Self, String> {
        match typed {
            TypedGroups::Table(groups) if groups.keys().any(|name| name.contains([';', '='])) => {
                Err("give a group whose name holds `;` or `=` by its number".into())
            }
            TypedGroups::Table(groups) => String::from(Self(groups)).parse(),
            TypedGroups::Text(text) => text.parse(),
        }
    }
}

impl From<ByGroup> for String {
    fn from(ByGroup(groups): ByGroup) -> Self {
        let entries: Vec<_> = groups
            .iter()
            .map(|(name, numbers)| format!("{name}={numbers}"))
            .collect();
        entries.join(";")
    }
}
