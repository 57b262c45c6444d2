//! Enums whose variants people name: in a flag, a file or a report.

use std::fmt::Display;
use std::str::FromStr;

use itertools::Itertools;

/// Implemented by [`choices!`]. A choice is shown, stored and typed under its kebab-case name.
pub trait Choice: Copy + Display + FromStr<Err = String> + Send + Sync + 'static {
    const ALL: &[Self];

    /// The variant's doc comment, which may be empty.
    fn help(self) -> &'static str;

    /// The name and help of each variant.
    fn listing() -> Vec<(String, &'static str)> {
        let entry = |choice: &Self| (choice.to_string(), choice.help());
        Self::ALL.iter().map(entry).collect()
    }
}

/// Capitals, hyphens and underscores do not count, so that `PingPong` and `reduce_scatter` are found.
pub fn named<T: Choice>(name: &str) -> Result<T, String> {
    let letters = |name: &str| name.trim().to_lowercase().replace(['-', '_'], "");
    let mut all = T::ALL.iter().copied();
    all.find(|choice| letters(&choice.to_string()) == letters(name))
        .ok_or_else(|| format!("{name:?} is none of {}", T::ALL.iter().join(", ")))
}

/// Declares enums that are a [`Choice`].
#[macro_export]
macro_rules! choices {
    ($($(#[$meta:meta])* pub enum $name:ident {
        $($(#[doc = $help:literal])* $variant:ident),* $(,)?
    })*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(::serde::Serialize, ::serde::Deserialize)]
        #[serde(rename_all = "kebab-case")]
        $(#[$meta])*
        pub enum $name { $($(#[doc = $help])* $variant),* }

        impl $crate::choice::Choice for $name {
            const ALL: &[Self] = &[$(Self::$variant),*];

            fn help(self) -> &'static str {
                match self { $(Self::$variant => concat!($($help),*).trim()),* }
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                ::serde::Serialize::serialize(self, f)
            }
        }

        impl ::std::str::FromStr for $name {
            type Err = String;

            fn from_str(name: &str) -> Result<Self, String> {
                $crate::choice::named(name)
            }
        }
    )*};
}
