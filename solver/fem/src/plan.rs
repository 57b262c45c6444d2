//! From a case to a mesh and a method, refusing what cannot work.

use std::path::Path;
use std::sync::Arc;

use comm::World;
use mesh::coarse::Simplified;
use mesh::{BlockGraph, Mesh, Partition};
use protocol::case::{Case, Operator, Partitioner, Problem};

use crate::files::checkpoint::{self, State};
use crate::model::{Model, sized};
use crate::user_problem::UserProblem;

const OUR_PRECONDITIONERS: [&str; 3] = ["multigrid", "jacobi", "none"];

pub struct Plan {
    pub case: Case,
    /// In macro cells, where the operator works on those.
    pub mesh: Mesh,
    pub user: Option<Arc<UserProblem>>,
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
        Self::on(case, &Model::new(&case.for_ranks(ranks))?, ranks)
    }

    pub fn on(case: &Case, Model { unrefined, user }: &Model, ranks: u32) -> Result<Self, String> {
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
        let (operator, preconditioner) = method(case, &mesh)?;
        let case = case.for_ranks(ranks);
        [&case.output, &case.checkpoint]
            .into_iter()
            .flatten()
            .try_for_each(|path| refuse_unwritable(path))?;
        let mut equations = format!(
            "{} {} {} {}",
            mesh.digest(),
            case.problem(),
            case.order(),
            case.quadrature()
        );
        if let Some(user) = user {
            equations += &format!(" {}", user.digest);
        }
        let equations_id = xxhash_rust::xxh3::xxh3_64(equations.as_bytes());
        let restart = case.restart.as_ref().zip(case.steps);
        let restart = restart
            .map(|(path, last)| checkpoint::state(path, equations_id, last))
            .transpose()?;
        // A macro cell then has some 160 nodes, whose values stay in the first cache.
        let most_steps = if mesh.dimension() == 3 { 8 } else { 16 };
        let mesh = match operator {
            Operator::MatrixFree => mesh.in_macro_cells(most_steps / order as u32),
            Operator::Assembled | Operator::Petsc => mesh,
        };
        let refinements = refinements - mesh.cuts().ilog2();
        Ok(Self {
            case,
            mesh,
            user: user.clone(),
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

    /// What the user should know of a result.
    pub fn notes(&self) -> Vec<String> {
        let Simplified {
            was_high_order,
            was_periodic,
        } = self.mesh.simplified();
        let notes = [
            was_high_order.then(|| {
                "the mesh's high-order cells were straightened: only their corners are used".into()
            }),
            was_periodic
                .then(|| "the mesh's periodic links were ignored: those faces are boundary".into()),
            self.lack_of_work(),
        ];
        notes.into_iter().flatten().collect()
    }

    /// Why the solve would make no iteration.
    pub fn lack_of_work(&self) -> Option<String> {
        match &self.restart {
            _ if !self.mesh.has_free_node(self.case.order() * self.mesh.cuts()) => Some(
                "there is nothing to solve, since every node has a fixed value: refine the mesh or raise --order".into(),
            ),
            None if self.user.as_ref().is_some_and(|user| user.is_at_rest()) => {
                Some("there is nothing to solve, since every load and fixed value is zero".into())
            }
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

fn method(case: &Case, mesh: &Mesh) -> Result<(Operator, String), String> {
    let wanted = case.pc.as_deref();
    let is_petscs = wanted.is_some_and(|name| !OUR_PRECONDITIONERS.contains(&name));
    let has_materials = case.conductivity.is_some() || case.elastic.is_some();
    let has_kernel = (mesh.is_hexahedral() && !has_materials) || mesh.is_simplicial();
    // A lone simplex of the first order has too little arithmetic to pay for gathering its values.
    let is_lone_simplex =
        mesh.is_simplicial() && case.order() == 1 && mesh.in_macro_cells(2).cuts() == 1;
    let operator = match case.operator {
        Some(operator) => operator,
        None if is_petscs => Operator::Petsc,
        None if has_kernel && !is_lone_simplex => Operator::MatrixFree,
        None => Operator::Assembled,
    };
    let name = wanted.unwrap_or(if operator == Operator::Petsc {
        "jacobi"
    } else {
        "multigrid"
    });
    if operator == Operator::MatrixFree && !has_kernel {
        Err("--operator matrix-free needs only tetrahedra, only triangles, or only hexahedra with no materials: use --operator assembled".into())
    } else if operator != Operator::MatrixFree && case.order() > 2 {
        Err(format!(
            "--order is at most 2 with the {operator} operator; higher orders are matrix-free"
        ))
    } else if name == "multigrid" && operator == Operator::Petsc {
        Err(
            "--pc multigrid needs one of our own operators: with --operator petsc, try --pc gamg"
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
    if path.to_string_lossy().contains(':')
        && !takes_colons(&mpi::environment::library_version().unwrap_or_default())
    {
        return Err(format!(
            "{}: this MPI library takes what stands before a colon for the name of a file system",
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

/// Whether a library's MPI-IO takes a colon as part of a file's name. ROMIO does from MPICH 4.1 on.
fn takes_colons(library: &str) -> bool {
    let Some(version) = library.strip_prefix("MPICH Version:") else {
        return library.starts_with("Open MPI");
    };
    let numbers = version.trim_start().split(|c: char| !c.is_ascii_digit());
    numbers
        .take(2)
        .map(|number| number.parse().unwrap_or(0))
        .ge([4, 1])
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_some_libraries_take_a_colon_in_a_file_name() {
        let libraries = [
            "Open MPI v4.1.4, package: Debian OpenMPI",
            "MPICH Version:      5.0.0\nMPICH Release date:",
            "MPICH Version:\t4.0.2\nMPICH Release date:",
            "Intel(R) MPI Library 2021.19 for Linux* OS",
        ];
        assert_eq!(
            libraries.map(super::takes_colons),
            [true, true, false, false]
        );
    }
}
