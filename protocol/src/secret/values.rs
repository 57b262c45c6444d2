//! Values that must not be shown, and how they are taken out of text.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::credential::WITHHELD;

#[derive(Clone, Debug, Default)]
pub struct SecretValues {
    /// Longest first, so that a value goes before its parts.
    values: BTreeSet<(Reverse<usize>, String)>,
}

impl SecretValues {
    /// Adds each line of `value`, also as it would stand inside a JSON string.
    pub fn insert(&mut self, value: &str) {
        let json = serde_json::to_string(value).unwrap_or_default();
        let forms = value.lines().chain(json.get(1..json.len() - 1));
        let forms = forms.map(str::trim).filter(|form| !form.is_empty());
        self.values
            .extend(forms.map(|form| (Reverse(form.len()), form.into())));
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(|(_, value)| value.as_str())
    }

    /// `text` without any of the values. One that could be part of an ordinary word or number goes
    /// only where it stands alone.
    pub fn blank<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.iter().fold(text.into(), blank)
    }

    /// `text` without the values that cannot be there by chance.
    pub fn blank_distinctive<'t>(&self, text: &'t str) -> Cow<'t, str> {
        let distinctive = self.iter().filter(|value| is_distinctive(value));
        distinctive.fold(text.into(), blank)
    }
}

/// Whether a text is too odd to be a word, a number or a name of ours.
pub fn is_distinctive(text: &str) -> bool {
    let has = |class: fn(&char) -> bool| text.chars().any(|c| class(&c));
    text.len() >= 16
        || (text.len() >= 6 && has(char::is_ascii_digit) && has(char::is_ascii_alphabetic))
}

fn blank<'t>(text: Cow<'t, str>, value: &str) -> Cow<'t, str> {
    if !text.contains(value) {
        return text;
    }
    let goes_anywhere =
        is_distinctive(value) || (value.len() >= 8 && value.parse::<f64>().is_err());
    let blank_part = |part: &str| {
        let (mut blanked, mut end) = (String::new(), 0);
        for (at, _) in part.match_indices(value) {
            let (before, after) = (&part[..at], &part[at + value.len()..]);
            let is_alone = !before.ends_with(char::is_alphanumeric)
                && !after.starts_with(char::is_alphanumeric);
            if is_alone || goes_anywhere {
                blanked.extend([&part[end..at], WITHHELD]);
                end = at + value.len();
            }
        }
        blanked + &part[end..]
    };
    itertools::join(text.split(WITHHELD).map(blank_part), WITHHELD).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_value_goes_only_where_it_stands_alone() {
        let mut values = SecretValues::default();
        ["x", "100000", "hunter2", "held"]
            .iter()
            .for_each(|value| values.insert(value));
        assert_eq!(
            values.blank("x=1 exit, 1000000 of 100000, -phunter2"),
            "<withheld>=1 exit, 1000000 of <withheld>, -p<withheld>"
        );
        assert_eq!(values.blank_distinctive("x hunter2"), "x <withheld>");
    }
}
