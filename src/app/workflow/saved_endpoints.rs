//! Changes saved endpoints. Each change applies to the stored value, so concurrent edits merge.

use crate::{
    endpoint::{Client, Endpoint, ProbeReport, ProbeVerdict, SavedProbe},
    model::Diagnostic,
    store::{Change, Store},
};

/// A saved endpoint, as it was when an edit began.
#[derive(Clone, Debug)]
pub struct OriginalEndpoint {
    pub name: String,
    pub endpoint: Endpoint,
}

/// What a probe did to the saved endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeUpdate {
    Saved,
    /// No space was found, so the earlier one no longer holds.
    Removed,
    /// The probed settings are not the saved ones.
    OtherSettings,
    Unchanged,
}

impl ProbeUpdate {
    pub const fn describe(self) -> Option<&'static str> {
        match self {
            Self::Saved => Some("The measured space is saved with the endpoint."),
            Self::Removed => Some("The endpoint's earlier probe no longer holds, and is removed."),
            Self::OtherSettings => {
                Some("The result is not saved, since the saved endpoint has other settings.")
            }
            Self::Unchanged => None,
        }
    }
}

/// Saves `edited` as `name`. With an `original`, only the settings that differ from it change.
pub fn save_endpoint(
    store: &Store,
    name: &str,
    original: Option<&OriginalEndpoint>,
    edited: Endpoint,
) -> Result<(), Diagnostic> {
    let stored = store.load::<Endpoint>().content;
    let original_name = original.map_or(name, |original| &original.name);
    let merged = match stored.get(original_name) {
        Some(current) => current.merge_edit(original.map(|original| &original.endpoint), edited),
        None => edited,
    };
    let mut changes =
        vec![Change { name: name.into(), before: stored.get(name).cloned(), after: Some(merged) }];
    if original_name != name {
        changes.push(Change { name: original_name.into(), before: None, after: None });
    }
    store.save_changes(&changes)
}

/// Saves the space in `report` with the endpoint that `client` is named after.
pub fn save_probe(
    store: &Store,
    client: &Client,
    report: &ProbeReport,
) -> Result<ProbeUpdate, Diagnostic> {
    let Some(before) = store.load::<Endpoint>().content.remove(&client.name) else {
        return Ok(ProbeUpdate::Unchanged);
    };
    if before.hash_settings() != client.endpoint.hash_settings() {
        return Ok(ProbeUpdate::OtherSettings);
    }
    let has_failed = report.sizes.iter().any(|size| size.verdict == ProbeVerdict::Failed);
    let update = match report.space {
        Some(_) => ProbeUpdate::Saved,
        None if has_failed || before.probe.is_none() => return Ok(ProbeUpdate::Unchanged),
        None => ProbeUpdate::Removed,
    };
    let sizes = report.sizes.iter().map(|size| size.size).collect();
    let probe = report.space.map(|space| Box::new(SavedProbe::new(&before, space, sizes)));
    let after = Endpoint { probe, ..before.clone() };
    let change = Change { name: client.name.clone(), before: Some(before), after: Some(after) };
    store.save_changes(&[change])?;
    Ok(update)
}
