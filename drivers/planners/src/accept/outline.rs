//! Which stages a plan has, and what each would do.

use itertools::Itertools;
use protocol::acceptance::StageName;
use protocol::choice::Choice;
use protocol::text::{duration, percent, plural};

use super::plan::Plan;
use super::scratch;

/// Whether a stage is chosen and has something to test.
pub fn has_stage(plan: &Plan, stage: StageName) -> bool {
    !plan.left_out.contains(&stage)
        && match stage {
            StageName::Scratch => plan.settings.scratch.is_some(),
            StageName::Checks => plan.contract.all_checks().next().is_some(),
            StageName::Fabric | StageName::Rails => plan.hosts.len() > 1,
            _ => true,
        }
}

pub fn outline(plan: &Plan) -> Vec<(StageName, String)> {
    let hosts = plan.hosts.len().max(1);
    let describe = |stage| match stage {
        StageName::Inventory => format!("what each of {} has", plural(hosts, "host")),
        StageName::Nodes => format!(
            "memory, arithmetic and a known solve on every core, then {} of the free memory",
            percent(plan.memory)
        ),
        StageName::Pairs => format!(
            "ping-pong between {}",
            plural(hosts * (hosts - 1) / 2, "pair")
        ),
        StageName::Whole => "both solves and the traffic patterns on all hosts".into(),
        StageName::Scratch => {
            let folder = plan.settings.scratch.clone().unwrap_or_default();
            format!(
                "{} MiB from each host into {}",
                scratch::BYTES >> 20,
                folder.display()
            )
        }
        StageName::Checks => plan
            .contract
            .all_checks()
            .map(|check| check.name)
            .unique()
            .join(", "),
        StageName::Fabric => format!(
            "floods from all cores, the bisection, and {}",
            plural(plan.switches().len(), "uplink")
        ),
        StageName::Rails => "each rail by itself, where hosts have several".into(),
        StageName::Counts => "the solves and patterns at awkward host counts".into(),
        StageName::Soak => format!(
            "load and measurements for at most {}",
            duration(plan.soak.min(plan.budget).as_secs_f64())
        ),
        StageName::Counters => "the error counters again".into(),
    };
    let stages = StageName::ALL
        .iter()
        .copied()
        .filter(|&stage| has_stage(plan, stage));
    stages.map(|stage| (stage, describe(stage))).collect()
}
