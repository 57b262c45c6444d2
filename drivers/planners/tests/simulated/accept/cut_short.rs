//! Acceptances whose driver died, and their resumption.

use protocol::journal::{Entry, Header, Journal};

use super::*;

fn journal_of(faults: &[Fault]) -> Vec<Entry> {
    let mut cluster = Cluster::new(0, faults);
    run(&mut cluster, &plan(8, 60));
    cluster.entries
}

fn is_launch(entry: &Entry) -> bool {
    matches!(entry, Entry::Launched { .. })
}

/// The entries before the launch in the middle.
fn first_half(entries: &[Entry]) -> &[Entry] {
    let launches = entries.iter().positions(is_launch).collect_vec();
    &entries[..launches[launches.len() / 2]]
}

#[test]
fn only_a_whole_journal_passes_and_a_failure_is_kept_from_the_next_launch_on() {
    for (faults, whole) in [
        (&[][..], ClusterVerdict::Pass),
        (&[PanicsInTranspose(4)], ClusterVerdict::Fail),
    ] {
        let (mut journal, mut verdicts) = (Journal::default(), Vec::new());
        let mut was_lost = false;
        for entry in journal_of(faults) {
            assert!(!(was_lost && is_launch(&entry)) || accept::so_far(&journal).exclude == "n4");
            was_lost |=
                matches!(&entry, Entry::Finished(outcome) if !outcome.lost_hosts.is_empty());
            journal.apply(entry);
            verdicts.push(accept::so_far(&journal).verdict);
        }
        assert_eq!(verdicts.pop(), Some(whole));
        assert!(!verdicts.contains(&ClusterVerdict::Pass));
    }
}

#[test]
fn a_resumed_run_repeats_nothing_and_finds_the_same() {
    let faults = [Lossy(3), Cut(0, 7)];
    let whole = journal_of(&faults);
    let mut second = Cluster::new(1, &faults).with_journal(&Header::default(), first_half(&whole));
    names_exactly(&run(&mut second, &plan(8, 60)), &[3], &[[0, 7]], "");
    assert_eq!(
        second.journal.runs.len(),
        whole.iter().filter(|entry| is_launch(entry)).count()
    );
}

#[test]
fn results_under_other_settings_are_not_reused() {
    let mut plan = plan(8, 60);
    plan.template.env.insert("UCX_TLS".into(), "rc".into());
    let mut second =
        Cluster::new(1, &[Lossy(3)]).with_journal(&Header::default(), &journal_of(&[]));
    names_exactly(&run(&mut second, &plan), &[3], &[], "");
}

#[test]
fn a_launch_that_took_the_driver_down_still_counts() {
    let whole = journal_of(&[]);
    let until_the_launch = &whole[..=first_half(&whole).len()];
    let Some(Entry::Launched { experiment, .. }) = until_the_launch.last() else {
        unreachable!()
    };
    for (driver, verdict) in [
        (&*experiment.placement.hosts[0], ClusterVerdict::Fail),
        ("head", ClusterVerdict::Incomplete),
    ] {
        let plan = Plan {
            this_host: driver.into(),
            ..plan(8, 60)
        };
        let found = run(
            &mut Cluster::new(1, &[]).with_journal(&Header::default(), until_the_launch),
            &plan,
        );
        assert_eq!((found.verdict, found.exclude.as_str()), (verdict, ""));
    }
}

#[test]
fn no_host_passes_until_its_counters_are_compared() {
    for seconds in (20..200).step_by(3) {
        let plan = Plan {
            budget: Duration::from_secs(seconds),
            ..plan(8, 0)
        };
        let found = run(&mut Cluster::new(seconds, &[PortErrors(5)]), &plan);
        assert_ne!(found.hosts["n5"], Standing::Pass, "{seconds} s");
    }
}
