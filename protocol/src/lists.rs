//! Lists as people type them: counts such as `1,2,10..12`, and hosts in Slurm's notation.

use std::collections::HashSet;
use std::str::FromStr;

use itertools::Itertools;

use crate::experiment::MOST_RANKS;

/// The most entries that a list may expand to.
const LONGEST: usize = 1_000_000;
/// As in DNS.
const LONGEST_NAME: usize = 253;

/// Counts in the order given, each once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Counts(pub Vec<u32>);

impl FromStr for Counts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let count = |word: &str| {
            let count = word.trim().parse().ok();
            count.filter(|count| (1..=MOST_RANKS).contains(count)).ok_or_else(|| {
                format!("'{}' is not a count from 1 to {MOST_RANKS}; lists look like 1..16, 16..1, 1,2,10..12 or awkward:4096", word.trim())
            })
        };
        let mut counts = Vec::new();
        for part in text.split(',').map(str::trim) {
            if let Some(most) = part.strip_prefix("awkward:") {
                counts.extend(awkward(count(most)?));
            } else {
                let (first, last) = part.split_once("..").unwrap_or((part, part));
                match (count(first)?, count(last.trim_start_matches('='))?) {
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

/// The counts up to `most` at which algorithms change or partitions are uneven: each power of two
/// with its neighbours, a prime between each two of them, and the largest prime and count.
pub fn awkward(most: u32) -> Vec<u32> {
    let is_prime = |n: &u32| (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
    let prime_up_to = |limit: u32| (2..=limit).rev().find(is_prime).unwrap_or(1);
    let powers = (0..31).map(|exponent| 1u32 << exponent);
    let near =
        powers.flat_map(|power| [power - 1, power, power + 1, prime_up_to(power + power / 2)]);
    let counts = near.chain([prime_up_to(most), most]);
    let counts = counts.filter(|count| (1..=most).contains(count));
    counts.sorted().dedup().collect()
}

/// `0-2,5` for ranks 0, 1, 2 and 5.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    padded_ranges(numbers, 0)
}

fn padded_ranges(numbers: impl IntoIterator<Item = u32>, width: usize) -> String {
    let spans = numbers.into_iter().sorted().dedup().map(|n| (n, n));
    let spans = spans.coalesce(|a, b| match a.1 + 1 == b.0 {
        true => Ok((a.0, b.1)),
        false => Err((a, b)),
    });
    let show = |(first, last)| match first == last {
        true => format!("{first:0width$}"),
        false => format!("{first:0width$}-{last:0width$}"),
    };
    spans.map(show).join(",")
}

/// Host names in the order given, each once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts(pub Vec<String>);

impl FromStr for Hosts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut in_brackets = false;
        let patterns = text.trim_start_matches('\u{feff}').split(|c: char| {
            in_brackets = c == '[' || (in_brackets && c != ']');
            !in_brackets && (c == ',' || c.is_whitespace())
        });
        let mut hosts = Vec::new();
        for pattern in patterns.filter(|pattern| !pattern.is_empty()) {
            hosts.extend(expand(pattern)?);
            within_limit(hosts.len())?;
        }
        let is_name = |host: &&String| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            host.chars().all(allowed) && !host.starts_with('-')
        };
        match hosts.iter().find(|host| !is_name(host)) {
            Some(host) => Err(format!(
                "'{host}' is not a host name; lists look like n1,n2 or n[1-8], and --ppn gives the ranks on each"
            )),
            None if hosts.is_empty() => Err("the host list is empty".into()),
            None => Ok(Self(hosts.into_iter().unique().collect())),
        }
    }
}

fn within_limit(hosts: usize) -> Result<(), String> {
    match hosts <= LONGEST {
        true => Ok(()),
        false => Err(format!("a list holds at most {LONGEST} hosts")),
    }
}

fn expand(pattern: &str) -> Result<Vec<String>, String> {
    let bad = || format!("'{pattern}' is not in Slurm's notation, such as n[1-8,12]");
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((stem, after)) = rest.split_once('[') {
        let (spans, after) = after.split_once(']').ok_or_else(bad)?;
        let mut numbers = Vec::new();
        for span in spans.split(',').map(str::trim) {
            let (first, last) = span.split_once('-').unwrap_or((span, span));
            let width = first.len();
            fitting(names[0].len() + stem.len() + width)?;
            let (first, last): (u32, u32) =
                first.parse().ok().zip(last.parse().ok()).ok_or_else(bad)?;
            let more = last.checked_sub(first).ok_or_else(bad)? as usize + 1;
            within_limit(names.len() * (numbers.len() + more))?;
            numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
        }
        let pairs = names.iter().cartesian_product(&numbers);
        names = pairs
            .map(|(name, number)| format!("{name}{stem}{number}"))
            .collect();
        rest = after;
    }
    fitting(names[0].len() + rest.len())?;
    Ok(names.into_iter().map(|name| name + rest).collect())
}

fn fitting(length: usize) -> Result<(), String> {
    match length <= LONGEST_NAME {
        true => Ok(()),
        false => Err(format!("a host name has at most {LONGEST_NAME} characters")),
    }
}

/// `hosts` as `--hosts` takes them, in their order. One argument can only be so long, so many
/// hosts go in Slurm's notation.
pub fn in_order(hosts: &[&str]) -> String {
    let short = (hosts.len() > 128).then(|| compress(hosts.iter().copied()));
    short
        .filter(|list| list.parse().is_ok_and(|Hosts(again)| again == hosts))
        .unwrap_or_else(|| hosts.join(","))
}

/// Hosts in Slurm's notation, sorted: `n[1-3,7],login`.
pub fn compress<'a>(hosts: impl IntoIterator<Item = &'a str>) -> String {
    let split = |host: &'a str| {
        let stem = host.trim_end_matches(|c: char| c.is_ascii_digit());
        (host, stem, &host[stem.len()..])
    };
    let hosts = hosts.into_iter().unique().map(split).collect_vec();
    // Beside n09, n10 counts as padded too.
    let padded: HashSet<_> = hosts
        .iter()
        .filter(|(.., digits)| digits.len() > 1 && digits.starts_with('0'))
        .map(|&(_, stem, digits)| (stem, digits.len()))
        .collect();
    let family = |(host, stem, digits): (&'a str, &'a str, &'a str)| match digits.parse::<u32>() {
        Ok(number) if padded.contains(&(stem, digits.len())) => {
            ((stem, Some(digits.len())), number)
        }
        Ok(number) => ((stem, Some(0)), number),
        Err(_) => ((host, None), 0),
    };
    let families = hosts.into_iter().map(family).into_group_map();
    let show =
        |((stem, width), numbers): ((&str, Option<usize>), Vec<u32>)| match (width, &numbers[..]) {
            (None, _) => stem.to_string(),
            (Some(width), [only]) => format!("{stem}{only:0width$}"),
            (Some(width), _) => format!("{stem}[{}]", padded_ranges(numbers, width)),
        };
    families.into_iter().sorted().map(show).join(",")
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
        for bad in ["", "0", "1..", "1-4", "1..9999999", "4,,5"] {
            assert!(bad.parse::<Counts>().is_err(), "{bad}");
        }
    }

    #[test]
    fn hosts_expand_as_in_slurm() {
        let Hosts(hosts) = "r[1-2]n[09-10], login".parse().unwrap();
        assert_eq!(hosts, ["r1n09", "r1n10", "r2n09", "r2n10", "login"]);
        for bad in ["", "n[1-", "n[3-1]", "n1:4", "-x", "a;b", "n[1-4000000000]"] {
            assert!(bad.parse::<Hosts>().is_err(), "{bad}");
        }
    }

    #[test]
    fn compressed_hosts_expand_to_the_same_set() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let host = |_| {
                let (stem, width) = (["n", "gpu-", "r1n"][random.usize(..3)], random.usize(..4));
                format!("{stem}{:0width$}", random.u32(..15))
            };
            let hosts = (0..20).map(host).sorted().dedup().collect_vec();
            let Hosts(again) = compress(hosts.iter().map(String::as_str)).parse().unwrap();
            assert_eq!(again.into_iter().sorted().collect_vec(), hosts);
        }
    }

    #[test]
    fn a_saved_list_reads_as_a_typed_one() {
        assert_eq!(
            "\u{feff}n1\r\nn2\r\n\r\n".parse::<Hosts>(),
            "n[1-2]".parse()
        );
    }

    #[test]
    fn names_too_long_are_refused_before_they_multiply() {
        let long = "0".repeat(5000);
        for list in ["n{}[1-999999]", "n[{}1-999999]", "n[1-9]{}", "n{}"] {
            let error = list.replace("{}", &long).parse::<Hosts>().unwrap_err();
            assert!(error.contains("253"), "{list}");
        }
    }

    #[test]
    fn padded_numbers_stay_one_range_and_long_lists_keep_their_order() {
        let Hosts(hosts) = "n[001-500]".parse().unwrap();
        let mut hosts = hosts.iter().map(String::as_str).collect_vec();
        assert_eq!(in_order(&hosts), "n[001-500]");
        hosts.swap(0, 1);
        assert!(in_order(&hosts).starts_with("n002,n001,n003,"));
    }
}
