//! Numbers, lists and other people's text, as every report shows them.

use std::fmt::Display;
use std::time::Duration;

use itertools::Itertools;

/// Text from a host or a program, without the control characters that a terminal would obey and
/// that XML forbids. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let is_harmful = |c: char| {
        (c.is_control() && c != '\n' && c != '\t') || matches!(c, '\u{fffe}' | '\u{ffff}')
    };
    text.replace("\r\n", "\n").replace(is_harmful, "\u{fffd}")
}

/// [`printable`], on one line.
pub fn one_line(text: &str) -> String {
    printable(text).replace(['\n', '\t'], " ")
}

/// At most `most` characters: the start and the end, where names differ.
pub fn shortened(text: &str, most: usize) -> String {
    let characters = text.chars().collect_vec();
    if characters.len() <= most {
        return text.into();
    }
    let (start, end) = (
        &characters[..(most - 1) / 2],
        &characters[characters.len() - most / 2..],
    );
    start.iter().chain(&['…']).chain(end).collect()
}

/// "1 rank", "2 ranks".
pub fn plural(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// The middle value, or the mean of the middle two; `None` of no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    let upper = sorted.get(sorted.len() / 2)?;
    Some(upper.midpoint(sorted[(sorted.len() - 1) / 2]))
}

/// The first and last of each run of consecutive numbers, rising.
pub fn spans(numbers: impl IntoIterator<Item = u32>) -> impl Iterator<Item = (u32, u32)> {
    let singles = numbers.into_iter().sorted().dedup().map(|n| (n, n));
    singles.coalesce(|a, b| match a.1 + 1 == b.0 {
        true => Ok((a.0, b.1)),
        false => Err((a, b)),
    })
}

/// "1..3, 7, 10, 11", as `--ranks` takes it. The middle of a long list is left out.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    let spans = spans(numbers).map(|(first, last)| match last - first {
        0 => first.to_string(),
        1 => format!("{first}, {last}"),
        _ => format!("{first}..{last}"),
    });
    abridged(&spans.collect_vec())
}

/// "a", "a and b", "a, b and c".
pub fn list(items: &[String], conjunction: &str) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => {
            format!("{} {conjunction} {last}", most.join(", "))
        }
        _ => items.concat(),
    }
}

/// A list with commas, which keeps to a dozen items.
pub fn abridged(items: &[impl AsRef<str>]) -> String {
    let join = |items: &[_]| items.iter().map(AsRef::<str>::as_ref).join(", ");
    match items {
        [first @ .., last] if items.len() > 12 => {
            format!("{}, …, {}", join(&first[..10]), last.as_ref())
        }
        _ => join(items),
    }
}

/// Three significant digits, or the whole part where that is longer.
pub fn digits(value: f64) -> String {
    let limits = [99.95, 9.995, 0.9995, 0.09995, 0.009995];
    let decimals = limits
        .iter()
        .filter(|&&limit| value != 0.0 && value.abs() < limit)
        .count();
    format!("{value:.decimals$}")
}

/// A wait or a wall time: "0.4 s", "12 s", "3m 20s".
pub fn duration(seconds: f64) -> String {
    match seconds {
        ..9.95 => format!("{seconds:.1} s"),
        ..90.0 => format!("{seconds:.0} s"),
        _ => humantime::format_duration(Duration::from_secs(seconds as u64)).to_string(),
    }
}

/// A measured time: "2.50 s", "13.1 ms", "800 ns".
pub fn time(seconds: f64) -> String {
    scaled(
        seconds,
        &[(1.0, " s"), (1e-3, " ms"), (1e-6, " us"), (1e-9, " ns")],
    )
}

/// "36.0k", "2.15M".
pub fn amount(value: f64) -> String {
    scaled(
        value,
        &[(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1.0, "")],
    )
}

/// "512 B", "4.00 KiB".
pub fn bytes(bytes: u64) -> String {
    let units =
        [(30, " GiB"), (20, " MiB"), (10, " KiB")].map(|(bits, unit)| (f64::from(1 << bits), unit));
    if bytes < 1024 {
        format!("{bytes} B")
    } else {
        scaled(bytes as f64, &units)
    }
}

/// One of the above without its trailing zeros, for the round numbers of an axis.
pub fn trimmed(number: &str) -> String {
    let (digits, unit) = number.split_at(
        number
            .find(|c: char| c != '.' && !c.is_ascii_digit())
            .unwrap_or(number.len()),
    );
    digits
        .parse::<f64>()
        .map_or_else(|_| number.into(), |value| format!("{value}{unit}"))
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let fits = |(scale, _): &&(f64, &str)| value == 0.0 || value >= 0.9995 * scale;
    let (scale, unit) = units.iter().find(fits).unwrap_or(&units[units.len() - 1]);
    digits(value / scale) + unit
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!(
            [0.99996, 0.0131, 8e-7, 1234.0].map(time),
            ["1.00 s", "13.1 ms", "800 ns", "1234 s"]
        );
        assert_eq!([35_937.0, 2.146e6].map(amount), ["35.9k", "2.15M"]);
        assert_eq!([0, 4096].map(bytes), ["0 B", "4.00 KiB"]);
    }

    #[test]
    fn the_median_of_an_even_number_lies_between_two() {
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!((median([9.0, 1.0, 2.0]), median([])), (Some(2.0), None));
    }

    #[test]
    fn lists_are_short() {
        assert_eq!(ranges([11, 3, 2, 1, 7, 10, 7]), "1..3, 7, 10, 11");
        assert!(ranges((1..1000).step_by(2)).ends_with("17, 19, …, 999"));
    }
}
