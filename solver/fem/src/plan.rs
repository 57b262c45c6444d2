//! From a case to a mesh and a method, refusing what cannot work.

use std::path::{Path, PathBuf};

use comm::World;
use mesh::{BlockGraph, Mesh, Partition, Shape};
use protocol::case::{Case, Operator, Partitioner, Problem};

use crate::files::checkpoint::{self, State};
use crate::size::{sized, unrefined};

const OUR_PRECONDITIONERS: [&str; 3] = ["multigrid", "jacobi", "none"];

pub struct Plan {
    pub case: Case,
    pub mesh: Mesh,
    pub operator: Operator,
    pub preconditioner: String,
    pub unknowns: u64,
    /// Equal for cases with the same discrete equations.
    pub equations_id: u64,
    pub restart: Option<State>,
    refinements: u32,
    ranks: u32,
}

impl Plan {
    pub fn new(case: &Case, ranks: u32) -> Result<Self, String> {
        Self::on(case, &unrefined(case)?, ranks)
    }

    pub fn on(case: &Case, unrefined: &Mesh, ranks: u32) -> Result<Self, String> {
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
        let equations = format!(
            "{} {} {} {}",
            mesh.digest(),
            case.problem(),
            case.order(),
            case.quadrature()
        );
        let equations_id = xxhash_rust::xxh3::xxh3_64(equations.as_bytes());
        let restart = case.restart.as_ref().zip(case.steps);
        let restart = restart
            .map(|(path, last)| checkpoint::state(path, equations_id, last))
            .transpose()?;
        Ok(Self {
            case,
            mesh,
            operator,
            preconditioner,
            unknowns,
            equations_id,
            restart,
            refinements,
            ranks,
        })
    }

    pub fn has_petsc_preconditioner(&self) -> bool {
        !OUR_PRECONDITIONERS.contains(&self.preconditioner.as_str())
    }

    /// Why the solve would make no iteration.
    pub fn lack_of_work(&self) -> Option<String> {
        match &self.restart {
            _ if !self.mesh.has_free_node(self.case.order()) => Some(
                "there is nothing to solve, since every node lies on the boundary: refine the mesh or raise --order".into(),
            ),
            Some(State { step, .. }) if Some(*step) == self.case.steps => Some(format!(
                "there is nothing to solve, since the checkpoint is already of step {step}: raise --steps"
            )),
            _ => None,
        }
    }

    /// The partition in the user's file, if there is one.
    pub fn read_partition(&self) -> Result<Option<Partition>, String> {
        let read = |path| Partition::read(&self.mesh, self.refinements, self.ranks, path);
        self.case
            .partition
            .as_deref()
            .map(read)
            .transpose()
            .map_err(|error| error.to_string())
    }

    /// Collective.
    pub fn partition(&self, world: &World) -> Result<Partition, String> {
        let (mesh, ranks, imbalance) = (&self.mesh, self.ranks, self.case.imbalance.unwrap_or(1.0));
        if let Some(partition) = world.agree(self.read_partition())? {
            return Ok(partition);
        }
        let graph = match self.case.partitioner.unwrap_or(Partitioner::Geometric) {
            Partitioner::Random => return Ok(Partition::random(mesh, ranks, imbalance)),
            Partitioner::Graph => BlockGraph::new(mesh, ranks, imbalance),
            Partitioner::Geometric => None,
        };
        let Some(graph) = graph else {
            return Ok(Partition::geometric(mesh, ranks, imbalance));
        };
        let owners = world.on_first_rank(|| graph.owners())?;
        Ok(graph.partition(world.broadcast(0, owners)))
    }
}

fn method(case: &Case, is_hexahedral: bool) -> Result<(Operator, String), String> {
    let wanted = case.pc.as_deref();
    let is_petscs = wanted.is_some_and(|name| !OUR_PRECONDITIONERS.contains(&name));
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
