//! A run: its steps, and the groups and episodes that they fall into.

use std::{
    collections::{HashMap, hash_map::Entry},
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::{
    model::{
        Annotations, ContentHash, Diagnostic, Episode, EpisodeId, GroupId, ImportReport, Origin,
        Provenance, RunId, RunUpdate, Severity, SourceFormat, Step, StepId, StructuralEdit,
        losses::ErrorCounts,
    },
    support::ImageSource,
};

/// The name of the trace in a directory that tapscope wrote.
pub const TRACE_FILE_NAME: &str = "trace.jsonl";
/// The most steps in a run.
pub const MAX_STEPS: usize = 5_000_000;
/// The number of diagnostics that are stored. The rest are only counted.
const MAX_DIAGNOSTICS: usize = 1000;

/// Steps that an importer has finished, in order.
#[derive(Debug, Default)]
pub struct Batch {
    pub steps: Vec<Arc<Step>>,
    pub diagnostics: Vec<Diagnostic>,
    /// Unpacked archives that the steps point into.
    pub temporary_directories: Vec<Arc<tempfile::TempDir>>,
}

impl Batch {
    pub fn append(&mut self, next: Self) {
        self.steps.extend(next.steps);
        self.diagnostics.extend(next.diagnostics);
        self.temporary_directories.extend(next.temporary_directories);
    }
}

/// The consecutive steps of one episode.
#[derive(Clone, Debug, PartialEq)]
pub struct EpisodeSpan {
    pub id: EpisodeId,
    pub episode: Arc<Episode>,
    pub step_range: Range<usize>,
}

/// The steps that share a model, a variant and a declared space.
#[derive(Clone, Debug)]
pub struct Group {
    /// The key of the space that is chosen for it.
    pub id: GroupId,
    /// The origin of its first step.
    pub origin: Arc<Origin>,
    /// Its counted steps, as indices into the run. There are none only if the run has none.
    pub step_indices: Vec<u32>,
    /// The position of its case among the run's, from 1, if it is one.
    case_number: Option<usize>,
}

impl Group {
    /// Whether a space that is chosen for the whole run applies to this group.
    pub fn follows_run_space(&self) -> bool {
        self.origin.case.is_none() && !self.origin.provenance.has_own_space()
    }

    /// The key that this group has in the run with `run_key`.
    pub fn id_in_run(&self, run_key: ContentHash) -> ContentHash {
        compute_group_key(run_key, &self.origin)
    }

    /// The key that version 0.1.0 gave this group in the run with `run_key`. It had no cases, and
    /// read no model from the path of OSWorld's results.
    pub fn released_id(&self, run_key: ContentHash) -> ContentHash {
        if self.origin.format == SourceFormat::OsWorld {
            let origin = Origin { model: None, ..Origin::clone(&self.origin) };
            return compute_group_key_without_case(run_key, &origin);
        }
        compute_group_key_without_case(run_key, &self.origin)
    }

    /// The model and the variant, else the declared space, else the file.
    pub fn label(&self) -> String {
        let Origin { model, variant, space, source, .. } = &*self.origin;
        let names: Vec<_> = [model, variant].into_iter().flatten().map(String::as_str).collect();
        match space {
            _ if !names.is_empty() => names.join(" · "),
            _ if let Some(number) = self.case_number => format!("Case {number}"),
            Some(space) => format!("Steps in {}", space.describe()),
            None => file_name(source),
        }
    }
}

/// A list of steps. It grows by batches while it is read.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The paths that were opened.
    pub roots: Vec<PathBuf>,
    /// The steps, in the files' order.
    pub steps: Vec<Arc<Step>>,
    /// The groups, in order of appearance.
    pub groups: Vec<Group>,
    /// In the order of their steps.
    pub episodes: Vec<EpisodeSpan>,
    /// The first `MAX_DIAGNOSTICS` diagnostics.
    pub diagnostics: Vec<Diagnostic>,
    /// How many more diagnostics there were.
    pub unlisted_diagnostic_count: usize,
    pub import_report: ImportReport,
    pub(crate) error_counts: ErrorCounts,
    case_count: usize,
    /// The ascending indices of the steps that are not [counted](Step::is_counted).
    uncounted_indices: Vec<u32>,
    group_index: Vec<u32>,
    group_by_key: HashMap<ContentHash, u32>,
    /// For each content id, the number of steps after the first that have it.
    duplicate_counts: HashMap<StepId, u32>,
    /// The content id of each step that duplicates an earlier one.
    content_ids: HashMap<StepId, StepId>,
    temporary_directories: Vec<Arc<tempfile::TempDir>>,
}

impl Run {
    /// A run of these paths, with no steps yet.
    pub fn new(roots: Vec<PathBuf>) -> Self {
        Self { roots, ..Self::default() }
    }

    /// The key of the space that is chosen for the whole run.
    pub fn id(&self) -> RunId {
        let root = self.roots.first().map(|root| root.to_string_lossy());
        RunId(ContentHash::from_bytes("run").combine(root.unwrap_or_default().as_bytes()))
    }

    /// A short name, with no directory in it.
    pub fn name(&self) -> String {
        match self.roots.as_slice() {
            [] => "Untitled".into(),
            [only] => file_name(only),
            [first, rest @ ..] => format!("{} and {} more", file_name(first), rest.len()),
        }
    }

    /// The index of a step's group.
    pub fn group_index(&self, step: usize) -> usize {
        self.group_index[step] as usize
    }

    /// The number of [counted](Step::is_counted) steps.
    pub fn counted_step_count(&self) -> usize {
        self.steps.len() - self.uncounted_indices.len()
    }

    /// The number of counted steps up to and including `index`, which `--step` takes.
    pub fn step_number(&self, index: usize) -> usize {
        index + 1 - self.uncounted_indices.partition_point(|other| *other as usize <= index)
    }

    /// The index of the counted step with this [number](Self::step_number).
    pub fn find_step(&self, number: usize) -> Option<usize> {
        let mut counted = self.steps.iter().enumerate().filter(|(_, step)| step.is_counted);
        Some(counted.nth(number.checked_sub(1)?)?.0)
    }

    /// The episode that the step at `index` is in.
    pub fn find_episode(&self, index: usize) -> Option<&EpisodeSpan> {
        let position = self.episodes.partition_point(|span| span.step_range.end <= index);
        self.episodes.get(position).filter(|span| span.step_range.contains(&index))
    }

    /// The number of a step within its episode, as the trace numbers it, or else in the run.
    pub fn action_number(&self, index: usize) -> usize {
        match (self.steps[index].metadata().action_number, self.find_episode(index)) {
            (Some(number), _) => number as usize,
            (None, Some(span)) => index - span.step_range.start + 1,
            (None, None) => self.step_number(index),
        }
    }

    /// The directory of the episode that the step at `index` is in, relative to the opened one.
    pub fn episode_directory(&self, index: usize) -> Option<String> {
        let origin = &self.steps[index].origin;
        let episode = origin.episode.as_ref()?;
        let describe = || self.describe_directory(episode, origin.display_path());
        Some(origin.episode_directory.clone().unwrap_or_else(describe))
    }

    /// The parent of the episode's own directory, if it has one, or else the directory of its `file`.
    pub fn describe_directory(&self, episode: &Episode, file: &Path) -> String {
        let Some(relative_path) = self.roots.iter().find_map(|root| {
            // Several roots are told apart by their names.
            let base = if self.roots.len() > 1 { root.parent()? } else { root };
            file.strip_prefix(base).ok()
        }) else {
            return String::new();
        };
        let names: Vec<_> = relative_path.iter().map(|name| name.to_string_lossy()).collect();
        let own_index = names.iter().rposition(|name| *name == episode.name);
        names[..own_index.unwrap_or(names.len().saturating_sub(1))].join("/")
    }

    /// The step before this one in its file, if there is one.
    pub fn previous_step(&self, step: usize) -> Option<&Step> {
        let previous = &self.steps[step.checked_sub(1)?];
        let origin = &self.steps[step].origin;
        let is_consecutive =
            previous.origin.source == origin.source && previous.origin.episode == origin.episode;
        is_consecutive.then_some(previous)
    }

    /// The file of an image, unless it is embedded or was unpacked from an archive.
    pub fn persistent_path<'a>(&self, image: &'a ImageSource) -> Option<&'a Path> {
        let ImageSource::File(path) = image else { return None };
        (!self.temporary_directories.iter().any(|directory| path.starts_with(directory.path())))
            .then_some(path)
    }

    pub(crate) fn has_unpacked_files(&self) -> bool {
        !self.temporary_directories.is_empty()
    }

    /// The run after the deletions and joins in `annotations`, if there are any.
    pub fn apply_edits(&self, annotations: &Annotations) -> Option<Self> {
        let edits = annotations.structural_edits();
        if edits.is_empty() {
            return None;
        }
        let edit_step = |step: &Arc<Step>| {
            let mut step = step.clone();
            match edits.get(&step.id.0) {
                _ if step.origin.provenance == Provenance::Trace => {}
                Some(StructuralEdit::Delete) => return None,
                Some(StructuralEdit::JoinCase(case)) => {
                    Arc::make_mut(&mut Arc::make_mut(&mut step).origin).case = Some((*case).into());
                }
                None => {}
            }
            Some(step)
        };
        let mut edited = Self {
            diagnostics: self.diagnostics.clone(),
            unlisted_diagnostic_count: self.unlisted_diagnostic_count,
            import_report: self.import_report.clone(),
            error_counts: self.error_counts.clone(),
            temporary_directories: self.temporary_directories.clone(),
            ..Self::new(self.roots.clone())
        };
        let steps = self.steps.iter().filter_map(edit_step).collect();
        edited.extend(Batch { steps, ..Batch::default() });
        Some(edited)
    }

    /// The id of the step at `step_index` before it was made unique within the run.
    pub(crate) fn content_id(&self, step_index: usize) -> StepId {
        let id = self.steps[step_index].id;
        self.content_ids.get(&id).copied().unwrap_or(id)
    }

    /// Appends `batch`.
    pub fn extend(&mut self, batch: Batch) {
        self.duplicate_counts.reserve(batch.steps.len());
        for mut step in batch.steps {
            self.assign_unique_id(&mut step);
            self.push_step(step);
        }
        self.add_diagnostics(batch.diagnostics);
        self.temporary_directories.extend(batch.temporary_directories);
    }

    /// Applies `update`, which must have been computed from this run.
    ///
    /// The time is proportional to the size of `update`, unless it moves steps or changes their
    /// origin. Then the group and episode indices are rebuilt.
    pub fn apply_update(&mut self, update: RunUpdate) {
        let mut is_index_stale = update.moves_steps();
        for (index, step) in update.replacements {
            is_index_stale |= self.steps[index].origin != step.origin;
            self.steps[index] = step;
        }
        for splice in &update.splices {
            splice.range.clone().for_each(|index| self.release_id(index));
        }
        if is_index_stale {
            for mut splice in update.splices.into_iter().rev() {
                splice.steps.iter_mut().for_each(|step| self.assign_unique_id(step));
                self.steps.splice(splice.range, splice.steps);
            }
            self.rebuild_indices();
        } else {
            let steps = update.splices.into_iter().flat_map(|splice| splice.steps).collect();
            self.extend(Batch { steps, ..Batch::default() });
        }
        if let Some(diagnostics) = update.diagnostics {
            self.diagnostics.clear();
            self.import_report.clear_entries();
            self.unlisted_diagnostic_count = 0;
            self.error_counts = ErrorCounts::default();
            self.add_diagnostics(diagnostics);
        }
        self.temporary_directories.extend(update.temporary_directories);
    }

    fn assign_unique_id(&mut self, step: &mut Arc<Step>) {
        let content_id = step.id;
        match self.duplicate_counts.entry(content_id) {
            Entry::Vacant(entry) => _ = entry.insert(0),
            Entry::Occupied(mut entry) => {
                *entry.get_mut() += 1;
                let id = StepId(content_id.0.combine(entry.get().to_le_bytes()));
                Arc::make_mut(step).id = id;
                self.content_ids.insert(id, content_id);
            }
        }
    }

    /// Reverts [`Self::assign_unique_id`]. All later duplicates must be released too.
    fn release_id(&mut self, step_index: usize) {
        let id = self.steps[step_index].id;
        let content_id = self.content_ids.remove(&id).unwrap_or(id);
        if let Entry::Occupied(mut entry) = self.duplicate_counts.entry(content_id) {
            match entry.get().checked_sub(1) {
                Some(count) => *entry.get_mut() = count,
                None => _ = entry.remove(),
            }
        }
    }

    fn rebuild_indices(&mut self) {
        self.groups.clear();
        self.import_report.formats.clear();
        self.episodes.clear();
        self.uncounted_indices.clear();
        self.group_index.clear();
        self.group_by_key.clear();
        self.case_count = 0;
        let capacity = self.steps.capacity();
        for step in std::mem::replace(&mut self.steps, Vec::with_capacity(capacity)) {
            self.push_step(step);
        }
    }

    fn push_step(&mut self, step: Arc<Step>) {
        let index = self.steps.len();
        let has_previous_origin = self.steps.last().is_some_and(|previous| {
            previous.is_counted
                && (Arc::ptr_eq(&previous.origin, &step.origin) || previous.origin == step.origin)
        });
        if let Some(episode) = &step.origin.episode {
            // Two models' attempts at one task differ only in their directory.
            let has_previous_directory = has_previous_origin
                || self.steps.last().is_some_and(|previous| {
                    previous.origin.episode_directory == step.origin.episode_directory
                        && previous.origin.source.parent() == step.origin.source.parent()
                });
            match self.episodes.last_mut() {
                Some(span)
                    if span.step_range.end == index
                        && span.episode == *episode
                        && has_previous_directory =>
                {
                    span.step_range.end += 1;
                }
                _ => self.episodes.push(EpisodeSpan {
                    id: EpisodeId(step.id.0.combine("episode")),
                    episode: episode.clone(),
                    step_range: index..index + 1,
                }),
            }
        }
        if !has_previous_origin && !self.import_report.formats.contains(&step.origin.format) {
            self.import_report.formats.push(step.origin.format);
        }
        let group_index = match self.group_index.last() {
            Some(previous) if has_previous_origin || !step.is_counted => *previous,
            _ => self.start_group(&step.origin),
        };
        if step.is_counted {
            self.groups[group_index as usize].step_indices.push(index as u32);
        } else {
            self.uncounted_indices.push(index as u32);
        }
        self.group_index.push(group_index);
        self.steps.push(step);
    }

    /// Finds the group of the next step, and moves the uncounted steps that open its episode there.
    fn start_group(&mut self, origin: &Arc<Origin>) -> u32 {
        if self.counted_step_count() == 0 {
            // Until now the only group was a placeholder.
            self.groups.clear();
            self.group_by_key.clear();
            self.case_count = 0;
        }
        let group_index = self.find_or_add_group(origin);
        for (step, earlier_group) in self.steps.iter().zip(&mut self.group_index).rev() {
            if step.is_counted || step.origin.episode != origin.episode {
                break;
            }
            *earlier_group = group_index;
        }
        group_index
    }

    fn add_diagnostics(&mut self, diagnostics: Vec<Diagnostic>) {
        for diagnostic in diagnostics {
            if let Some(entry) = diagnostic.report_entry() {
                self.import_report.add_entry(&diagnostic.file, entry);
                continue;
            }
            self.error_counts.add(&diagnostic);
            // Many lines can cause the same note, or name the same damaged image.
            let may_repeat = diagnostic.severity == Severity::Info || diagnostic.line.is_none();
            if may_repeat && self.diagnostics.contains(&diagnostic) {
                continue;
            }
            if self.diagnostics.len() < MAX_DIAGNOSTICS {
                self.diagnostics.push(diagnostic);
            } else {
                self.unlisted_diagnostic_count += 1;
            }
        }
    }

    fn find_or_add_group(&mut self, origin: &Arc<Origin>) -> u32 {
        let key = compute_group_key(self.id().0, origin);
        *self.group_by_key.entry(key).or_insert_with(|| {
            self.case_count += usize::from(origin.case.is_some());
            let case_number = origin.case.as_ref().map(|_| self.case_count);
            self.groups.push(Group {
                id: GroupId(key),
                origin: origin.clone(),
                step_indices: Vec::new(),
                case_number,
            });
            self.groups.len() as u32 - 1
        })
    }
}

fn compute_group_key(run_key: ContentHash, origin: &Origin) -> ContentHash {
    let key = compute_group_key_without_case(run_key, origin);
    origin.case.as_ref().map_or(key, |case| key.combine(case))
}

/// The result is stored, so its inputs must never change.
fn compute_group_key_without_case(run_key: ContentHash, origin: &Origin) -> ContentHash {
    let space = origin.space.map(|space| space.to_string());
    // Files that name neither a model nor a space may each have their own.
    let is_nameless =
        origin.model.is_none() && space.is_none() && origin.format != SourceFormat::Screenshot;
    let file =
        is_nameless.then(|| file_name(&origin.source)).filter(|name| name != TRACE_FILE_NAME);
    let parts = [&origin.model, &origin.variant, &space, &file];
    parts.iter().fold(run_key, |key, part| key.combine(part.as_deref().unwrap_or("")))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}
