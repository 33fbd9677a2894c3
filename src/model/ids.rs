//! Identifiers that are derived from content.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

/// A 64-bit hash that is stable across versions and platforms.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
pub struct ContentHash(u64);

impl ContentHash {
    /// This key with more content folded in. The result is stored, so it must never change.
    pub fn combine(self, content: impl AsRef<[u8]>) -> Self {
        Self(XxHash3_64::oneshot_with_seed(self.0, content.as_ref()))
    }

    /// The key of some content.
    pub fn from_bytes(content: impl AsRef<[u8]>) -> Self {
        Self::default().combine(content)
    }
}

impl fmt::Display for ContentHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for ContentHash {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

impl From<ContentHash> for String {
    fn from(key: ContentHash) -> Self {
        key.to_string()
    }
}

impl TryFrom<String> for ContentHash {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

macro_rules! define_id {
    ($(#[$documentation:meta])* $name:ident) => {
        $(#[$documentation])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
        pub struct $name(pub ContentHash);

        impl From<$name> for ContentHash {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

define_id! {
    /// Identifies a step by its file's path and its content. It is unique within a run, and stays
    /// the same as the run grows.
    StepId
}

define_id! {
    /// Identifies a group by its run, model, variant, declared space and case.
    GroupId
}

define_id! {
    /// Identifies a run by the path that was opened.
    RunId
}

define_id! {
    /// Identifies an episode by its first step.
    EpisodeId
}
