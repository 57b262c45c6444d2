//! The hosts that a batch scheduler has given to this job.

use anyhow::{Context, Result, anyhow};

use protocol::lists::Hosts;

/// Empty outside an allocation. Knows Slurm, PBS and LSF.
pub fn allocated_hosts() -> Result<Vec<String>> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let list = match variable("PBS_NODEFILE").or_else(|| variable("LSB_DJOB_HOSTFILE")) {
        Some(file) => Some(std::fs::read_to_string(&file).context(file)?),
        None => variable("SLURM_JOB_NODELIST"),
    };
    match list.map(|list| list.parse()) {
        None => Ok(Vec::new()),
        Some(Ok(Hosts(hosts))) => Ok(hosts),
        Some(Err(cause)) => Err(anyhow!("the allocation's hosts: {cause}")),
    }
}
