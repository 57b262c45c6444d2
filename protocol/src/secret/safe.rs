//! The allow-list: what is known to be no secret.

use std::collections::BTreeSet;

use super::credential::looks_secret;

/// Where programs and libraries are found, and the settings of MPI and what lies beside it.
/// A name that ends in `_` is a prefix.
const LIBRARY_SETTINGS: &str = "PATH LD_LIBRARY_PATH LD_PRELOAD LOADEDMODULES PETSC_OPTIONS \
    SLURM_CONF SLURM_MPI_TYPE OPAL_PREFIX OMPI_ALLOW_ OMPI_MCA_ PMIX_MCA_ PRTE_MCA_ HYDRA_ MPICH_ \
    MPIR_CVAR_ I_MPI_ MV2_ MVP_ UCX_ UCC_ HCOLL_ FI_ PSM2_ PSM3_ ROMIO_ HDF5_ OMP_ GOMP_ KMP_";

/// Flags of launchers whose value says where or how ranks run.
const LAUNCHER_FLAGS: &str = "mca gmca prtemca pmixmca x env genv H host hosts hostfile machinefile \
    map-by bind-to rank-by cpu-bind mem-bind gpu-bind distribution m mpi hint p partition gres mem \
    constraint C nodelist w exclude iface bootstrap launcher prefix network";

/// Names such as `out.log` are taken for files, even before they exist.
const EXTENSIONS: &str = "log out err txt csv dat h5 nc xml json toml yaml yml in inp vtk vtu bin";

/// What `--launcher` and a user's program have filled in.
const PLACEHOLDERS: &str = "ranks nodes ppn repeat run dir stdout stderr hosts slots hostfile";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|entry| entry == word)
}

pub fn is_library_setting(name: &str) -> bool {
    let matches = |entry: &str| name == entry || (entry.ends_with('_') && name.starts_with(entry));
    is_name(name) && LIBRARY_SETTINGS.split(' ').any(matches)
}

pub fn is_launcher_flag(word: &str) -> bool {
    word.starts_with('-') && is_among(LAUNCHER_FLAGS, word.trim_start_matches('-'))
}

/// Of a variable.
pub fn is_name(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_ascii_digit())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// After one hyphen, digits and capitals are more likely a value, as in `-pHunter2`.
pub fn is_flag(word: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || "-_.".contains(c);
    match word.strip_prefix("--") {
        Some(name) => name
            .chars()
            .all(|c| is_plain(c) || c.is_ascii_alphanumeric()),
        None => word.starts_with('-') && (word.len() <= 3 || word.chars().all(is_plain)),
    }
}

/// The parts of `text` that stay the same when its placeholders are filled in.
pub fn fixed_parts(text: &str) -> impl Iterator<Item = &str> {
    text.split(['{', '}'])
        .filter(move |part| !is_among(PLACEHOLDERS, part) || !text.contains(&format!("{{{part}}}")))
}

/// Whether `value` may be shown. `name` is its variable, or the word before it.
pub fn is_safe(name: &str, value: &str, public_words: &BTreeSet<String>) -> bool {
    let is_small = value.len() <= 2 && value.bytes().all(|byte| byte.is_ascii_digit());
    if is_small || is_among("true false yes no on off none auto", &value.to_lowercase()) {
        return true;
    }
    if is_library_setting(name) {
        return is_safe_for_library(name, value);
    }
    let fixed: String = fixed_parts(value).collect();
    let is_file_name = fixed.rsplit_once('.').is_some_and(|(stem, extension)| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-".contains(c);
        is_among(EXTENSIONS, extension) && stem.chars().all(is_plain)
    });
    let is_known = fixed.len() <= 2
        || are_numbers(&fixed)
        || is_file_name
        || public_words.contains(value)
        // PETSc's choices, such as -ksp_type gmres.
        || (name.ends_with("_type") && is_name(value));
    is_known && !suggests_credential(name)
}

/// A library's setting may still hold an address, or pass on other variables.
pub fn is_safe_for_library(name: &str, value: &str) -> bool {
    let mut inner = value
        .split([';', ',', ' '])
        .filter_map(|part| part.split_once('='));
    !looks_secret(name, value)
        && !value.contains("://")
        && inner.all(|(name, value)| name == "PE" || is_safe(name, value, &BTreeSet::new()))
}

/// `12`, `1.5e-3`, `64x64` or `4G`. A long row of digits is more likely an account or a key.
fn are_numbers(text: &str) -> bool {
    let is_number = |part: &str| {
        let digits = part.trim_end_matches(['k', 'K', 'M', 'G', 's', '%']);
        digits.replace(['d', 'D'], "e").parse::<f64>().is_ok()
    };
    let is_short = text.split('.').take(1).all(|whole| {
        let mut rows = whole.split(|c: char| !c.is_ascii_digit());
        rows.all(|row| row.trim_end_matches('0').len() <= 8)
    });
    is_short && text.split([',', 'x', ':', ' ']).all(is_number)
}

/// Under such a name even a number or a common word is withheld.
pub fn suggests_credential(name: &str) -> bool {
    let capitals = name
        .trim_start_matches('-')
        .to_uppercase()
        .replace('-', "_");
    looks_secret(&capitals, "")
        || ["PASS", "KEY", "PW", "PIN", "OTP", "AUTH", "CRED", "CREDS"]
            .iter()
            .any(|end| capitals.split('_').any(|word| word.ends_with(end)))
}
