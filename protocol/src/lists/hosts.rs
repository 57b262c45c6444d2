//! Lists of hosts: in Slurm's notation, as people type them, and as hostfiles.

use std::collections::HashSet;
use std::str::FromStr;

use itertools::Itertools;

use crate::text::spans;

/// The most hosts that a list may expand to.
const LONGEST: usize = 1_000_000;
/// As in DNS.
const LONGEST_NAME: usize = 253;

/// `0-2,5` for ranks 0, 1, 2 and 5.
pub fn ranges(numbers: impl IntoIterator<Item = u32>) -> String {
    padded_ranges(numbers, 0)
}

fn padded_ranges(numbers: impl IntoIterator<Item = u32>, width: usize) -> String {
    let show = |(first, last)| match first == last {
        true => format!("{first:0width$}"),
        false => format!("{first:0width$}-{last:0width$}"),
    };
    spans(numbers).map(show).join(",")
}

/// Host names in the order given, each once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hosts(pub Vec<String>);

impl FromStr for Hosts {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut hosts = Vec::new();
        for pattern in patterns(text) {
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
            None => Ok(Self(
                hosts
                    .into_iter()
                    .unique_by(|host| host.to_ascii_lowercase())
                    .collect(),
            )),
        }
    }
}

impl Hosts {
    /// A list that a person wrote, on the command line or as a launcher's hostfile. Comments and
    /// `slots=` are left out, and what is more likely a count or a range than a name is refused.
    pub fn typed(text: &str) -> Result<Self, String> {
        let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']);
        let words = lines.flat_map(|line| line.split('#').take(1).flat_map(patterns));
        let names = words.filter(|word| !is_slot_count(word)).map(typed_pattern);
        names.process_results(|mut names| names.join(","))?.parse()
    }

    /// Whether `text` says how many ranks a host takes, which [`Self::typed`] leaves out.
    pub fn gives_slots(text: &str) -> bool {
        let uncommented = text.lines().flat_map(|line| line.split('#').take(1));
        uncommented
            .flat_map(patterns)
            .any(|word| is_slot_count(word) || word.contains(':'))
    }
}

/// Splits at commas and spaces outside brackets.
fn patterns(text: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let words = text.split(move |c: char| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        !in_brackets && (c == ',' || c.is_whitespace())
    });
    words.filter(|word| !word.is_empty())
}

fn is_number(word: &str) -> bool {
    word.parse::<u32>().is_ok()
}

/// As in Open MPI's hostfiles.
fn is_slot_count(word: &str) -> bool {
    word.split_once('=').is_some_and(|(key, count)| {
        ["slots", "max_slots", "max-slots", "cpu", "count"].contains(&key) && is_number(count)
    })
}

/// One word of a typed list, in Slurm's notation.
fn typed_pattern(word: &str) -> Result<String, String> {
    // Hydra's hostfiles give the slots as n1:4.
    let name = word.split_once(':').filter(|(_, slots)| is_number(slots));
    let name = name.map_or(word, |(name, _)| name);
    let as_range = |(first, last): (&str, &str)| {
        let ((stem, from), (again, to)) = (stem_and_number(first), stem_and_number(last));
        let fits = !stem.is_empty() && again == stem && is_number(from) && is_number(to);
        fits.then(|| format!("{stem}[{from}-{to}]"))
    };
    if is_number(name) {
        return Err(format!(
            "'{name}' is a number, not a host; --ppn gives the ranks on each host"
        ));
    }
    if let Some((first, last)) = name.split_once("..") {
        let whole = format!("{}{last}", stem_and_number(first).0);
        let range = as_range((first, last)).or_else(|| as_range((first, &whole)));
        return range
            .ok_or_else(|| format!("'{name}' is no range of hosts, such as n1..n4 or n[1-4]"));
    }
    let mut halves = name
        .match_indices('-')
        .map(|(at, _)| (&name[..at], &name[at + 1..]));
    match halves.find_map(as_range) {
        Some(range) => {
            let (stem, number) = stem_and_number(name);
            Err(format!(
                "'{name}' could be one host or several; write {range} for the range, or {stem}[{number}] for the host"
            ))
        }
        None => Ok(name.into()),
    }
}

/// `gpu-` and `07` of `gpu-07`.
fn stem_and_number(host: &str) -> (&str, &str) {
    host.split_at(host.trim_end_matches(|c: char| c.is_ascii_digit()).len())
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
        let (stem, digits) = stem_and_number(host);
        (host, stem, digits)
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
    fn typed_hosts_are_the_meant_ones_or_a_message() {
        for text in [
            "\u{feff}n1\r\nn2\r\n\r\n",
            "# rack 1\rn1 slots=4 max_slots=8\rn2 slots=4 # n3 is down",
            "n1:4\nn2:4",
            "n1..n2",
            "n1..2",
            "n1,N1,n2,",
        ] {
            assert_eq!(Hosts::typed(text), "n[1-2]".parse(), "{text}");
        }
        for (text, advice) in [
            ("n1 4", "--ppn"),
            ("n1-n4", "n[1-4]"),
            ("gpu-01-gpu-04", "gpu-[01-04]"),
            ("n1..m4", "no range"),
            ("n1 port=22", "not a host name"),
            ("# none", "empty"),
        ] {
            assert!(Hosts::typed(text).unwrap_err().contains(advice), "{text}");
        }
        for name in ["compute-0-1", "r1-n4", "10.0.0.1"] {
            assert_eq!(Hosts::typed(name), Ok(Hosts(vec![name.into()])));
        }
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
