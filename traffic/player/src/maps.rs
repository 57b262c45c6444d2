//! The files that this process has mapped.

use itertools::Itertools;
use procfs::process::{MMapPath, Process};

/// The paths of those whose names start with one of `prefixes`.
pub fn mapped_files(prefixes: &[&str]) -> Vec<String> {
    let maps = Process::myself().and_then(|process| process.maps());
    let paths = maps.into_iter().flatten().filter_map(|map| {
        let MMapPath::Path(path) = map.pathname else {
            return None;
        };
        let name = path.file_name()?.to_str()?;
        let is_wanted = prefixes.iter().any(|prefix| name.starts_with(prefix));
        is_wanted.then(|| path.display().to_string())
    });
    paths.unique().collect()
}
