//! Lists of counts, such as `1,2,10..12`.

use std::str::FromStr;

use itertools::Itertools;

use crate::experiment::MOST_RANKS;

/// The most counts that a list may expand to.
const LONGEST: usize = 1_000_000;
/// What may stand between the ends of a range.
const THROUGH: [&str; 6] = ["..=", "...", "..", "-", "\u{2013}", ":"];

/// Counts in the order given, each once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts(pub Vec<u32>);

impl FromStr for Counts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = |word: &str| {
            // With a leading zero it is more likely the end of 1,024.
            let count = word.parse().ok().filter(|_| !word.starts_with('0'));
            count.filter(|count| (1..=MOST_RANKS).contains(count)).ok_or_else(|| {
                format!("'{word}' is not a count from 1 to {MOST_RANKS}; lists look like 1..16, 16..1, 1,2,10..12 or awkward:4096")
            })
        };
        let mut counts = Vec::new();
        for item in items(text) {
            if let Some(most) = item.strip_prefix("awkward:") {
                counts.extend(awkward(count(most)?));
            } else {
                let ends = THROUGH.iter().find_map(|mark| item.split_once(mark));
                let (first, last) = ends.unwrap_or((&item, &item));
                match (count(first)?, count(last)?) {
                    (first, last) if first <= last => counts.extend(first..=last),
                    (first, last) => counts.extend((last..=first).rev()),
                }
            }
            if counts.len() > LONGEST {
                return Err(format!("a list holds at most {LONGEST} counts"));
            }
        }
        Ok(Self(counts.into_iter().unique().collect()))
    }
}

/// Splits at commas and spaces, but not at the spaces round the mark of a range.
fn items(text: &str) -> Vec<String> {
    let is_one_item = |a: &str, b: &str| {
        THROUGH
            .iter()
            .any(|mark| a.ends_with(mark) || b.starts_with(mark))
    };
    let parts = text.trim().trim_end_matches(',').split(',');
    let items = parts.flat_map(|part| {
        let words = part.split_whitespace().map(String::from);
        let items = words.coalesce(|a, b| match is_one_item(&a, &b) {
            true => Ok(a + &b),
            false => Err((a, b)),
        });
        // Nothing between two commas may be a variable that was not set.
        items.pad_using(1, |_| String::new())
    });
    items.collect()
}

/// 1 where there is none.
pub fn prime_up_to(limit: u32) -> u32 {
    let is_prime = |n: &u32| (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
    (2..=limit).rev().find(is_prime).unwrap_or(1)
}

/// The counts up to `most` at which algorithms change or partitions are uneven: each power of two
/// with its neighbours, a prime between each two of them, and the largest prime and count.
pub fn awkward(most: u32) -> Vec<u32> {
    let powers = (0..31).map(|exponent| 1u32 << exponent);
    let near =
        powers.flat_map(|power| [power - 1, power, power + 1, prime_up_to(power + power / 2)]);
    let counts = near.chain([prime_up_to(most), most]);
    let counts = counts.filter(|count| (1..=most).contains(count));
    counts.sorted().dedup().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_keep_their_order() {
        assert_eq!("3..1, 2,10..11".parse(), Ok(Counts(vec![3, 2, 1, 10, 11])));
        assert_eq!(
            awkward(20),
            [1, 2, 3, 4, 5, 7, 8, 9, 11, 15, 16, 17, 19, 20]
        );
        for typed in [
            "1-4",
            "1:4",
            "1 - 4",
            "1 2 3 4",
            "1,2,3,4,",
            "1..2\n3 .. 4",
            "1...4",
        ] {
            assert_eq!(typed.parse(), Ok(Counts(vec![1, 2, 3, 4])), "{typed}");
        }
        for bad in [
            "",
            "0",
            "1..",
            "-4",
            "1..9999999",
            "4,,5",
            "1,024",
            "2:2:16",
            "1.5",
        ] {
            assert!(bad.parse::<Counts>().is_err(), "{bad}");
        }
    }
}
