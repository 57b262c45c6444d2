//! From a case to a mesh and a method, refusing what cannot work. Nothing here needs MPI.

use std::path::{Path, PathBuf};

use mesh::{Mesh, Partition, Seam, Shape, Share, Space};
use protocol::case::{Case, Operator, Partitioner, Problem};

use crate::files::checkpoint;

const DEFAULT_CELLS: u32 = 32;

pub struct Plan {
    pub case: Case,
    pub mesh: Mesh,
    pub operator: Operator,
    pub preconditioner: String,
    pub unknowns: u64,
    refinements: u32,
    ranks: u32,
}

impl Plan {
    pub fn new(case: &Case, ranks: u32) -> Result<Self, String> {
        Self::on(case, &unrefined(case)?, ranks)
    }

    fn on(case: &Case, unrefined: &Mesh, ranks: u32) -> Result<Self, String> {
        let (order, shapes) = (case.order(), unrefined.shapes());
        if let Some(shape) = shapes.iter().find(|shape| order > shape.highest_order()) {
            return Err(format!(
                "--order is at most {} on a mesh with {shape:?} cells",
                shape.highest_order()
            )
            .to_lowercase());
        }
        let components = if case.problem() == Problem::Elasticity {
            unrefined.dimension() as u64
        } else {
            1
        };
        let (mesh, refinements) = sized(case, unrefined, components, ranks).ok_or(
            "the mesh is too large: the limits are 67108864 cells along a side and 1e15 in all",
        )?;
        let unknowns = components * mesh.nodes(order);
        // PETSc counts each rank's copies of shared nodes too, which the solve checks again.
        refuse_beyond_indices(unknowns)?;
        if unknowns / u64::from(ranks) > 1 << 31 {
            return Err(format!(
                "{unknowns} unknowns need more ranks: one holds at most 2^31"
            ));
        }
        let (operator, preconditioner) = method(case, shapes == [Shape::Hexahedron])?;
        let mut case = case.clone();
        for path in [
            &mut case.partition,
            &mut case.output,
            &mut case.checkpoint,
            &mut case.restart,
        ]
        .into_iter()
        .flatten()
        {
            *path = PathBuf::from(
                path.to_string_lossy()
                    .replace("{ranks}", &ranks.to_string()),
            );
        }
        [&case.output, &case.checkpoint]
            .into_iter()
            .flatten()
            .try_for_each(|path| refuse_unwritable(path))?;
        let plan = Self {
            case,
            mesh,
            operator,
            preconditioner,
            unknowns,
            refinements,
            ranks,
        };
        plan.case
            .restart
            .iter()
            .try_for_each(|path| checkpoint::open(path, &plan).map(drop))?;
        Ok(plan)
    }

    pub fn partition(&self) -> Result<Partition, String> {
        let (mesh, ranks, imbalance) = (&self.mesh, self.ranks, self.case.imbalance.unwrap_or(1.0));
        let partition = match (&self.case.partition, self.case.partitioner) {
            (Some(path), _) => Partition::read(mesh, self.refinements, ranks, path),
            (_, Some(Partitioner::Graph)) => Partition::graph(mesh, ranks, imbalance),
            (_, Some(Partitioner::Random)) => Ok(Partition::random(mesh, ranks, imbalance)),
            _ => Ok(Partition::geometric(mesh, ranks, imbalance)),
        };
        partition.map_err(|error| error.to_string())
    }

    /// Equal for cases with the same discrete equations.
    pub fn equations_id(&self) -> u64 {
        let Self { case, mesh, .. } = self;
        let equations = format!(
            "{} {} {} {}",
            mesh.digest(),
            case.problem(),
            case.order(),
            case.quadrature()
        );
        xxhash_rust::xxh3::xxh3_64(equations.as_bytes())
    }
}

fn unrefined(case: &Case) -> Result<Mesh, String> {
    match &case.mesh {
        Some(path) => Ok(Mesh::from_coarse(
            &mesh::gmsh::read(path).map_err(|error| error.to_string())?,
        )),
        None => Ok(Mesh::cube(
            case.cells.map_or([DEFAULT_CELLS; 3], |cells| cells.0),
            case.kershaw.unwrap_or(1.0),
        )),
    }
}

/// The mesh at the size that the case asks for, and how often it was refined.
fn sized(case: &Case, unrefined: &Mesh, components: u64, ranks: u32) -> Option<(Mesh, u32)> {
    let per_rank = case
        .unknowns_per_rank
        .map(|count| count.0 as f64 * f64::from(ranks));
    let Some(nodes) = per_rank
        .or(case.unknowns.map(|count| count.0 as f64))
        .map(|unknowns| unknowns / components as f64)
    else {
        let times = case.refine.unwrap_or(0);
        return Some((unrefined.refined(times)?, times));
    };
    if case.mesh.is_some() {
        let miss = |mesh: &Mesh| libm::log(mesh.nodes(case.order()) as f64 / nodes).abs();
        let sizes = (0..=16).map_while(|times| Some((unrefined.refined(times)?, times)));
        return sizes.min_by(|a, b| miss(&a.0).total_cmp(&miss(&b.0)));
    }
    // The sides differ by one cell at most, which makes the steps in size three times finer.
    let side = (((libm::cbrt(nodes) - 1.0) / case.order() as f64) as u32).max(1);
    let sizes = (0..=3).map(|longer| [0, 1, 2].map(|axis| side + u32::from(axis < longer)));
    let miss = |cells: &[u32; 3]| {
        (cells
            .iter()
            .map(|&cells| f64::from(cells) * case.order() as f64 + 1.0)
            .product::<f64>()
            - nodes)
            .abs()
    };
    Some((
        Mesh::cube(
            sizes.min_by(|a, b| miss(a).total_cmp(&miss(b)))?,
            case.kershaw.unwrap_or(1.0),
        )
        .refined(0)?,
        0,
    ))
}

fn method(case: &Case, is_hexahedral: bool) -> Result<(Operator, String), String> {
    let wanted = case.pc.as_deref();
    let is_petscs = wanted.is_some_and(|name| !["multigrid", "jacobi", "none"].contains(&name));
    let usual = if is_hexahedral {
        Operator::MatrixFree
    } else {
        Operator::Assembled
    };
    let operator = case
        .operator
        .unwrap_or(if is_petscs { Operator::Petsc } else { usual });
    let has_multigrid = is_hexahedral && operator != Operator::Petsc;
    let name = wanted.unwrap_or(if has_multigrid { "multigrid" } else { "jacobi" });
    if operator == Operator::MatrixFree && !is_hexahedral {
        Err("--operator matrix-free needs a mesh of hexahedra: use --operator assembled".into())
    } else if operator != Operator::MatrixFree && case.order() > 2 {
        Err(format!(
            "--order is at most 2 with the {operator} operator; higher orders are matrix-free, on hexahedra"
        ))
    } else if name == "multigrid" && !has_multigrid {
        Err(
            "--pc multigrid needs a mesh of hexahedra and one of our own operators: try --pc gamg"
                .into(),
        )
    } else if is_petscs && operator != Operator::Petsc {
        Err(format!(
            "--pc {name} is not multigrid, jacobi or none, so it needs --operator petsc"
        ))
    } else {
        Ok((operator, name.into()))
    }
}

pub fn refuse_beyond_indices(entries: u64) -> Result<(), String> {
    match entries > petsc::MOST_UNKNOWNS {
        true => Err(format!(
            "{entries} unknowns are more than this PETSc can index ({}): use one built with 64-bit indices",
            petsc::MOST_UNKNOWNS
        )),
        false => Ok(()),
    }
}

fn refuse_unwritable(path: &Path) -> Result<(), String> {
    if !path
        .extension()
        .is_some_and(|extension| extension == "h5" || extension == "hdf5")
        || path.is_dir()
    {
        return Err(format!(
            "{}: the name of an HDF5 file must end in .h5, and not be a folder's",
            path.display()
        ));
    }
    match path.parent().filter(|folder| !folder.is_dir()) {
        Some(folder) => Err(format!(
            "{}: there is no folder {}",
            path.display(),
            folder.display()
        )),
        None => Ok(()),
    }
}

/// Finds the bad input that a solve would meet at any of these rank counts, before one is launched.
pub fn inspect(case: &Case, counts: &[u32]) -> Result<(), String> {
    let mesh = unrefined(case)?;
    let is_alike =
        case.is_same_at_every_count() && case.partition.is_none() && case.restart.is_none();
    for &ranks in counts
        .iter()
        .filter(|&ranks| !is_alike || Some(ranks) == counts.iter().min())
    {
        let plan = Plan::on(case, &mesh, ranks)?;
        if case.partition.is_some() {
            plan.partition()?;
        }
    }
    Ok(())
}

/// The solve's halo on one rank: each neighbour, the values sent to it, and the values received.
pub fn halo_graph(case: &Case, rank: u32, ranks: u32) -> Result<Vec<(u32, usize, usize)>, String> {
    let plan = Plan::new(case, ranks)?;
    let share = Share::new(plan.partition()?, rank);
    let seam = Seam::new(&share, &Space::new(&plan.mesh, &share.cells, case.order()));
    let components = (plan.unknowns / plan.mesh.nodes(case.order())) as usize;
    let sent = |other: &mesh::seam::Neighbour| {
        other
            .sends
            .iter()
            .map(|slots| slots.places.len())
            .sum::<usize>()
    };
    Ok(seam
        .neighbours
        .iter()
        .map(|other| {
            (
                other.rank,
                components * sent(other),
                components * other.receives,
            )
        })
        .collect())
}
