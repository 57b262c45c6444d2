//! The verdict that follows from the hosts and the failures, and what to do about them.

use itertools::{Itertools, chain};
use protocol::acceptance::{Acceptance, ClusterVerdict, Failure, Standing};
use protocol::lists::compress;

pub fn conclude(found: &mut Acceptance) {
    found.verdict = if !found.failures.is_empty() {
        ClusterVerdict::Fail
    } else if found
        .hosts
        .values()
        .all(|&standing| standing == Standing::Pass)
    {
        ClusterVerdict::Pass
    } else {
        ClusterVerdict::Incomplete
    };
    let failed = found.hosts.iter().filter(|host| *host.1 == Standing::Fail);
    let failed = failed.map(|host| host.0.as_str()).collect_vec();
    found.exclude = compress(failed.iter().copied());
    found.exclude_with_links = compress(chain!(ends_to_avoid(&found.bad_links, &failed), failed));
    found.drain = drain_commands(&found.failures);
}

/// Few hosts without which no job has both ends of a bad link: each time the one on most of them.
fn ends_to_avoid<'a>(links: &'a [[String; 2]], excluded: &[&str]) -> Vec<&'a str> {
    let mut left = links
        .iter()
        .filter(|ends| !ends.iter().any(|end| excluded.contains(&end.as_str())))
        .collect_vec();
    let mut avoided = Vec::new();
    while let Some((host, _)) = left
        .iter()
        .copied()
        .flatten()
        .counts()
        .into_iter()
        .max_by_key(|&(host, links)| (links, host))
    {
        left.retain(|ends| !ends.contains(host));
        avoided.push(host.as_str());
    }
    avoided
}

/// `None` for no hosts.
pub fn scontrol<'a>(hosts: impl IntoIterator<Item = &'a str>, change: &str) -> Option<String> {
    let hosts = Some(compress(hosts)).filter(|hosts| !hosts.is_empty())?;
    Some(format!(
        "scontrol update NodeName={} {change}",
        shlex::try_quote(&hosts).ok()?
    ))
}

/// One command for the hosts that first failed in each stage.
fn drain_commands(failures: &[Failure]) -> Vec<String> {
    let of_hosts = failures.iter().filter(|failure| failure.hosts.len() == 1);
    let firsts = of_hosts.unique_by(|failure| &failure.hosts).collect_vec();
    let command = |failures: &[&Failure]| {
        let change = format!(
            "State=DRAIN Reason='shakedown accept: {} stage'",
            failures[0].stage
        );
        scontrol(
            failures.iter().map(|failure| failure.hosts[0].as_str()),
            &change,
        )
    };
    firsts
        .chunk_by(|a, b| a.stage == b.stage)
        .filter_map(command)
        .collect()
}
