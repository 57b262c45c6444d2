//! A table in an HDF5 file, of which each rank has some consecutive rows.

use std::ops::Range;

use bytemuck::Pod;
use comm::World;
use hdf5::H5Type;
use hdf5::plist::dataset_transfer::{DatasetTransfer, MpioTransferMode};
use ndarray::ArrayView2;
use telemetry::status;

/// Rows are read back this many at a time, so that the check takes little memory.
const ROWS_A_READ: usize = 1 << 16;

pub struct Rows<'a, T> {
    name: &'static str,
    /// One column makes a list, with one dimension.
    columns: usize,
    values: &'a [T],
    /// Where this rank's rows lie among all.
    pub own: Range<usize>,
    pub total: usize,
}

impl<'a, T> Rows<'a, T> {
    /// The ranks' rows follow one another. Collective.
    pub fn new(world: &World, name: &'static str, columns: usize, values: &'a [T]) -> Self {
        let rows = values.len() / columns;
        let first = world.count_below(rows as u64) as usize;
        Self {
            name,
            columns,
            values,
            own: first..first + rows,
            total: world.count(rows as u64) as usize,
        }
    }
}

/// `Rows` of any type.
pub trait Dataset {
    /// Over all ranks.
    fn bytes(&self) -> u64;
    /// Collective.
    fn write(&self, file: &hdf5::File) -> hdf5::Result<()>;
    /// An error unless the file holds this rank's rows to the bit.
    fn read_back(&self, file: &hdf5::File) -> hdf5::Result<()>;
}

impl<T: H5Type + Pod> Dataset for Rows<'_, T> {
    fn bytes(&self) -> u64 {
        (self.total * self.columns * size_of::<T>()) as u64
    }

    fn write(&self, file: &hdf5::File) -> hdf5::Result<()> {
        let _call = status::call("H5Dwrite", None);
        let shape = match self.columns {
            1 => vec![self.total],
            columns => vec![self.total, columns],
        };
        let dataset = file.new_dataset::<T>().shape(shape).create(self.name)?;
        let collective = DatasetTransfer::build()
            .mpio(MpioTransferMode::Collective)
            .finish()?;
        let (writer, own) = (dataset.as_writer().transfer(&collective), self.own.clone());
        match self.columns {
            1 => writer.write_slice(self.values, own),
            columns => writer.write_slice(
                ArrayView2::from_shape((own.len(), columns), self.values)?,
                (own, ..),
            ),
        }
    }

    fn read_back(&self, file: &hdf5::File) -> hdf5::Result<()> {
        let dataset = file.dataset(self.name)?;
        let parts = self.values.chunks(ROWS_A_READ * self.columns);
        for (written, first) in parts.zip(self.own.clone().step_by(ROWS_A_READ)) {
            let rows = first..first + written.len() / self.columns;
            let (read, _) = match self.columns {
                1 => dataset
                    .read_slice_1d::<T, _>(rows)?
                    .into_raw_vec_and_offset(),
                _ => dataset
                    .read_slice_2d::<T, _>((rows, ..))?
                    .into_raw_vec_and_offset(),
            };
            if bytemuck::cast_slice::<T, u8>(&read) != bytemuck::cast_slice::<T, u8>(written) {
                return Err(format!("`{}` holds other values than were written", self.name).into());
            }
            status::progress();
        }
        Ok(())
    }
}
