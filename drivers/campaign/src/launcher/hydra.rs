//! Hydra, the `mpiexec` of MPICH, MVAPICH and Intel MPI.

use itertools::Itertools;
use records::experiment::{Binding, Mapping};

use super::{Launch, MOST_HOSTS_IN_LINE, Request, lines};

pub fn arguments(launch: &mut Launch, request: &Request, is_intel: bool) {
    let placement = request.placement;
    launch.add(["-n", &placement.ranks.to_string()]);
    let slots = match placement.mapping {
        Mapping::Block => request.slots().collect_vec(),
        // Hydra goes round the list until every rank has a place, which suits only even shares.
        Mapping::Cyclic => {
            let is_even = placement.ranks.is_multiple_of(placement.nodes());
            let turn = if is_even {
                placement.nodes()
            } else {
                placement.ranks
            };
            let hosts = placement
                .host_of_each_rank()
                .into_iter()
                .take(turn as usize);
            hosts.map(|host| format!("{host}:1")).collect()
        }
    };
    if slots.len() > MOST_HOSTS_IN_LINE || (is_intel && !slots.is_empty()) {
        launch.host_file = lines(slots);
        launch.add(["-machinefile", request.host_file]);
    } else if !slots.is_empty() {
        launch.add(["-hosts", &slots.join(",")]);
    }
    match (placement.binding, is_intel) {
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
