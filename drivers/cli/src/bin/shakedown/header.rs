//! What a sweep notes of its surroundings when it begins, so that reports need only the journal.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::{Itertools, chain};
use procfs::{CpuInfo, Current};
use protocol::case::Case;
use protocol::experiment::{Experiment, Workload};
use protocol::journal::{Campaign, Header, Site, SweepPlan};
use protocol::secret::Redactor;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

pub fn of_sweep(site: Site, plan: &SweepPlan) -> Header {
    let is_here = site.hosts.is_empty() || site.hosts.contains(&site.driver_host);
    Header {
        sweep: Some(plan.clone()),
        inputs: inputs(plan),
        public_words: public_words(&plan.variants),
        processor: is_here.then(processor).flatten(),
        libraries: plan
            .variants
            .first()
            .map(crate::libraries::names)
            .unwrap_or_default(),
        ..Header::new(Campaign::Sweep, site)
    }
}

fn processor() -> Option<String> {
    let info = CpuInfo::current().ok()?;
    Some(format!(
        "{}, {} hardware threads",
        info.model_name(0)?,
        info.num_cores()
    ))
}

/// Refuses to add runs to a sweep whose earlier runs solved something else.
pub fn check_inputs(header: &Header) -> Result<()> {
    let now = header.sweep.as_ref().map(inputs).unwrap_or_default();
    match header
        .inputs
        .iter()
        .find(|&(name, hash)| now.get(name) != Some(hash))
    {
        Some((name, _)) => bail!(
            "The case changed: {name} is not as it was when the sweep began; put it back, or start a new sweep"
        ),
        None => Ok(()),
    }
}

fn inputs(plan: &SweepPlan) -> BTreeMap<String, String> {
    const OPTIONS: &str = "PETSC_OPTIONS";
    let cases = plan
        .variants
        .iter()
        .filter_map(|variant| match &variant.workload {
            Workload::Solve(case) | Workload::Solves { case, .. } => Some(&**case),
            Workload::Comm(_) | Workload::Probe(_) | Workload::Replay(_) | Workload::Program(_) => {
                None
            }
        });
    let options = cases.clone().next().map(|_| {
        let options = std::env::var(OPTIONS).unwrap_or_default();
        (OPTIONS.into(), xxh3_64(options.trim().as_bytes()))
    });
    let files = cases.flat_map(|case| files_read(case, plan)).unique();
    let traces = plan
        .variants
        .iter()
        .filter_map(|variant| match &variant.workload {
            Workload::Replay(path) => Some(path.clone()),
            _ => None,
        });
    let files = files
        .chain(traces)
        .filter_map(|path| Some((path.display().to_string(), hash(&path)?)));
    chain!(options, files)
        .map(|(name, hash)| (name, format!("{hash:016x}")))
        .collect()
}

fn files_read<'a>(case: &'a Case, plan: &'a SweepPlan) -> impl Iterator<Item = PathBuf> {
    let partitions = case.partition.iter().cartesian_product(&plan.placements);
    let partitions = partitions.map(|(name, placement)| {
        name.to_string_lossy()
            .replace("{ranks}", &placement.ranks.to_string())
            .into()
    });
    let restart = case
        .restart
        .clone()
        .filter(|_| case.restart != case.checkpoint);
    chain!(case.mesh.clone(), restart, partitions)
}

fn hash(path: &Path) -> Option<u64> {
    let mut file = path.is_file().then(|| File::open(path))?.ok()?;
    let (mut hash, mut block) = (Xxh3::new(), vec![0; 1 << 20]);
    loop {
        match file.read(&mut block).ok()? {
            0 => return Some(hash.digest()),
            length => hash.update(&block[..length]),
        }
    }
}

/// The user's values that this machine shows to be no secret: the name of a file, or a word that is
/// compiled into the program or a preloaded library, as the names of its modes are.
pub fn public_words(variants: &[Experiment]) -> BTreeSet<String> {
    let mut redactor = Redactor::default();
    variants
        .iter()
        .for_each(|variant| redactor.experiment(&mut variant.clone()));
    let values = redactor.withheld().iter().cloned();
    let (mut public, mut words): (BTreeSet<_>, BTreeSet<_>) =
        values.partition(|value| names_a_file(value, variants));
    words.retain(|word| {
        word.bytes()
            .all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte))
    });
    let binaries = variants.iter().flat_map(|variant| {
        let preloads = variant
            .env
            .get("LD_PRELOAD")
            .into_iter()
            .flat_map(|list| list.split([':', ' ']));
        let program = match &variant.workload {
            Workload::Program(program) => program.command.first().map(String::as_str),
            _ => None,
        };
        chain!(program, preloads)
    });
    for binary in binaries.unique().filter(|_| !words.is_empty()) {
        let mut bytes = Vec::new();
        let _ = File::open(binary).and_then(|file| file.take(256 << 20).read_to_end(&mut bytes));
        let strings = bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte));
        let found = strings.filter_map(|string| words.get(str::from_utf8(string).ok()?));
        // A script may well hold a password.
        public.extend(found.take_while(|_| bytes.starts_with(b"\x7fELF")).cloned());
    }
    public
}

/// A program, or a file with or without its ending: here, in a working folder, or among what is copied there.
fn names_a_file(word: &str, variants: &[Experiment]) -> bool {
    let programs = variants
        .iter()
        .filter_map(|variant| match &variant.workload {
            Workload::Program(program) => Some(program),
            _ => None,
        });
    let is_module = programs.clone().any(|program| {
        let is_python =
            |words: &[String]| words[0].contains("python") && words[1] == "-m" && words[2] == word;
        program.command.windows(3).any(is_python)
    });
    let places = programs
        .flat_map(|program| chain!(&program.workdir, &program.copy))
        .map(Path::new);
    let holds_it = |place: &Path| {
        let files = place
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let is_named =
            |file: PathBuf| [file.file_name(), file.file_stem()].contains(&Some(word.as_ref()));
        place.join(word).exists() || chain!([place.to_owned()], files).any(is_named)
    };
    is_module
        || launch::programs::find(word).is_some()
        || chain!([Path::new(".")], places).any(holds_it)
}
