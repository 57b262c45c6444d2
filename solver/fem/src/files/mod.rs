//! HDF5 files, written by all ranks together.

pub mod checkpoint;
pub mod output;

use std::fs::File;
use std::path::{Path, PathBuf};

use comm::World;
use hdf5::H5Type;
use hdf5::plist::dataset_transfer::{DatasetTransfer, MpioTransferMode};
use ndarray::ArrayView2;
use telemetry::status;

use crate::Error;

/// A file that takes its name only once it is whole, so that a kill spoils nothing.
struct Draft<'a> {
    world: &'a World,
    name: &'a Path,
    draft: PathBuf,
}

struct Writer<'a> {
    world: &'a World,
    file: hdf5::File,
    /// Ranks stay in step past an error, because every call is collective.
    first_error: hdf5::Result<()>,
}

impl<'a> Draft<'a> {
    fn write(
        world: &'a World,
        name: &'a Path,
        fill: impl FnOnce(&mut Writer),
    ) -> Result<Self, Error> {
        let mut draft = name.as_os_str().to_owned();
        draft.push(".partial");
        let draft = Self {
            world,
            name,
            draft: draft.into(),
        };
        draft.check_that_all_see_it()?;
        let creating = status::call("H5Fcreate", None);
        let file = hdf5::File::with_options()
            .with_fapl(|list| list.mpio(world.raw(), None))
            .create(&draft.draft);
        drop(creating);
        let mut writer = Writer {
            world,
            file: draft.agree(file)?,
            first_error: Ok(()),
        };
        fill(&mut writer);
        let closing = status::call("H5Fclose", None);
        let closed = writer
            .first_error
            .and(writer.file.flush())
            .and(writer.file.close());
        drop(closing);
        draft.agree(closed).map(|()| draft)
    }

    /// HDF5 would fail on only the ranks that do not, and the others would wait for them.
    fn check_that_all_see_it(&self) -> Result<(), Error> {
        self.on_first_rank(|| File::create(&self.draft).map(drop))?;
        let seen = File::options()
            .write(true)
            .open(&self.draft)
            .map_err(|error| {
                let (name, rank) = (self.name.display(), self.world.rank());
                format!("{name}: all ranks must share its folder, but on rank {rank}: {error}")
            });
        self.world.agree(seen.map(drop)).map_err(|message| {
            if self.world.rank() == 0 {
                _ = std::fs::remove_file(&self.draft);
            }
            Error::BadInput(message)
        })
    }

    fn publish(self) -> Result<(), Error> {
        self.on_first_rank(|| {
            File::open(&self.draft)?.sync_all()?;
            std::fs::rename(&self.draft, self.name)
        })
    }

    fn on_first_rank(&self, work: impl FnOnce() -> std::io::Result<()>) -> Result<(), Error> {
        self.agree(if self.world.rank() == 0 {
            work()
        } else {
            Ok(())
        })
    }

    fn agree<T>(&self, result: Result<T, impl std::fmt::Display>) -> Result<T, Error> {
        self.world
            .agree(
                result.map_err(|error| format!("could not write {}: {error}", self.name.display())),
            )
            .map_err(Error::Failed)
    }
}

impl Writer<'_> {
    /// Writes the ranks' rows one after another. Returns where ours start, and how many there are in all.
    fn table<T: H5Type>(&mut self, name: &str, columns: usize, values: &[T]) -> [usize; 2] {
        let (rows, is_list) = (values.len() / columns, columns == 1);
        let [first, total] = [
            self.world.count_below(rows as u64),
            self.world.count(rows as u64),
        ]
        .map(|count| count as usize);
        let write = || {
            let _call = status::call("H5Dwrite", None);
            let shape = if is_list {
                vec![total]
            } else {
                vec![total, columns]
            };
            let dataset = self.file.new_dataset::<T>().shape(shape).create(name)?;
            let collective = DatasetTransfer::build()
                .mpio(MpioTransferMode::Collective)
                .finish()?;
            let writer = dataset.as_writer().transfer(&collective);
            match is_list {
                true => writer.write_slice(values, first..first + rows),
                false => writer.write_slice(
                    ArrayView2::from_shape((rows, columns), values)?,
                    (first..first + rows, ..),
                ),
            }
        };
        let written = write();
        self.note(written);
        [first, total]
    }

    /// Every rank gives the same value.
    fn attribute(&mut self, name: &str, value: u64) {
        self.note(
            self.file
                .new_attr::<u64>()
                .create(name)
                .and_then(|attribute| attribute.write_scalar(&value)),
        );
    }

    fn note(&mut self, result: hdf5::Result<()>) {
        if self.first_error.is_ok() {
            self.first_error = result;
        }
    }
}
