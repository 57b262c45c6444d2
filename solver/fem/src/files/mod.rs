//! HDF5 files, written by all ranks together.

pub mod checkpoint;
pub mod output;

use std::path::{Path, PathBuf};

use comm::World;
use hdf5::H5Type;
use hdf5::plist::dataset_transfer::{DatasetTransfer, MpioTransferMode};
use ndarray::ArrayView2;
use records::status;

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

    fn publish(self) -> Result<(), Error> {
        let rename = || {
            std::fs::File::open(&self.draft)?.sync_all()?;
            std::fs::rename(&self.draft, self.name)
        };
        self.agree(if self.world.rank() == 0 {
            rename()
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
