//! The assembled rows as a plain PETSc matrix: owned nodes only, with their components together.

use itertools::{Itertools, iproduct};
use kernels::forms::Form;
use petsc::{Matrix, MatrixRow, Session};

use super::assembly::Assembly;
use crate::discretisation::Discretisation;
use crate::layout::Layout;

/// For each of PETSc's rows on this rank, its position in one of our vectors.
pub fn positions(layout: &Layout, components: usize) -> Vec<usize> {
    iproduct!(
        layout.interface.owned(&layout.space).spans().flatten(),
        0..components
    )
    .map(|(node, c)| c * layout.nodes() + node)
    .collect()
}

pub fn matrix<'a>(
    session: &'a Session,
    discretisation: &Discretisation<'a>,
    assembly: &Assembly,
) -> Result<Matrix<'a>, petsc::Error> {
    let Discretisation {
        network, layout, ..
    } = discretisation;
    let (components, space) = (assembly.components, &assembly.overlap.space);
    let nodes = space.nodes.len();
    let numbers = assembly.with_ghosts(*network, &layout.numbers_by_rank(*network));
    let mut is_free = vec![true; nodes];
    space
        .boundary
        .spans()
        .for_each(|span| is_free[span].fill(false));

    // A boundary node keeps only its diagonal entry, and is in no other row.
    let rows = assembly.own_rows().collect_vec();
    let row_at = |position: usize| {
        let (row, number) = (rows[position], |unknown: usize| {
            numbers[unknown % nodes] * components as u64 + (unknown / nodes) as u64
        });
        let (columns, values) = assembly.row(row);
        let entries = columns.iter().map(|&column| column as usize).zip(values);
        let kept = entries.filter(|&(column, _)| {
            column == row || (is_free[row % nodes] && is_free[column % nodes])
        });
        MatrixRow {
            number: number(row),
            entries: kept
                .map(|(column, &value)| (number(column), value))
                .sorted_unstable_by_key(|entry| entry.0)
                .collect(),
        }
    };
    let owned = positions(layout, components);
    let first = owned.first().map_or(0, |&position| row_at(position).number);
    let lengths = owned.iter().map(|&position| {
        let entries = row_at(position).entries;
        let near = entries
            .iter()
            .filter(|(column, _)| (first..first + owned.len() as u64).contains(column))
            .count();
        [near, entries.len() - near]
    });
    // The highest rank that holds a node sets its rows, so that they reach the owner through PETSc's assembly.
    let higher = layout
        .interface
        .neighbours
        .iter()
        .filter(|other| other.rank > network.world.rank());
    let ours = layout
        .all_nodes()
        .without(&higher.flat_map(|other| other.shared.ranges()).collect());
    let to_set = layout.spans(&ours, &rows).flatten().map(row_at);
    let mut matrix = Matrix::assemble(
        session,
        network.world.communicator(),
        components,
        &lengths.collect_vec(),
        to_set,
    )?;
    if discretisation.problem.form == Form::Elasticity {
        let coordinates = discretisation.with_positions(|position| {
            owned
                .iter()
                .map(|&at| position(at % layout.nodes())[at / layout.nodes()])
                .collect_vec()
        });
        matrix.set_rigid_body_modes(&coordinates)?;
    }
    Ok(matrix)
}

/// PETSc's own settings for BoomerAMG take three to seven times as long in three dimensions.
pub fn tune_hypre(session: &Session) -> Result<(), petsc::Error> {
    if session
        .option_names()
        .iter()
        .any(|name| name.starts_with("-pc_hypre_"))
    {
        return Ok(());
    }
    session.set_option(c"-pc_hypre_boomeramg_coarsen_type", c"HMIS")?;
    session.set_option(c"-pc_hypre_boomeramg_interp_type", c"ext+i")?;
    session.set_option(c"-pc_hypre_boomeramg_P_max", c"4")?;
    session.set_option(c"-pc_hypre_boomeramg_agg_nl", c"1")
}
