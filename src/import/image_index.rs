//! Hash keys that link an image file to the steps that may resolve to it.
//!
//! A step is keyed by the path of each image that it names. An image that is missing may later be
//! relocated, so it is also keyed by its file name under each directory that is searched.

use std::{
    ffi::OsStr,
    path::{Component, Path, PathBuf},
    sync::Arc,
};

use crate::{
    model::{ContentHash, Step},
    support::ImageSource,
};

/// Removes `.` and `..` components without consulting the file system.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if normalized.pop() => {}
            component => normalized.push(component),
        }
    }
    normalized
}

fn hash_path(path: &Path) -> ContentHash {
    ContentHash::from_bytes(normalize_path(path).as_os_str().as_encoded_bytes())
}

fn hash_name_under(directory: &Path, file_name: &OsStr) -> ContentHash {
    hash_path(directory).combine(file_name.as_encoded_bytes())
}

/// The paths of the image files of `step`, before and after its action.
pub fn list_image_files(step: &Step) -> impl Iterator<Item = &Path> {
    step.image.iter().chain(&step.metadata().image_after).filter_map(|image| match image {
        ImageSource::File(path) => Some(&**path),
        ImageSource::Embedded(..) => None,
    })
}

/// The distinct keys of the images that `steps` name.
pub fn collect_keys(steps: &[Arc<Step>]) -> Vec<ContentHash> {
    let mut keys = Vec::new();
    for step in steps {
        let directory = step.origin.source.parent().unwrap_or(Path::new(""));
        let mut missing_name = None;
        if let Some(name) = &step.image_name {
            let literal = directory.join(name);
            if step.image.as_ref().is_none_or(|image| image.path() != literal) {
                keys.push(hash_path(&literal));
                missing_name = Path::new(name).file_name();
            }
        }
        keys.extend(list_image_files(step).map(hash_path));
        // A missing after-image keeps its literal path, which may be from another machine.
        let after_path = step.metadata().image_after.as_ref().map(ImageSource::path);
        let foreign_path = after_path.filter(|path| {
            !path.starts_with(directory) || path.as_os_str().as_encoded_bytes().contains(&b':')
        });
        for file_name in missing_name.into_iter().chain(foreign_path.and_then(Path::file_name)) {
            keys.push(hash_name_under(directory, file_name));
            keys.push(hash_name_under(&directory.with_file_name("images"), file_name));
        }
    }
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// The keys of the steps that the file at `path` may be an image of.
pub fn list_lookup_keys(path: &Path) -> impl Iterator<Item = ContentHash> {
    let file_name = path.file_name().unwrap_or_default();
    let directories = path.ancestors().skip(1);
    directories.map(|directory| hash_name_under(directory, file_name)).chain([hash_path(path)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_path_resolves_dot_components() {
        assert_eq!(normalize_path(Path::new("/a/b/./../c.png")), Path::new("/a/c.png"));
    }
}
