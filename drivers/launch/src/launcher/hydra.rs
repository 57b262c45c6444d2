//! Hydra, the `mpiexec` of MPICH, MVAPICH and Intel MPI.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use protocol::experiment::{Binding, Mapping};

use super::syntax::{Identity, Launch, MOST_HOSTS_IN_LINE, Request, Syntax};

struct Hydra {
    is_intel: bool,
}

pub fn recognise(_: &Path, version: &str) -> Option<Identity> {
    let is_intel = version.contains("Intel(R) MPI");
    let version = if is_intel {
        version.lines().next()?.trim().into()
    } else {
        let (_, details) = version.split_once("HYDRA")?;
        let number = details
            .split_whitespace()
            .skip_while(|&word| word != "Version:")
            .nth(1);
        format!("Hydra {}", number.unwrap_or_default())
    };
    Some(Identity {
        name: "hydra",
        version,
        syntax: Arc::new(Hydra { is_intel }),
    })
}

impl Syntax for Hydra {
    fn arguments(&self, launch: &mut Launch, request: &Request) {
        let placement = request.placement;
        launch.add(["-n", &placement.ranks.to_string()]);
        let slots = match placement.mapping {
            Mapping::Block => request.slots().collect_vec(),
            // Hydra goes round the list until every rank has a place. A host that the list names twice
            // counts as two, with no shared memory between them, so name it once wherever that will do.
            Mapping::Cyclic => {
                let hosts = placement.host_of_each_rank();
                let turn = &hosts[..hosts.len().min(placement.nodes() as usize)];
                let goes_round = hosts.iter().zip(turn.iter().cycle()).all(|(a, b)| a == b);
                let hosts = if goes_round { turn } else { &hosts };
                hosts.iter().map(|host| format!("{host}:1")).collect()
            }
        };
        if slots.len() > MOST_HOSTS_IN_LINE || (self.is_intel && !slots.is_empty()) {
            launch.write_hosts(request, slots);
            launch.add(["-machinefile", request.host_file]);
        } else if !slots.is_empty() {
            launch.add(["-hosts", &slots.join(",")]);
        }
        match (placement.binding, self.is_intel) {
            (None, _) => {}
            (Some(_), false) if request.user_gave(&["-bind-to", "--bind-to"]) => {}
            (Some(Binding::None), false) => launch.add(["-bind-to", "none"]),
            (Some(Binding::Core), false) => launch.add(["-bind-to", "core"]),
            (Some(Binding::Socket), false) => launch.add(["-bind-to", "socket"]),
            (Some(Binding::None), true) => launch.set("I_MPI_PIN", "0"),
            (Some(Binding::Core), true) => launch.set("I_MPI_PIN_DOMAIN", "core"),
            (Some(Binding::Socket), true) => launch.set("I_MPI_PIN_DOMAIN", "socket"),
        }
    }
}

#[cfg(test)]
mod tests {
    use protocol::experiment::Placement;

    use super::super::syntax::{Payload, launch_of};
    use super::*;

    #[test]
    fn a_cyclic_list_repeats_a_host_only_where_it_must() {
        for (ranks, per_host, list) in [
            (6, None, "a:1,b:1,c:1"),
            (7, None, "a:1,b:1,c:1"),
            (2, None, "a:1,b:1"),
            (5, Some(2), "a:1,b:1,c:1"),
            (7, Some(3), "a:1,b:1,c:1,a:1,b:1,a:1,b:1"),
        ] {
            let placement = Placement {
                ranks,
                hosts: ["a", "b", "c"].map(String::from).into(),
                per_host,
                mapping: Mapping::Cyclic,
                binding: None,
            };
            let launch = launch_of(&Hydra { is_intel: false }, &placement, Payload::BuiltIn);
            assert_eq!(launch.words[2..], ["-hosts", list]);
        }
    }
}
