//! A range of message sizes.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Bytes in one message, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sizes {
    pub min: u64,
    pub max: u64,
}

impl Sizes {
    /// MPI counts are C ints, so larger sizes are skipped.
    pub const MOST: u64 = i32::MAX as u64;

    /// The two ends and the powers of two between them, rising.
    pub fn ladder(self) -> Vec<u64> {
        let powers = (0..u64::BITS).map(|power| 1 << power);
        let between = powers.filter(|&bytes| self.min < bytes && bytes < self.max);
        let mut ladder: Vec<_> = [self.min].into_iter().chain(between).collect();
        ladder.extend((self.max > self.min).then_some(self.max));
        ladder
    }
}

/// `4096`, `4k`, `4KiB` or `4 kB`. As in MPI's own settings, all suffixes are powers of 1024.
fn size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    let digits = text.trim_end_matches(char::is_alphabetic);
    let shift = match &text[digits.len()..] {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    digits.trim().parse::<u64>().ok()?.checked_mul(1 << shift)
}

impl FromStr for Sizes {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (min, max) = text.split_once("..").unwrap_or((text, text));
        match size(min).zip(size(max)) {
            None => Err("sizes are given as MIN..MAX or as one size, such as 8..64k".into()),
            Some((min, max)) if min > max => Err("the smaller size comes first".into()),
            Some((_, max)) if max > 1 << 50 => Err("sizes end at 1024T".into()),
            Some((min, max)) => Ok(Self { min, max }),
        }
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.min, self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ladders_keep_both_ends() {
        let ladder = |text: &str| text.parse::<Sizes>().unwrap().ladder();
        assert_eq!(ladder("0..4"), [0, 1, 2, 4]);
        assert_eq!(ladder("3000 .. 9 KiB"), [3000, 4096, 8192, 9216]);
        assert_eq!(ladder("1M"), [1 << 20]);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "",
            "..",
            "8..",
            "8..4",
            "-1..4",
            "1..2000T",
            "1é",
            "99999999999999G",
        ] {
            assert!(text.parse::<Sizes>().is_err(), "{text}");
        }
    }
}
