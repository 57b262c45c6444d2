//! Takes layers away, then shrinks what still fails: the problem, and the messages.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use protocol::case::{Case, Cells, Count, Operator};
use protocol::experiment::Workload;
use protocol::isolation::{Factor, Reading};
use protocol::outcome::Verdict;
use protocol::traffic::{FindingKind, Form, Pattern, Sizes, Traffic};

use super::evidence::{Bar, bisect};
use super::failure::Failure;
use super::finding::Found;
use super::lab::{Lab, ORIGINAL, TrialId};

/// A search of twenty steps is spoilt by one lucky pass, so a failure that comes and goes gets more care.
fn steer(lab: &Lab) -> Bar {
    Bar::Steer(1 + u32::from(lab.tally(ORIGINAL).passed > 0))
}

/// Of the solve that stands in for a user's program: enough for halos on every side.
const PROXY_UNKNOWNS_PER_RANK: u64 = 8_000;

/// Which layers show the failure.
pub struct Layers {
    /// Failing traffic with no FEM and no PETSc.
    pub traffic: Option<TrialId>,
    /// A failing solve.
    pub solve: Option<TrialId>,
    /// It is a user's program, and every stand-in for it passed.
    pub only_the_program: bool,
}

/// Runs simpler workloads in the place of `base`, at its count and on its hosts.
pub fn peel(lab: &mut Lab, base: TrialId, found: &mut Found) -> Result<Layers> {
    let mut layers = Layers {
        traffic: None,
        solve: None,
        only_the_program: false,
    };
    let workload = lab[base].experiment.workload.clone();
    let is_program = matches!(workload, Workload::Program(_));
    let mut case = Case {
        unknowns_per_rank: Some(Count(PROXY_UNKNOWNS_PER_RANK)),
        ..Case::default()
    };
    match workload {
        _ if lab.failure.is_by_comparison() => return Ok(layers),
        Workload::Comm(_) => {
            return Ok(Layers {
                traffic: Some(base),
                ..layers
            });
        }
        Workload::Solve(own) => (case, layers.solve) = (*own, Some(base)),
        _ => {}
    }
    let mut stand_ins = vec![(
        "plain traffic, with no FEM and no PETSc",
        Workload::Comm(Box::new(traffic_like(lab.failure, &case))),
    )];
    if is_program {
        // A fixed number of iterations gives a fault that comes late the time to come.
        case.iterations = Some(100);
        let petsc = Case {
            operator: Some(Operator::Petsc),
            ..case.clone()
        };
        stand_ins.push(("the built-in solve", Workload::Solve(Box::new(case))));
        stand_ins.push((
            "the built-in solve on PETSc's own matrix",
            Workload::Solve(Box::new(petsc)),
        ));
    }
    let mut passed = 0;
    for (name, workload) in &stand_ins {
        let id = lab.vary(base, "layer", *name, |experiment| {
            experiment.workload = workload.clone()
        });
        match lab.test(id, Bar::Single)? {
            Reading::Fails => {
                let slot = if matches!(workload, Workload::Comm(_)) {
                    &mut layers.traffic
                } else {
                    &mut layers.solve
                };
                *slot = slot.or(Some(id));
            }
            Reading::Differs => {}
            Reading::Passes | Reading::NotSeen => passed += 1,
        }
    }
    layers.only_the_program = is_program && passed == stand_ins.len();
    let what = if is_program {
        "your program"
    } else {
        "the solver"
    };
    if layers.traffic.is_some() {
        found.evidence(format!(
            "Plain MPI traffic fails in the same way, so it does not need {what}."
        ));
    } else if is_program && layers.solve.is_some() {
        found.evidence(
            "The built-in solve fails in the same way, so it does not need your program.",
        );
    }
    found.smallest = layers.traffic.or(layers.solve).unwrap_or(base);
    Ok(layers)
}

/// A solve's kinds of traffic, after that of the call that failed.
fn traffic_like(failure: &Failure, case: &Case) -> Traffic {
    let own = failure.operation().and_then(|name| name.parse().ok());
    let patterns = own
        .into_iter()
        .chain([Pattern::Halo, Pattern::Allreduce, Pattern::Pingpong]);
    Traffic {
        forms: vec![Form::Plain],
        rounds: Some(3),
        no_cliffs: true,
        // What the sweep did not count as a stall must not count as one here.
        stall_after: Some(
            failure
                .experiment
                .limits
                .stall_after
                .unwrap_or(Duration::from_secs(30)),
        ),
        case: Case {
            output: None,
            checkpoint: None,
            restart: None,
            steps: None,
            ..case.clone()
        },
        ..Traffic::of(&patterns.unique().collect_vec())
    }
}

/// Narrows failing traffic to one pattern, and to the smallest message with which it fails.
pub fn shrink_messages(lab: &mut Lab, failing: TrialId, found: &mut Found) -> Result<()> {
    let Workload::Comm(traffic) = lab[failing].experiment.workload.clone() else {
        return Ok(());
    };
    let mut traffic = *traffic;
    let measured = lab.failure.outcome.measured().unwrap_or_default();
    // No single size shows a cliff, and the traffic has already narrowed and confirmed it.
    if let Some(cliff) = measured
        .failure()
        .filter(|finding| finding.kind == FindingKind::Cliff)
    {
        found.follows(Factor::MessageSize, format!("The cliff is in {cliff}."));
        found.bytes = Some(cliff.bytes);
        return Ok(());
    }
    let whole = traffic.sizes();
    let trial = |lab: &mut Lab, traffic: &Traffic, bytes: Sizes| {
        let sizes = if bytes.min == bytes.max {
            bytes.min.to_string()
        } else {
            bytes.to_string()
        };
        let change = format!("{} at {sizes} bytes", traffic.patterns.iter().join(", "));
        let args = Traffic {
            bytes: Some(bytes),
            ..traffic.clone()
        };
        lab.vary(failing, "message size", change, |experiment| {
            experiment.workload = Workload::Comm(Box::new(args))
        })
    };
    let own = lab.failure.operation().and_then(|name| name.parse().ok());
    let patterns = traffic
        .patterns()
        .into_iter()
        .sorted_by_key(|&pattern| Some(pattern) != own)
        .collect_vec();
    for &pattern in patterns.iter().filter(|_| patterns.len() > 1) {
        let alone = Traffic {
            patterns: vec![pattern],
            ..traffic.clone()
        };
        let id = trial(lab, &alone, whole);
        if lab.fails(id, steer(lab))? {
            (traffic, found.smallest) = (alone, id);
            break;
        }
    }

    let mut fails = |lab: &mut Lab, min, max| {
        let id = trial(lab, &traffic, Sizes { min, max });
        let fails = lab.fails(id, steer(lab))?;
        found.smallest = if fails { id } else { found.smallest };
        anyhow::Ok(fails)
    };
    // Messages of a few bytes are skipped by some patterns, and so would pass for the wrong reason.
    let ladder = Sizes {
        min: whole.min.max(8).min(whole.max),
        ..whole
    }
    .ladder();
    if ladder.len() < 2 || fails(lab, whole.min, ladder[0])? {
        found
            .no_matter
            .extend((ladder.len() > 1).then(|| "message size".into()));
        return Ok(());
    }
    let step = bisect(0, ladder.len() as u64 - 1, |step| {
        fails(lab, whole.min, ladder[step as usize])
    })? as usize;
    // A shorter ladder also makes fewer calls. Only single sizes tell the size from the number of calls.
    let (mut low, mut bytes) = (ladder[step - 1], ladder[step]);
    let alone = trial(
        lab,
        &traffic,
        Sizes {
            min: bytes,
            max: bytes,
        },
    );
    if !lab.fails(alone, Bar::Single)? {
        return Ok(());
    }
    // After a lucky pass the size just below fails its test, and the search goes on beneath it.
    while low < bytes {
        bytes = bisect(low, bytes, |bytes| fails(lab, bytes, bytes))?;
        let [below, at] = [bytes - 1, bytes].map(|bytes| {
            trial(
                lab,
                &traffic,
                Sizes {
                    min: bytes,
                    max: bytes,
                },
            )
        });
        // At this size it may fail at another rate than the original does.
        lab.compare_with(at)?;
        match lab.test(below, Bar::AmongMany)? {
            Reading::Passes => {
                let name = traffic.patterns.iter().join(", ");
                let (above, below) = (lab.tally(at), lab.tally(below));
                found.follows(Factor::MessageSize, format!("The {name} pattern fails {above} at {bytes} bytes, and {below} at one byte less."));
                (found.bytes, found.smallest) = (Some(bytes), at);
                break;
            }
            Reading::Fails if bytes > ladder[0] + 1 => {
                bytes -= 1;
                low = if low < bytes {
                    low
                } else {
                    (bytes / 2).max(ladder[0])
                };
            }
            _ => break,
        }
    }
    Ok(())
}

/// Shrinks a failing solve for as long as it fails.
pub fn shrink_problem(lab: &mut Lab, failing: TrialId, found: &mut Found) -> Result<()> {
    let Workload::Solve(mut case) = lab[failing].experiment.workload.clone() else {
        return Ok(());
    };
    // A smaller problem ends sooner, and must not pass for that reason alone.
    if lab.failure.outcome.verdict != Verdict::Wrong && case.steps.is_none() {
        case.iterations = case.iterations.or(Some(200));
    }
    let ranks = lab[failing].experiment.placement.ranks;
    lab.compare_with(failing)?;
    while let Some(size) = smaller(&case, ranks) {
        let change = size.to_args().join(" ");
        *case = size.over(*case);
        let id = lab.vary(failing, "problem size", &change, |experiment| {
            experiment.workload = Workload::Solve(case.clone())
        });
        if lab.fails(id, Bar::AmongMany)? {
            found.smallest = id;
            continue;
        }
        if lab[id].row.reading == Reading::Passes {
            found.evidence(format!(
                "A smaller problem ({change}) fails {}.",
                lab.tally(id)
            ));
        }
        break;
    }
    Ok(())
}

/// About an eighth of the size, while every rank keeps some cells.
fn smaller(case: &Case, ranks: u32) -> Option<Case> {
    const LEAST_PER_RANK: u64 = 27;
    let least = LEAST_PER_RANK * u64::from(ranks);
    let eighth = |Count(count), least| (count / 8 >= least).then_some(Count(count / 8));
    let mut size = Case::default();
    if case.partition.is_some() || case.restart.is_some() {
        return None;
    } else if let Some(count) = case.unknowns {
        size.unknowns = Some(eighth(count, least)?);
    } else if let Some(count) = case.unknowns_per_rank {
        size.unknowns_per_rank = Some(eighth(count, LEAST_PER_RANK)?);
    } else if let Some(times) = case.refine.filter(|&times| times > 0) {
        size.refine = Some(times - 1);
    } else if case.mesh.is_none() {
        let cells = case
            .cells
            .map_or([32; 3], |cells| cells.0)
            .map(|side| side.div_ceil(2));
        let count: u128 = cells.iter().map(|&side| u128::from(side)).product();
        size.cells = Some((count >= least.into()).then_some(Cells(cells))?);
    } else {
        return None;
    }
    Some(size)
}

/// The nearest other count that passes on the same hosts.
pub fn passing_count(lab: &mut Lab, found: &mut Found) -> Result<Option<TrialId>> {
    let ranks = lab.failure.experiment.placement.ranks;
    // One rank sends no messages, so its passing says nothing about the count.
    let useful = |&count: &u32| count > 1 && count != ranks;
    let seen = lab
        .failure
        .passing_counts
        .iter()
        .copied()
        .filter(useful)
        .take(2);
    let near = [ranks - 1, if ranks > 3 { ranks / 2 } else { ranks + 1 }, 2];
    for count in seen.chain(near).filter(useful).unique().collect_vec() {
        let id = lab.vary(
            ORIGINAL,
            "rank count",
            format!("{count} ranks"),
            |experiment| {
                let placement = &mut experiment.placement;
                placement.hosts.truncate(placement.nodes() as usize);
                (placement.ranks, placement.per_host) = (count, None);
            },
        );
        if lab.passes(id, Bar::AmongMany)? {
            return Ok(Some(id));
        }
        if lab.tally(id).failed > 0 && count < lab[found.smallest].experiment.placement.ranks {
            found.smallest = id;
        }
    }
    Ok(None)
}
