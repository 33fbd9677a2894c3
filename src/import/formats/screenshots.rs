//! Screenshots with no trace: one step each.

use std::{path::PathBuf, sync::Arc};

use crate::{
    import::{
        context::Context,
        journal::SourceKind,
        sink::{ImportConfig, Sink},
    },
    model::{ContentHash, SourceFormat},
};

const FIRST_BATCH_SIZE: usize = 32;
const BATCH_SIZE: usize = 4096;

/// Splits `images` into batches. The first is small, so that the first steps appear at once.
pub fn split_into_batches(images: &[PathBuf]) -> impl Iterator<Item = &[PathBuf]> {
    let (first, rest) = images.split_at(images.len().min(FIRST_BATCH_SIZE));
    [first].into_iter().chain(rest.chunks(BATCH_SIZE)).filter(|batch| !batch.is_empty())
}

pub fn read(images: &[PathBuf], config: &ImportConfig, sink: &mut Sink) {
    let read_image = |path: &PathBuf, sink: &mut Sink| {
        let mut context = Context::new(config, Arc::from(&**path), SourceFormat::Screenshot);
        let mut step = context.create_step(|_| {});
        step.image_name = path.file_name().map(|name| name.to_string_lossy().into());
        step.is_attempted = false;
        // Another screenshot with the same name must not inherit this one's annotations.
        let file_length = path.metadata().map_or(0, |file| file.len());
        step.id.0 = ContentHash::from_bytes(file_length.to_le_bytes());
        context.steps.push(step);
        sink.with_source(SourceKind::Screenshot, path, |sink| sink.send(context.take_batch()));
        sink.recognized_count += 1;
        Ok(())
    };
    for paths in split_into_batches(images) {
        if !sink.is_stopped()
            && let Err(diagnostic) = sink.read_in_parallel(paths, read_image)
        {
            sink.report(diagnostic);
        }
    }
}
