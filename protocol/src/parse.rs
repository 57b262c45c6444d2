//! Values as people type them.

use std::time::Duration;

/// Parses `2s`, `1.5m`, `1h 30m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let time = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // In capitals, 10M would be ten months.
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    time.filter(|time| (Duration::from_millis(1)..=YEAR).contains(time))
        .ok_or_else(|| "a time looks like 500ms, 2s, 10m or 1h, from 1ms to a year".into())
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
        for text in ["600", " 10m ", "10M", "10 Min", "9m 60S"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(600)), "{text}");
        }
        for text in ["", "0", "-1", "nan", "10:00", "1,5s", "2years"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
