//! Annotations, suites and image directories that supply what a run's own files leave out.

use std::{
    collections::HashMap,
    ops::ControlFlow,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{
    ImportOptions,
    sink::{ImportConfig, Purpose, Sink},
    suffix_index::SuffixIndex,
    walk,
};
use crate::{
    model::{Batch, Diagnostic, Severity, Step},
    support::{ImageHeader, ImageSource},
};

/// Everything that `--with` names, by task and by image path suffix.
#[derive(Default)]
pub struct Joins {
    by_task: HashMap<String, Arc<Step>>,
    /// `None` for an id that several annotations have.
    by_id: HashMap<String, Option<Arc<Step>>>,
    /// The joined steps that name an image, in input order.
    annotations: Vec<Arc<Step>>,
    annotations_by_suffix: SuffixIndex<AnnotationSet>,
    image_paths: Vec<PathBuf>,
    /// Keyed by lowercase components.
    images_by_suffix: SuffixIndex<ImageSet>,
    /// Whether an annotation has been matched to a step.
    has_match: AtomicBool,
    /// Unpacked archives, which the run must keep.
    pub temporary_directories: Vec<Arc<tempfile::TempDir>>,
}

/// The images that share a path suffix.
#[derive(Default)]
struct ImageSet {
    count: usize,
    /// An index into [`Joins::image_paths`].
    last_index: usize,
}

/// The annotations that share an image path suffix, as indices into [`Joins::annotations`].
#[derive(Default)]
struct AnnotationSet {
    count: usize,
    first_index: Option<usize>,
    first_index_by_instruction: HashMap<Arc<str>, usize>,
    has_mixed_sizes: bool,
    has_mixed_images: bool,
}

/// An image that `--with` supplies.
pub struct JoinedImage<'a> {
    pub path: &'a Path,
    /// Whether its parent directory matches too, or the requested name has none.
    pub is_certain: bool,
}

impl Joins {
    pub fn load(options: &ImportOptions) -> Result<Self, Diagnostic> {
        let mut joins = Self::default();
        let empty_joins = Self::default();
        let config = ImportConfig::new(options, &empty_joins, Purpose::Join);
        for root in super::canonicalize_roots(&options.joined_paths) {
            let mut emit = |batch: Batch| {
                for step in batch.steps {
                    joins.add_step(step);
                }
                joins.temporary_directories.extend(batch.temporary_directories);
                ControlFlow::Continue(())
            };
            let mut sink = Sink::new(&mut emit);
            let images = if root.is_dir() {
                walk::read_runs(&root, &config, &mut sink)?
            } else {
                walk::read(&root, &config, &mut sink).map(|()| Vec::new())?
            };
            if sink.step_count == 0 && images.is_empty() {
                if let Err(diagnostic) = sink.finish(&root)
                    && diagnostic.severity != Severity::Incomplete
                {
                    return Err(diagnostic);
                }
                return Err(Diagnostic::new(&root, "it holds no annotations, suite or images"));
            }
            for path in images {
                joins.add_image(path);
            }
        }
        Ok(joins)
    }

    fn add_image(&mut self, path: PathBuf) {
        let index = self.image_paths.len();
        let components = path.iter().rev().map(|name| name.to_string_lossy().to_lowercase());
        self.images_by_suffix.insert(components, |set| {
            set.count += 1;
            set.last_index = index;
        });
        self.image_paths.push(path);
    }

    fn add_step(&mut self, step: Arc<Step>) {
        // A step that is only an image file, as in a zip of screenshots, is matched by its path.
        if matches!(&step.image, Some(ImageSource::File(path)) if *path == step.origin.source) {
            return self.add_image(step.origin.source.to_path_buf());
        }
        if let Some(task) = get_task_id(&step) {
            self.by_task.insert(task.into(), step.clone());
        }
        if let Some(id) = &step.external_id {
            let entry = self.by_id.entry(id.clone());
            entry.and_modify(|unique| *unique = None).or_insert_with(|| Some(step.clone()));
        }
        let Some(name) = &step.image_name else { return };
        let index = self.annotations.len();
        self.annotations.push(step.clone());
        let instruction = step.instruction.as_deref().map(Arc::<str>::from);
        self.annotations_by_suffix.insert(split_reversed(name).map(String::from), |set| {
            let first = &self.annotations[*set.first_index.get_or_insert(index)];
            set.count += 1;
            set.has_mixed_sizes |= first.size != step.size;
            set.has_mixed_images |= first.image != step.image;
            if let Some(instruction) = &instruction {
                set.first_index_by_instruction.entry(instruction.clone()).or_insert(index);
            }
        });
    }

    /// The joined image that shares the longest path suffix with `name`, if exactly one does.
    pub fn find_image(&self, name: &str) -> Option<JoinedImage<'_>> {
        let nodes = self.images_by_suffix.find_suffixes(name.rsplit('/').map(str::to_lowercase));
        let set = &nodes.last()?.subtree;
        (set.count == 1).then(|| JoinedImage {
            path: &self.image_paths[set.last_index],
            is_certain: nodes.len() > 1 || !name.contains('/'),
        })
    }

    /// The annotations whose image path is a suffix of `name`, or has `name` as a suffix.
    fn find_annotations(&self, name: &str) -> Vec<&AnnotationSet> {
        let nodes =
            self.annotations_by_suffix.find_suffixes(split_reversed(name).map(String::from));
        let mut sets: Vec<_> = nodes.iter().map(|node| &node.exact).collect();
        if nodes.len() == split_reversed(name).count() {
            sets.extend(nodes.last().map(|node| &node.subtree));
        }
        sets
    }

    /// The annotation with the id of `step`, else the first of `sets` with its instruction, else
    /// the only one of `sets` if nothing says that it is another task.
    fn find_same_task(&self, step: &Step, sets: &[&AnnotationSet]) -> Option<&Step> {
        let has_same_image = |annotation: &&Arc<Step>| {
            step.image_name.is_none()
                || annotation.image_name.is_none()
                || have_common_suffix(step, annotation)
        };
        let by_id = (step.external_id.as_ref())
            .and_then(|id| self.by_id.get(id)?.as_ref())
            .filter(has_same_image)
            .or_else(|| self.by_task.get(get_task_id(step)?).filter(has_same_image));
        let by_instruction = || {
            let instruction = step.instruction.as_deref()?;
            let indices =
                sets.iter().filter_map(|set| set.first_index_by_instruction.get(instruction));
            Some(&self.annotations[*indices.min()?])
        };
        let by_image = || {
            let mut indices = sets.iter().filter_map(|set| set.first_index);
            let index = indices.next()?;
            let is_unique =
                indices.all(|other| other == index) && sets.iter().all(|set| set.count <= 1);
            let annotation = &self.annotations[index];
            let is_other_task = match (&step.instruction, &annotation.instruction) {
                (Some(_), Some(_)) => true,
                // The steps of an episode are not a benchmark's tasks.
                _ => {
                    step.origin.episode.is_some()
                        || step.external_id.is_some() && annotation.external_id.is_some()
                }
            };
            (is_unique && !is_other_task).then_some(annotation)
        };
        by_id.or_else(by_instruction).or_else(by_image).map(Arc::as_ref)
    }

    /// The note for annotations of which no step has matched any.
    pub fn describe_mismatch(&self) -> Option<Diagnostic> {
        let annotation = self.annotations.first().or(self.by_task.values().next())?;
        let message = "no row matches a step by id or by image; name the field that both files \
                       share with --map id=FIELD";
        let diagnostic = Diagnostic::new(annotation.origin.display_path(), message);
        (!self.has_match.load(Ordering::Relaxed)).then(|| diagnostic.with_severity(Severity::Info))
    }

    /// Fills the missing fields of `step`. A target is taken only from the same task.
    pub fn fill_step(&self, step: &mut Step) {
        if self.by_task.is_empty() && self.annotations_by_suffix.is_empty() {
            return;
        }
        let sets = step.image_name.as_deref().map_or_default(|name| self.find_annotations(name));
        let annotation = self.find_same_task(step, &sets);
        if annotation.is_some() || sets.iter().any(|set| set.count > 0) {
            self.has_match.store(true, Ordering::Relaxed);
        }
        if let Some(annotation) = annotation {
            copy_target(annotation, step);
            step.instruction = step.instruction.take().or_else(|| annotation.instruction.clone());
            step.image_name = step.image_name.take().or_else(|| annotation.image_name.clone());
            return copy_image_data(annotation, step);
        }
        let first_indices = || sets.iter().filter_map(|set| set.first_index);
        let Some(first) = first_indices().min().map(|index| &self.annotations[index]) else {
            return;
        };
        let candidates = || first_indices().map(|index| &self.annotations[index]);
        if sets.iter().any(|set| set.has_mixed_sizes)
            || candidates().any(|annotation| annotation.size != first.size)
        {
            return;
        }
        if sets.iter().any(|set| set.has_mixed_images)
            || candidates().any(|annotation| annotation.image != first.image)
        {
            step.size = step.size.or(first.size);
        } else {
            copy_image_data(first, step);
        }
    }
}

/// Copies the target of `annotation`, unless `step` has one.
fn copy_target(annotation: &Step, step: &mut Step) {
    if step.target.is_some() || step.metadata().target_fractions.is_some() {
        return;
    }
    step.target.clone_from(&annotation.target);
    if let Some(fractions) = annotation.metadata().target_fractions {
        step.metadata_mut().target_fractions = Some(fractions);
    }
}

/// Copies the image, its size and its elements from `annotation`, where `step` lacks them.
fn copy_image_data(annotation: &Step, step: &mut Step) {
    match (&step.image, &annotation.image, annotation.size) {
        (None, Some(image), Some(size)) => {
            step.image = Some(image.clone());
            step.apply_image_header(ImageHeader {
                size,
                orientation: annotation.metadata().exif_rotation,
            });
        }
        _ => step.size = step.size.or(annotation.size),
    }
    if step.elements().is_empty() && !annotation.elements().is_empty() {
        step.metadata_mut().elements.clone_from(&annotation.metadata().elements);
    }
}

fn get_task_id(step: &Step) -> Option<&str> {
    step.metadata().task.as_deref().or(step.external_id.as_deref())
}

/// The components of `path` from the file name back to its last `..`, without any `.`.
fn split_reversed(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/')
        .filter(|component| *component != ".")
        .take_while(|component| *component != "..")
}

/// Whether one step's image path is a suffix of the other's. File names alone can collide.
fn have_common_suffix(left: &Step, right: &Step) -> bool {
    let names = left.image_name.as_deref().zip(right.image_name.as_deref());
    names.is_some_and(|(left, right)| {
        split_reversed(left).zip(split_reversed(right)).all(|(left, right)| left == right)
    })
}
