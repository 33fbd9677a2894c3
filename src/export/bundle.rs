//! A tapscope trace with its screenshots, which scores the same on any machine.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use rayon::prelude::*;
use tempfile::TempDir;

use super::{
    progress::ProgressTracker,
    selection::Selection,
    trace_writer::{ImageFile, ImageNames, TraceWriter, list_images},
};
use crate::{
    import::exported::{ExportKind, IMAGE_DIRECTORY_SUFFIX},
    support::{
        ImageSource, file,
        file::{OverwritePolicy, PendingFile},
        temporary,
    },
};

/// Writes the trace to `path` and its images to a directory beside it: both, or neither.
pub fn write_bundle(
    selection: &Selection,
    path: &Path,
    overwrite: OverwritePolicy,
    kind: ExportKind,
    progress: &ProgressTracker,
) -> io::Result<()> {
    let steps = selection.list_actions();
    let images = list_images(selection.scored_run, &steps);
    progress.add_work(images.len() + steps.len());
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let directory_name = format!("{stem}{IMAGE_DIRECTORY_SUFFIX}");
    let staging = temporary::create_tracked(|| TempDir::new_in(file::parent_directory(path)))?;
    let staged_directory = staging.path().join(&directory_name);
    let image_names = copy_images(images, &staged_directory, progress)?;
    let trace = TraceWriter::new(selection.scored_run, kind, &directory_name, image_names);
    let draft = PendingFile::write(path, |writer| trace.write_lines(&steps, writer, progress))?;
    progress.check_cancellation()?;
    temporary::run_critical_section(|| {
        let mut added_paths = Vec::new();
        move_images(&staged_directory, &path.with_file_name(&directory_name), &mut added_paths)
            .and_then(|()| draft.commit(overwrite))
            .inspect_err(|_| added_paths.iter().for_each(|path| temporary::remove_path(path)))
    })
}

/// Copies each distinct content of `images` into the staging `directory`.
fn copy_images<'a>(
    images: Vec<&'a ImageSource>,
    directory: &Path,
    progress: &ProgressTracker,
) -> io::Result<ImageNames<'a>> {
    let stored_names = Mutex::new(HashSet::new());
    let copy_image = |image: &'a ImageSource| {
        progress.advance(1)?;
        let Some(ImageFile { name, bytes }) = ImageFile::read(image) else { return Ok(None) };
        if stored_names.lock().unwrap_or_else(PoisonError::into_inner).insert(name.clone()) {
            let mut file = temporary::run_critical_section(|| {
                fs::create_dir_all(directory)?;
                File::create_new(directory.join(&name))
            })?;
            file.write_all(&bytes)?;
            file.sync_data()?;
        }
        Ok(Some((image, name)))
    };
    images.into_par_iter().map(copy_image).filter_map(Result::transpose).collect()
}

/// Moves the images in `source` to `destination`, and appends each new path to `added_paths`.
///
/// Images are named by their content, so those of an earlier export stay valid.
fn move_images(
    source: &Path,
    destination: &Path,
    added_paths: &mut Vec<PathBuf>,
) -> io::Result<()> {
    let mut move_path = |from: &Path, to: PathBuf| {
        if !to.exists() {
            fs::rename(from, &to)?;
            added_paths.push(to);
        }
        io::Result::Ok(())
    };
    if !source.exists() {
        return Ok(());
    }
    if !destination.exists() {
        return move_path(source, destination.into());
    }
    if !destination.is_dir() {
        return Err(io::Error::other(format!(
            "cannot create the image directory {}: a file has that name",
            destination.display()
        )));
    }
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        move_path(&entry.path(), destination.join(entry.file_name()))?;
    }
    Ok(())
}
