//! What changed for each host from one acceptance to another.

use std::collections::{BTreeMap, HashMap};

use itertools::{Itertools, chain};
use protocol::acceptance::{Acceptance, Hardware, Metric};
use protocol::lists::compress;

use crate::folder::Folder;

/// A figure has changed if it moved by this share, and by three times the noise of both runs.
const LEAST_CHANGE: f64 = 0.1;

/// An inventory in words.
pub fn items(kind: &Hardware) -> BTreeMap<String, String> {
    let counted = |values: Vec<String>| {
        let runs = values.into_iter().sorted().dedup_with_count();
        runs.map(|(count, value)| {
            if count > 1 {
                format!("{count} x {value}")
            } else {
                value
            }
        })
        .join(", ")
    };
    let own = [
        ("cores", kind.cores.to_string()),
        ("memory", format!("{} GiB", kind.memory_gib)),
        (
            "GPUs",
            counted(kind.gpus.iter().map(ToString::to_string).collect()),
        ),
        ("ports", kind.ports.join(", ")),
    ];
    let facts = kind
        .facts
        .iter()
        .map(|(fact, values)| (fact.to_string(), counted(values.clone())));
    chain!(own.map(|(name, value)| (name.to_owned(), value)), facts)
        .filter(|item| !item.1.is_empty())
        .collect()
}

/// Each acceptance after the first, with the rows of what changed since that: hosts, what, before, after.
pub fn since_first(folders: &[Folder]) -> Vec<(String, Vec<[String; 4]>)> {
    let mut accepted = folders
        .iter()
        .filter_map(|folder| Some((folder.path.display(), folder.acceptance.as_ref()?)));
    let Some((first, before)) = accepted.next() else {
        return Vec::new();
    };
    accepted
        .map(|(name, after)| (format!("From {first} to {name}"), rows(before, after)))
        .collect()
}

fn rows(before: &Acceptance, after: &Acceptance) -> Vec<[String; 4]> {
    let both = [before, after];
    let kinds = both.map(|found| found.inventory.iter().map(items).collect_vec());
    let positions = both.map(|found| {
        let hosts = found
            .inventory
            .iter()
            .zip(0..)
            .flat_map(|(kind, index)| kind.hosts.iter().map(move |host| (host, index)));
        hosts.collect::<HashMap<_, usize>>()
    });
    let of_host = |host: &String| {
        let [then, now] = both.map(|found| {
            found
                .hosts
                .get(host)
                .map_or("absent".into(), ToString::to_string)
        });
        let mut changes = vec![["verdict".into(), then, now]];
        if let [Some(then), Some(now)] =
            [0, 1].map(|side| Some(&kinds[side][*positions[side].get(host)?]))
        {
            let value = |items: &BTreeMap<String, String>, name| {
                items.get(name).cloned().unwrap_or("none".into())
            };
            changes.extend(
                chain!(then.keys(), now.keys())
                    .unique()
                    .map(|name| [name.clone(), value(then, name), value(now, name)]),
            );
        }
        for (&metric, &then) in before.figures.get(host).into_iter().flatten() {
            let now = after
                .figures
                .get(host)
                .and_then(|figures| figures.get(&metric));
            let moved = now.filter(|&&now| has_moved(both, metric, then, now));
            changes.extend(moved.map(|&now| [metric.name(), metric.show(then), metric.show(now)]));
        }
        changes.into_iter().filter(|[_, then, now]| then != now)
    };
    let hosts = chain!(before.hosts.keys(), after.hosts.keys()).unique();
    let by_change = hosts
        .flat_map(|host| of_host(host).map(move |change| (change, host.as_str())))
        .into_group_map();
    let rows = by_change
        .into_iter()
        .map(|([what, then, now], hosts)| [compress(hosts), what, then, now]);
    rows.sorted().collect()
}

fn has_moved(both: [&Acceptance; 2], metric: Metric, then: f64, now: f64) -> bool {
    let [a, b] = both.map(|found| {
        found
            .typical
            .get(&metric)
            .map_or(0.0, |typical| typical.noise)
    });
    (now / then).ln().abs() > LEAST_CHANGE.max(3.0 * a.hypot(b))
}
