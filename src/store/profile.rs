//! Profiles: coordinate spaces that the user has named.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Stored;
use crate::geometry::{NotationError, Space};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub space: Space,
}

impl Stored for Profile {
    const FILE_NAME: &str = "profiles.jsonl";
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProfileNameError {
    #[error("the profile name is empty")]
    Empty,
    #[error("profile name {0:?} already names a space; choose another name")]
    Reserved(String),
}

impl Profile {
    /// Checks that `name` is not blank, and is not valid space notation, which would shadow it.
    pub fn validate_name(name: &str) -> Result<(), ProfileNameError> {
        if name.trim().is_empty() {
            Err(ProfileNameError::Empty)
        } else if name.parse::<Space>().is_ok() {
            Err(ProfileNameError::Reserved(name.to_owned()))
        } else {
            Ok(())
        }
    }
}

/// Parses `text` as space notation, or else looks it up in `profiles`.
pub fn resolve_space(
    text: &str,
    profiles: &BTreeMap<String, Profile>,
) -> Result<Space, NotationError> {
    text.parse()
        .or_else(|error| profiles.get(text.trim()).map(|profile| profile.space).ok_or(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_name_is_rejected() {
        assert_eq!(Profile::validate_name(" "), Err(ProfileNameError::Empty));
    }

    #[test]
    fn preset_name_is_rejected() {
        let expected = ProfileNameError::Reserved("gemini".into());
        assert_eq!(Profile::validate_name("gemini"), Err(expected));
    }
}
