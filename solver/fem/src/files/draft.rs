//! A file is written under another name, read back, and only then renamed. So neither a kill, a full
//! disk nor a faulty library spoils the file that had the name before.

use std::fmt::Display;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};

use comm::{Error, World};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::sys::statvfs::statvfs;
use protocol::event::Wrong;
use telemetry::status;

use super::dataset::Dataset;

/// More than HDF5 needs to describe a few tables.
const METADATA_BYTES: u64 = 12 << 10;
const ENDING: &str = ".partial";

pub struct Draft<'a> {
    world: &'a World,
    name: PathBuf,
    path: PathBuf,
}

impl<'a> Draft<'a> {
    /// Every rank gives the same attributes.
    pub fn hdf5(
        world: &'a World,
        name: &Path,
        attributes: &[(&str, u64)],
        datasets: &[&dyn Dataset],
    ) -> Result<Self, Error> {
        let bytes = METADATA_BYTES + datasets.iter().map(|dataset| dataset.bytes()).sum::<u64>();
        let draft = Self::new(world, name, |path| reserve(path, bytes))?;
        draft.check_that_all_see_it()?;
        draft.write(attributes, datasets);
        world.barrier();
        let read = read_back(&draft.path, attributes, datasets);
        let read = read.map_err(|error| format!("on rank {}: {error}", world.rank()));
        match world.agree(read) {
            Ok(()) => Ok(draft),
            Err(cause) => {
                draft.refuse_if_full()?;
                Err(Error::Wrong(Wrong {
                    call: Some("MPI_File_write_at_all".into()),
                    what: format!("{} did not read back {cause}", name.display()),
                    ..Wrong::default()
                }))
            }
        }
    }

    /// Rank 0 writes the text.
    pub fn text(world: &'a World, name: &Path, text: &str) -> Result<Self, Error> {
        Self::new(world, name, |path| fs::write(path, text))
    }

    /// The draft's name is new each time, since a client of NFS may remember what an old one held.
    fn new(
        world: &'a World,
        name: &Path,
        create: impl FnOnce(&Path) -> io::Result<()>,
    ) -> Result<Self, Error> {
        let number = world.count(RandomState::new().hash_one(world.rank()));
        let mut path = name.as_os_str().to_owned();
        path.push(format!(".{number:016x}{ENDING}"));
        let draft = Self {
            world,
            name: name.into(),
            path: path.into(),
        };
        let created = world.on_first_rank(|| {
            remove_abandoned_drafts(name);
            create(&draft.path).map_err(|error| draft.describe(&error))
        });
        created.map_err(Error::BadInput).map(|()| draft)
    }

    /// HDF5 would fail on only the ranks that do not, and the others would wait for them.
    fn check_that_all_see_it(&self) -> Result<(), Error> {
        let seen = File::options()
            .write(true)
            .open(&self.path)
            .map_err(|error| {
                let (name, rank) = (self.name.display(), self.world.rank());
                format!("{name}: all ranks must share its folder, but on rank {rank}: {error}")
            });
        self.world.agree(seen.map(drop)).map_err(Error::BadInput)
    }

    fn write(&self, attributes: &[(&str, u64)], datasets: &[&dyn Dataset]) {
        let creating = status::call("H5Fcreate", None);
        let mut options = hdf5::File::with_options();
        let file = self.or_abort(
            options
                .with_fapl(|list| list.mpio(self.world.raw(), None))
                .create(&self.path),
        );
        drop(creating);
        for &(name, value) in attributes {
            let attribute = self.or_abort(file.new_attr::<u64>().create(name));
            self.or_abort(attribute.write_scalar(&value));
        }
        for dataset in datasets {
            self.or_abort(dataset.write(&file));
        }
        let _closing = status::call("H5Fclose", None);
        self.or_abort(file.flush());
        self.or_abort(file.close());
    }

    /// HDF5 may fail on some ranks only. Any further call, even to close the file, would then hang.
    fn or_abort<T>(&self, result: hdf5::Result<T>) -> T {
        result.unwrap_or_else(|error| {
            let error = match self.is_disk_full() {
                true => Error::BadInput(self.describe(&io::Error::from(Errno::ENOSPC))),
                false => Error::Failed(self.describe(&error)),
            };
            _ = fs::remove_file(&self.path);
            error.abort()
        })
    }

    /// Some MPI libraries lose the error of a write to a full disk.
    fn refuse_if_full(&self) -> Result<(), Error> {
        let room = || match self.is_disk_full() {
            true => Err(self.describe(&io::Error::from(Errno::ENOSPC))),
            false => Ok(()),
        };
        self.world.on_first_rank(room).map_err(Error::BadInput)
    }

    fn is_disk_full(&self) -> bool {
        free_bytes(&self.path).is_ok_and(|bytes| bytes < METADATA_BYTES)
    }

    fn describe(&self, error: &dyn Display) -> String {
        format!("could not write {}: {error}", self.name.display())
    }

    pub fn publish(self) -> Result<(), Error> {
        let rename = || {
            File::open(&self.path)?.sync_all()?;
            fs::rename(&self.path, &self.name)
        };
        let renamed = self.world.on_first_rank(rename);
        renamed.map_err(|error| Error::Failed(self.describe(&error)))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if self.world.rank() == 0 {
            _ = fs::remove_file(&self.path);
        }
    }
}

/// Makes an empty file with its blocks set aside, since HDF5 can hang on a disk that fills up.
fn reserve(path: &Path, bytes: u64) -> io::Result<()> {
    let file = File::create_new(path)?;
    match fallocate(&file, FallocateFlags::FALLOC_FL_KEEP_SIZE, 0, bytes as i64) {
        Err(Errno::EOPNOTSUPP) if free_bytes(path)? < bytes => Err(Errno::ENOSPC.into()),
        Ok(()) | Err(Errno::EOPNOTSUPP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// A file system that gives no size is taken to have room.
fn free_bytes(file: &Path) -> io::Result<u64> {
    let disk = statvfs(file.parent().unwrap_or(file))?;
    Ok(match disk.blocks() {
        0 => u64::MAX,
        _ => disk.blocks_available() * disk.fragment_size(),
    })
}

/// Those of earlier runs that were killed while they wrote this file.
fn remove_abandoned_drafts(name: &Path) {
    let is_draft = |path: &Path| {
        let rest = path.to_str()?.strip_prefix(name.to_str()?)?;
        let number = rest.strip_prefix('.')?.strip_suffix(ENDING)?;
        Some(number.len() == 16 && u64::from_str_radix(number, 16).is_ok())
    };
    let entries = name.parent().and_then(|folder| fs::read_dir(folder).ok());
    for path in entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
    {
        if is_draft(&path) == Some(true) {
            _ = fs::remove_file(path);
        }
    }
}

/// Each rank reads its own rows, without MPI.
fn read_back(
    path: &Path,
    attributes: &[(&str, u64)],
    datasets: &[&dyn Dataset],
) -> hdf5::Result<()> {
    let file = hdf5::File::open(path)?;
    for &(name, value) in attributes {
        if file.attr(name)?.read_scalar::<u64>()? != value {
            return Err(format!("`{name}` holds another value than was written").into());
        }
    }
    datasets
        .iter()
        .try_for_each(|dataset| dataset.read_back(&file))
}
