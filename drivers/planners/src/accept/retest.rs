//! `--retest`: which hosts run again, and the one verdict of both runs.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use itertools::{Itertools, chain};
use protocol::acceptance::{Acceptance, Failure, StageName, Standing};
use protocol::lists::compress;

use super::advice::scontrol;

const FEWEST_PARTNERS: usize = 3;
const NOT_CLEARED: &str = "not cleared since the earlier run: ";

/// The hosts that did not pass, the ends of the bad links, and from each of their groups enough hosts
/// that passed to outvote them. Only those `on_offer` count, and they keep its order. A failure of a
/// switch, a rail or the whole cluster takes them all.
pub fn hosts_to_retest(earlier: &Acceptance, on_offer: &[String]) -> Result<Vec<String>> {
    let offered: BTreeSet<_> = on_offer.iter().collect();
    let ends: BTreeSet<_> = earlier.bad_links.iter().flatten().collect();
    let needs_all = earlier
        .failures
        .iter()
        .any(|failure| failure.hosts.is_empty());
    let is_suspect =
        |host: &&String| needs_all || earlier.hosts[*host] != Standing::Pass || ends.contains(host);
    ensure!(
        earlier.hosts.keys().any(|host| is_suspect(&host)),
        "every host and link passed, so there is nothing to retest"
    );
    let groups = match earlier.groups.is_empty() {
        true => vec![earlier.hosts.keys().collect_vec()],
        false => earlier
            .groups
            .iter()
            .map(|group| {
                group
                    .hosts
                    .iter()
                    .filter(|host| earlier.hosts.contains_key(*host))
                    .collect()
            })
            .collect(),
    };
    let mut chosen = BTreeSet::new();
    for hosts in groups {
        let (suspects, good): (Vec<_>, Vec<_>) = hosts.into_iter().partition(is_suspect);
        let suspects = suspects
            .into_iter()
            .filter(|host| offered.contains(host))
            .collect_vec();
        if suspects.is_empty() {
            continue;
        }
        let partners = good.iter().copied().filter(|host| offered.contains(host));
        let partners = partners
            .take(FEWEST_PARTNERS.max(2 * suspects.len()))
            .collect_vec();
        let needed = good.len().min(suspects.len() + 1);
        ensure!(
            partners.len() >= needed,
            "{} can only be judged beside {needed} of the hosts that passed; add some of {}",
            compress(suspects.iter().map(|host| host.as_str())),
            compress(good.iter().map(|host| host.as_str()))
        );
        chosen.extend(chain!(suspects, partners));
    }
    ensure!(
        !chosen.is_empty(),
        "none of the hosts to retest is among those on offer"
    );
    // A lone host's network takes a partner from another group.
    let others = on_offer
        .iter()
        .filter(|host| earlier.hosts.get(*host) == Some(&Standing::Pass) && !chosen.contains(host));
    chosen.extend(
        others
            .take(FEWEST_PARTNERS.saturating_sub(chosen.len()))
            .collect_vec(),
    );
    ensure!(
        chosen.len() > 1 || earlier.hosts.len() == 1,
        "a host's network can only be tested beside another host"
    );
    Ok(on_offer
        .iter()
        .filter(|host| chosen.contains(host))
        .cloned()
        .collect())
}

/// An earlier failure stands unless its hosts have now passed the stage that found it.
pub fn merge(earlier: &Acceptance, now: &mut Acceptance) {
    let retested = now.hosts.clone();
    let passes = |host: &String| retested.get(host) == Some(&Standing::Pass);
    let was_run = |stage: &str| {
        stage.parse::<StageName>().is_err()
            || now
                .stages
                .iter()
                .any(|own| own.name == stage && own.launches > 0)
    };
    let is_cleared = |failure: &Failure| {
        let has_passed = match failure.hosts.as_slice() {
            [] => earlier.hosts.keys().all(passes),
            [host] => passes(host),
            ends => ends.iter().all(passes) && now.pairs.tested == now.pairs.total,
        };
        has_passed && was_run(&failure.stage)
    };
    let is_replaced = |failure: &Failure| {
        now.failures
            .iter()
            .any(|new| new.subject() == failure.subject())
    };
    let standing = earlier
        .failures
        .iter()
        .filter(|failure| !is_cleared(failure) && !is_replaced(failure));
    let standing = standing.map(|failure| Failure {
        reason: format!(
            "{NOT_CLEARED}{}",
            failure.reason.trim_start_matches(NOT_CLEARED)
        ),
        // Its folder is that of the earlier run.
        evidence: None,
        ..failure.clone()
    });
    now.failures.extend(standing.collect_vec());
    let links = now
        .failures
        .iter()
        .filter_map(|failure| failure.hosts.clone().try_into().ok());
    now.bad_links = links.unique().collect();

    let is_as_thorough = now
        .left_out
        .iter()
        .all(|stage| earlier.left_out.contains(stage));
    let failed: BTreeSet<_> = now
        .failures
        .iter()
        .filter_map(|failure| failure.hosts.iter().exactly_one().ok())
        .collect();
    for (host, &then) in &earlier.hosts {
        let standing = match then {
            _ if failed.contains(host) => Standing::Fail,
            // A partner keeps its pass if this run was cut short, but not if a whole run doubts it.
            Standing::Pass
                if retested.get(host) == Some(&Standing::Untested)
                    && now.stages.iter().any(|stage| stage.name == "counters") =>
            {
                Standing::Untested
            }
            Standing::Pass => Standing::Pass,
            Standing::Fail | Standing::Untested if passes(host) && is_as_thorough => Standing::Pass,
            Standing::Fail | Standing::Untested => Standing::Untested,
        };
        now.hosts.insert(host.clone(), standing);
    }
    let healed = earlier
        .hosts
        .iter()
        .filter(|&(host, &then)| then == Standing::Fail && now.hosts[host] == Standing::Pass);
    now.resume = scontrol(healed.map(|host| host.0.as_str()), "State=RESUME")
        .into_iter()
        .collect();
    now.left_out = earlier.left_out.clone();
    keep_the_others(earlier, now, |host| !retested.contains_key(host));
    let list = compress(retested.keys().map(String::as_str));
    now.notes.push(format!("Only {list} ran again. The stages, pairs, plots and promises here are theirs; the other hosts stand as in the earlier run"));
}

/// What is known of the hosts that did not run again, so that the result can be retested or serve as a baseline.
fn keep_the_others(earlier: &Acceptance, now: &mut Acceptance, is_other: impl Fn(&String) -> bool) {
    let others = |hosts: &[String]| {
        hosts
            .iter()
            .filter(|host| is_other(host))
            .cloned()
            .collect_vec()
    };
    now.figures.extend(
        earlier
            .figures
            .clone()
            .into_iter()
            .filter(|entry| is_other(&entry.0)),
    );
    now.counters.extend(
        earlier
            .counters
            .clone()
            .into_iter()
            .filter(|entry| is_other(&entry.0)),
    );
    for mut kind in earlier.inventory.clone() {
        kind.hosts = others(&kind.hosts);
        now.untested_gpus += if earlier.untested_gpus > 0 {
            kind.hosts.len() * kind.gpus.len()
        } else {
            0
        };
        now.inventory
            .extend((!kind.hosts.is_empty()).then_some(kind));
    }
    now.groups = earlier.groups.clone();
}
