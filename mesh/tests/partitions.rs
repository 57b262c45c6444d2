//! Seeded properties of partitions, ownership and message lists, with every rank played in turn.

use std::collections::BTreeMap;
use std::path::Path;

use fastrand::Rng;
use shakedown_mesh::coarse::{Cell, CoarseMesh, Shape};
use shakedown_mesh::interface::Source;
use shakedown_mesh::redistribution::Redistribution;
use shakedown_mesh::{
    BlockGraph, Interface, Mesh, Overlap, Partition, RangeSet, Space, Subdomain, gmsh,
};

fn file(name: &str) -> Mesh {
    Mesh::from_coarse(
        &gmsh::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name)).unwrap(),
    )
}

fn random_mesh(rng: &mut Rng) -> Mesh {
    let files = [
        "inputs/bracket.msh",
        "inputs/hexring.msh",
        "tests/meshes/mixed-2d.msh",
        "tests/meshes/mixed-3d.msh",
    ];
    match files.get(rng.usize(..2 * files.len())) {
        Some(name) => {
            let coarse = file(name);
            let times =
                (0..=rng.u32(..=3)).rfind(|&times| coarse.refined(times).unwrap().cells() < 15_000);
            coarse.refined(times.unwrap_or(0)).unwrap()
        }
        None => Mesh::cube([(); 3].map(|()| rng.u32(1..=18)), 1.0),
    }
}

fn partition(mesh: &Mesh, method: u64, ranks: u32) -> Partition {
    match method % 4 {
        0 if ranks < 20 => Partition::random(mesh, ranks, 1.0),
        1 if ranks < 20 => match BlockGraph::new(mesh, ranks, 1.0) {
            Some(graph) => {
                let owners = graph.owners().unwrap();
                graph.partition(owners)
            }
            None => Partition::geometric(mesh, ranks, 1.0),
        },
        2 => Partition::geometric(mesh, ranks, 1.5),
        _ => Partition::geometric(mesh, ranks, 1.0),
    }
}

fn globals(space: &Space, locals: &RangeSet) -> Vec<u64> {
    locals
        .spans()
        .flatten()
        .map(|local| space.nodes.member(local))
        .collect()
}

#[test]
fn every_node_has_one_owner_and_each_send_list_matches_its_receive_list() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mesh = random_mesh(&mut rng);
        let order = rng.usize(
            1..=mesh
                .shapes()
                .iter()
                .map(|shape| shape.highest_order())
                .min()
                .unwrap()
                .min(3),
        );
        let ranks = if seed % 5 == 4 {
            rng.u32(20..=1000)
        } else {
            rng.u32(1..20)
        };
        let (mut cells, mut owners) = (0, vec![0; mesh.nodes(order) as usize]);
        let (mut sent, mut received) = (BTreeMap::new(), BTreeMap::new());
        for rank in 0..ranks {
            let subdomain = Subdomain::new(partition(&mesh, seed, ranks), rank);
            let space = Space::new(&mesh, &subdomain.cells, order);
            let interface = Interface::new(&subdomain, &space);
            let overlap = Overlap::new(&space, &interface);
            cells += subdomain.cells.len() as u64;
            for node in globals(&space, &interface.owned(&space)) {
                owners[node as usize] += 1;
            }
            for (index, (other, ghosts)) in
                interface.neighbours.iter().zip(&overlap.links).enumerate()
            {
                let segments = other
                    .sends
                    .iter()
                    .flat_map(|slots| space.segments_at(slots.places.clone(), slots.node + 1));
                let locals = segments.flat_map(|segment| segment.nodes().next_back().unwrap());
                let terms: Vec<u64> = locals.map(|local| space.nodes.member(local)).collect();
                sent.insert((rank, other.rank), (terms, globals(&space, &ghosts.sends)));

                let mut terms = vec![u64::MAX; other.receives];
                for term in &interface.terms {
                    if let Source::Received { neighbour, offset } = term.source
                        && neighbour == index
                    {
                        for (slot, local) in terms[offset..].iter_mut().zip(term.nodes.clone()) {
                            *slot = space.nodes.member(local);
                        }
                    }
                }
                received.insert(
                    (other.rank, rank),
                    (terms, globals(&overlap.space, &ghosts.receives)),
                );
            }
        }
        assert_eq!(cells, mesh.cells(), "seed {seed}");
        assert!(owners.iter().all(|&owners| owners == 1), "seed {seed}");
        assert!(sent == received, "seed {seed}");
    }
}

#[test]
fn both_ends_of_a_handover_agree_on_its_length() {
    for seed in 0..12 {
        let mut rng = Rng::with_seed(seed);
        let fine = match seed % 3 {
            0 => file("inputs/hexring.msh").refined(rng.u32(1..=2)).unwrap(),
            _ => Mesh::cube([(); 3].map(|()| rng.u32(3..=21)), 1.0),
        };
        let (coarse, ranks) = (fine.coarsened().unwrap(), rng.u32(2..12));
        let (mut from_fine, mut from_coarse) = (BTreeMap::new(), BTreeMap::new());
        for rank in 0..ranks {
            let subdomains = [
                Subdomain::new(partition(&fine, seed, ranks), rank),
                Subdomain::new(Partition::gathered(&coarse, ranks, 30), rank),
            ];
            let spaces = [
                Space::new(&fine, &subdomains[0].cells, 1),
                Space::new(&coarse, &subdomains[1].cells, 2),
            ];
            for (other, [as_fine, as_coarse]) in
                Redistribution::new(subdomains.each_ref(), spaces.each_ref()).remote
            {
                from_fine.insert((rank, other), as_fine.len);
                from_coarse.insert((other, rank), as_coarse.len);
            }
        }
        assert_eq!(from_fine, from_coarse, "seed {seed}");
    }
}

#[test]
fn the_geometric_partition_balances_to_the_cell() {
    let meshes = [
        Mesh::cube([33, 20, 17], 1.0),
        file("inputs/bracket.msh").refined(2).unwrap(),
        file("tests/meshes/mixed-3d.msh").refined(2).unwrap(),
    ];
    for (mesh, ranks) in itertools::iproduct!(&meshes, [1, 2, 7, 13, 127, 281]) {
        let partition = Partition::geometric(mesh, ranks, 1.0);
        let largest = (0..ranks)
            .map(|rank| partition.cells(rank).len() as u64)
            .max();
        assert_eq!(largest, Some(mesh.cells().div_ceil(ranks.into())));
    }
}

#[test]
fn one_rank_of_a_huge_job_holds_only_its_share() {
    let (mesh, ranks) = (Mesh::cube([2154; 3], 1.0), 100_000);
    assert!(mesh.nodes(1) > 10_000_000_000);
    for rank in [0, 31_337, ranks - 1] {
        let subdomain = Subdomain::new(Partition::geometric(&mesh, ranks, 1.0), rank);
        let space = Space::new(&mesh, &subdomain.cells, 1);
        let interface = Interface::new(&subdomain, &space);
        assert!(
            (100_000..130_000).contains(&space.nodes.len()),
            "{} nodes",
            space.nodes.len()
        );
        assert!((3..40).contains(&interface.neighbours.len()));
    }
}

#[test]
fn cuts_deep_inside_a_patch_of_any_shape_lose_no_cell() {
    for shape in Shape::ALL {
        let corners = std::array::from_fn(|corner| {
            if corner < shape.corners() {
                corner as u32
            } else {
                u32::MAX
            }
        });
        let coarse = CoarseMesh {
            points: vec![[0.0; 3]; 8],
            cells: vec![Cell { shape, corners }],
            ..CoarseMesh::default()
        };
        let mesh = Mesh::from_coarse(&coarse).refined(4).unwrap();
        let partition = Partition::geometric(&mesh, 97, 1.0);
        let parts: Vec<RangeSet> = (0..97).map(|rank| partition.cells(rank)).collect();
        let all: RangeSet = parts.iter().flat_map(RangeSet::ranges).collect();
        assert_eq!(
            all,
            Partition::geometric(&mesh, 1, 1.0).cells(0),
            "{shape:?}"
        );
        assert_eq!(all.len() as u64, mesh.cells());
        assert!(
            parts
                .iter()
                .all(|part| part.len().abs_diff(all.len() / 97) <= 1),
            "{shape:?}"
        );
    }
}
