//! Keeps secrets out of what is stored, and out of what travels.
//!
//! The journal is its owner's alone, and lacks only what [`looks_secret`]. Reports are made from its
//! public form, in which a [`Redactor`] has left only the values that are known to be safe.

mod credential;
mod redactor;
mod safe;
mod values;

pub use credential::{WITHHELD, looks_secret};
pub use redactor::Redactor;
pub use safe::{is_library_setting, is_safe_for_library};
pub use values::SecretValues;
