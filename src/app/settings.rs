//! The stored settings and profiles.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Application, Event, Notice, RecentRun, SettingsCommand, tasks::TaskMessage};
use crate::{
    endpoint::Endpoint,
    geometry::Space,
    model::Diagnostic,
    store::{Change, Profile, Stored},
};

/// The name of the one entry of the settings journal.
const ENTRY_NAME: &str = "window";
const MAX_RECENT_PATHS: usize = 8;
pub(super) const MAX_REPORTED_DIAGNOSTICS: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThemeChoice {
    #[default]
    System,
    Light,
    Dark,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub theme: ThemeChoice,
    /// Most recent first.
    #[serde(rename = "recent")]
    pub recent_paths: Vec<PathBuf>,
    /// What is known of the runs at `recent_paths`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    recent_runs: Vec<RecentRun>,
}

impl Settings {
    /// Most recent first.
    pub fn list_recent_runs(&self) -> impl Iterator<Item = RecentRun> {
        self.recent_paths.iter().map(|path| {
            let known = self.recent_runs.iter().find(|recent| recent.path == *path);
            known.cloned().unwrap_or_else(|| RecentRun::from_path(path))
        })
    }
}

impl Stored for Settings {
    const FILE_NAME: &str = "settings.jsonl";
}

/// Whether a read of the store reports its damaged lines. Only the first read does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DiagnosticPolicy {
    Report,
    Ignore,
}

pub(super) struct StoredSettings {
    settings: Settings,
    profiles: BTreeMap<String, Profile>,
    endpoints: BTreeMap<String, Endpoint>,
    diagnostics: Vec<Diagnostic>,
    /// [`Application::store_write_count`] when the read was queued.
    store_write_count: u64,
}

impl Application {
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn profiles(&self) -> &BTreeMap<String, Profile> {
        &self.profiles
    }

    pub(super) fn execute_settings_command(&mut self, command: SettingsCommand) {
        match command {
            SettingsCommand::SetTheme(theme) => {
                self.update_settings(move |settings| settings.theme = theme);
                self.events.push(Event::ThemeChanged);
            }
            SettingsCommand::SaveProfile { name, space } => self.save_profile(name.trim(), space),
            SettingsCommand::RemoveProfile(name) => {
                self.profiles.remove(&name);
                self.store_entry::<Profile>(name, None);
            }
            SettingsCommand::ReloadStore => {
                self.load_annotations();
                self.load_settings(DiagnosticPolicy::Ignore);
            }
        }
    }

    pub(super) fn load_settings(&mut self, policy: DiagnosticPolicy) {
        let store = self.store.clone();
        let store_write_count = self.store_write_count;
        self.tasks.queue_store_access(move |task| {
            let mut settings = store.load::<Settings>();
            let profiles = store.load::<Profile>();
            let endpoints = store.load::<Endpoint>();
            let mut diagnostics = Vec::new();
            if policy == DiagnosticPolicy::Report {
                for journal in [settings.diagnostics, profiles.diagnostics, endpoints.diagnostics] {
                    diagnostics.extend(journal.into_iter().take(MAX_REPORTED_DIAGNOSTICS));
                }
            }
            task.send(TaskMessage::Settings(Box::new(StoredSettings {
                settings: settings.content.remove(ENTRY_NAME).unwrap_or_default(),
                profiles: profiles.content,
                endpoints: endpoints.content,
                diagnostics,
                store_write_count,
            })));
            Ok(())
        });
    }

    pub(super) fn apply_stored_settings(&mut self, stored: StoredSettings) {
        for diagnostic in stored.diagnostics {
            self.report_error(diagnostic);
        }
        if stored.store_write_count != self.store_write_count {
            return self.load_settings(DiagnosticPolicy::Ignore);
        }
        self.settings = stored.settings;
        self.profiles = stored.profiles;
        self.endpoints.replace_saved(stored.endpoints);
        self.events.push(Event::ThemeChanged);
    }

    pub(super) fn add_recent_path(&mut self, path: PathBuf) {
        self.update_settings(move |settings| {
            settings.recent_paths.retain(|recent| *recent != path);
            settings.recent_paths.insert(0, path.clone());
            settings.recent_paths.truncate(MAX_RECENT_PATHS);
        });
    }

    /// Stores the name and the thumbnail of the open run, if it is a recent one.
    pub(super) fn describe_recent_run(&mut self) {
        let run = &self.scored_run().run;
        let [root] = &run.roots[..] else { return };
        let entry = RecentRun::new(root, run);
        if root.is_absolute() && !self.settings.recent_runs.contains(&entry) {
            self.update_settings(move |Settings { recent_paths, recent_runs, .. }| {
                recent_runs
                    .retain(|other| other.path != entry.path && recent_paths.contains(&other.path));
                recent_runs.push(entry.clone());
            });
        }
    }

    /// Applies `update` in memory, and to the stored settings, which another process may have changed.
    fn update_settings(&mut self, update: impl Fn(&mut Settings) + Send + 'static) {
        update(&mut self.settings);
        self.store_write_count += 1;
        let store = self.store.clone();
        self.tasks.queue_store_access(move |_| {
            let before = store.load::<Settings>().content.remove(ENTRY_NAME).unwrap_or_default();
            let mut after = before.clone();
            update(&mut after);
            if after != before {
                let change =
                    Change { name: ENTRY_NAME.into(), before: Some(before), after: Some(after) };
                store.save_changes(&[change])?;
            }
            Ok(())
        });
    }

    /// Stores `value` under `name`, or with `None` removes that entry.
    pub(super) fn store_entry<T: Stored + Send + 'static>(
        &mut self,
        name: String,
        value: Option<T>,
    ) {
        self.store_write_count += 1;
        let store = self.store.clone();
        self.tasks.queue_store_access(move |_| Ok(store.put(&name, value)?));
    }

    fn save_profile(&mut self, name: &str, space: Space) {
        if let Err(error) = Profile::validate_name(name) {
            return self.report_error(error);
        }
        self.profiles.insert(name.into(), Profile { space });
        self.store_entry(name.into(), Some(Profile { space }));
        self.notify(Notice::ProfileSaved(name.into()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_keep_their_released_field_names() {
        let settings = Settings {
            theme: ThemeChoice::Dark,
            recent_paths: vec!["run".into()],
            ..Settings::default()
        };
        assert_eq!(
            serde_json::to_string(&settings).unwrap(),
            r#"{"theme":"dark","recent":["run"]}"#
        );
    }
}
