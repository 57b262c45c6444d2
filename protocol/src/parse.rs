//! Values as people type them.

use std::time::Duration;

use itertools::Itertools;

/// Parses `2s`, `1.5m`, `1h 30m`, Slurm's `1:30:00` and `2-00:00:00`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let text = text.trim();
    let time = match (text.parse(), text.matches(':').count()) {
        (Ok(seconds), _) => Duration::try_from_secs_f64(seconds).ok(),
        // In capitals, 10M would be ten months.
        (_, 0) => humantime::parse_duration(&text.to_lowercase()).ok(),
        (_, 1) => return Err("that could be hours or minutes; write 1h 30m, or 1:30:00".into()),
        _ => clock_time(text),
    };
    time.filter(|time| (Duration::from_millis(1)..=YEAR).contains(time))
        .ok_or_else(|| "a time looks like 500ms, 2s, 10m or 1h, from 1ms to a year".into())
}

fn clock_time(text: &str) -> Option<Duration> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts = [days].into_iter().chain(clock.split(':'));
    let [days, hours, minutes, seconds] = parts
        .map(|part| part.parse::<u32>().ok().map(u64::from))
        .collect_array()?;
    Some(Duration::from_secs(
        ((days? * 24 + hours?) * 60 + minutes?) * 60 + seconds?,
    ))
}

/// Parses a share of a host's free memory: `0.5` or `50%`.
pub fn share(text: &str) -> Result<f64, String> {
    let percent = text.trim().strip_suffix('%');
    let (number, whole) = percent.map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse().ok().map(|number: f64| number / whole);
    share
        .filter(|&share| share > 0.0 && share <= 0.9)
        .ok_or_else(|| "a share looks like 0.5 or 50%, and is more than 0 and at most 0.9".into())
}

/// Parses `KEY=VALUE`.
pub fn setting(text: &str) -> Result<(String, String), String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    match text.split_once('=') {
        Some((name, value)) if is_name(name) => Ok((name.into(), value.into())),
        _ => Err("a setting looks like KEY=VALUE".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_read_as_they_are_typed() {
        for text in [
            "600",
            " 10m ",
            "10M",
            "10 Min",
            "9m 60S",
            "0:10:00",
            "0-00:10:00",
        ] {
            assert_eq!(duration(text), Ok(Duration::from_secs(600)), "{text}");
        }
        for text in ["", "0", "-1", "nan", "10:00", "1,5s", "2years", "1:2:3:4"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
