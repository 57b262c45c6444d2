//! Checkpoints. Values are labelled by global node number, so any rank count can read them.
//!
//! Format 1 has three tables, with the writers' rows one after another:
//! `values`, each node's components in turn; `ranges`, the first number and the length of each run of those
//! nodes; and `writers`, each writer's lowest node, highest node plus one, first node in `values`,
//! and first row and row count in `ranges`.

use std::path::Path;

use itertools::Itertools;
use ndarray::Array2;

use comm::Error;

use super::dataset::Rows;
use super::draft::Draft;
use crate::discretisation::Discretisation;

const FORMAT: u64 = 1;

/// Which solution a checkpoint holds.
pub struct State {
    pub step: u64,
    pub fingerprint: u64,
}

struct Checkpoint {
    file: hdf5::File,
    state: State,
}

pub fn save(
    path: &Path,
    equations_id: u64,
    discretisation: &Discretisation,
    solution: &[f64],
    step: u64,
) -> Result<(), Error> {
    let (world, layout, components) = (
        discretisation.network.world,
        &discretisation.layout,
        discretisation.problem.components,
    );
    let (owned, nodes) = (layout.interface.owned(&layout.space), &layout.space.nodes);
    let values = owned
        .spans()
        .flatten()
        .cartesian_product(0..components)
        .map(|(node, c)| solution[c * layout.nodes() + node])
        .collect_vec();
    let globals = owned
        .spans()
        .flat_map(|span| nodes.within(nodes.member(span.start)..nodes.member(span.end - 1) + 1));
    let ranges = globals
        .map(|(range, _)| [range.start, range.end - range.start])
        .collect_vec();
    let attributes = [
        ("shakedown_checkpoint", FORMAT),
        ("equations", equations_id),
        ("step", step),
        ("fingerprint", layout.fingerprint(world, solution)),
    ];
    let value_rows = Rows::new(world, "values", 1, &values);
    let range_rows = Rows::new(world, "ranges", 2, ranges.as_flattened());
    let writer = [
        ranges.first().map_or(0, |range| range[0]),
        ranges.last().map_or(0, |range| range[0] + range[1]),
        (value_rows.own.start / components) as u64,
        range_rows.own.start as u64,
        ranges.len() as u64,
    ];
    let writer_rows = Rows::new(world, "writers", 5, &writer);
    Draft::hdf5(
        world,
        path,
        &attributes,
        &[&value_rows, &range_rows, &writer_rows],
    )?
    .publish()
}

/// What a file holds, if it is a checkpoint from which these equations can go on to `last_step`.
pub fn state(path: &Path, equations_id: u64, last_step: u64) -> Result<State, String> {
    match open(path, equations_id)?.state {
        State { step, .. } if step > last_step => Err(format!(
            "{}: the checkpoint is of step {step}, which is past --steps {last_step}",
            path.display()
        )),
        state => Ok(state),
    }
}

fn open(path: &Path, equations_id: u64) -> Result<Checkpoint, String> {
    let bad = |cause: &str| format!("{}: {cause}", path.display());
    std::fs::metadata(path).map_err(|error| bad(&error.to_string()))?;
    let file =
        hdf5::File::open(path).map_err(|error| bad(&format!("not a whole HDF5 file ({error})")))?;
    let attribute = |name| {
        file.attr(name)
            .and_then(|attribute| attribute.read_scalar::<u64>())
            .map_err(|_| bad("not a Shakedown checkpoint"))
    };
    let format = attribute("shakedown_checkpoint")?;
    if format != FORMAT {
        return Err(bad(&format!(
            "a checkpoint of format {format}, which needs a newer Shakedown"
        )));
    } else if attribute("equations")? != equations_id {
        return Err(bad(
            "a checkpoint of another case: its mesh, problem, order or quadrature differs",
        ));
    }
    let (step, fingerprint) = (attribute("step")?, attribute("fingerprint")?);
    Ok(Checkpoint {
        file,
        state: State { step, fingerprint },
    })
}

/// Fills `solution`, and returns its step.
pub fn restore(
    path: &Path,
    equations_id: u64,
    discretisation: &Discretisation,
    solution: &mut [f64],
) -> Result<u64, Error> {
    let (world, damaged) = (discretisation.network.world, |cause: &str| {
        format!("{}: the checkpoint is damaged: {cause}", path.display())
    });
    let read = open(path, equations_id).and_then(|checkpoint| {
        match checkpoint.read(discretisation, solution) {
            Ok(()) => Ok(checkpoint.state),
            Err(error) => Err(damaged(&error.to_string())),
        }
    });
    let State { step, fingerprint } = world.agree(read).map_err(Error::BadInput)?;
    match discretisation.layout.fingerprint(world, solution) == fingerprint {
        true => Ok(step),
        false => Err(Error::BadInput(damaged(
            "its values do not match its fingerprint",
        ))),
    }
}

impl Checkpoint {
    fn read(&self, discretisation: &Discretisation, solution: &mut [f64]) -> hdf5::Result<()> {
        let (nodes, components) = (
            &discretisation.layout.space.nodes,
            discretisation.problem.components,
        );
        let (writers, ranges, values) = (
            self.file.dataset("writers")?,
            self.file.dataset("ranges")?,
            self.file.dataset("values")?,
        );
        let fits = |table: &hdf5::Dataset, columns| {
            table.shape().get(1).copied() == columns && table.size() as u64 * 8 <= self.file.size()
        };
        if !(fits(&writers, Some(5)) && fits(&ranges, Some(2)) && fits(&values, None)) {
            return Err("a table has the wrong shape".into());
        }
        for &[lowest, beyond, first_value, first_range, count] in
            writers.read_raw::<u64>()?.as_chunks().0
        {
            if nodes.within(lowest..beyond).next().is_none() {
                continue;
            }
            let runs: Array2<u64> = ranges.read_slice((
                first_range as usize..first_range.saturating_add(count) as usize,
                ..,
            ))?;
            let (mut row, mut wanted) = (first_value as usize, Vec::new());
            for (&first, &len) in runs.iter().tuples() {
                let parts = nodes.within(first..first.saturating_add(len));
                wanted.extend(parts.map(|(part, local)| {
                    (
                        row.saturating_add((part.start - first) as usize),
                        local,
                        part.count(),
                    )
                }));
                row = row.saturating_add(len as usize);
            }
            // Runs that start in the same stretch of the file are read in one go.
            for batch in wanted.chunk_by(|a, b| a.0 >> 16 == b.0 >> 16) {
                let (start, (last, _, len)) = (batch[0].0, batch[batch.len() - 1]);
                let rows = values.read_slice_1d::<f64, _>(
                    start.saturating_mul(components)
                        ..last.saturating_add(len).saturating_mul(components),
                )?;
                for (&(row, local, len), c) in batch.iter().cartesian_product(0..components) {
                    (0..len).for_each(|node| {
                        solution[c * nodes.len() + local + node] =
                            rows[(row - start + node) * components + c]
                    });
                }
            }
        }
        Ok(())
    }
}
