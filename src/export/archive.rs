//! A zip with a tapscope trace and its screenshots.

use std::{
    collections::HashSet,
    io::{self, Seek, Write},
};

use rayon::prelude::*;
use zip::{
    CompressionMethod, ZipWriter,
    write::{SimpleFileOptions, ZipFileBuilder},
};

use super::{
    progress::ProgressTracker,
    selection::Selection,
    trace_writer::{ImageFile, ImageNames, TraceWriter, list_images},
};
use crate::{import::exported::ExportKind, support::ImageSource, trace};

const IMAGE_DIRECTORY: &str = "trace_images";
/// Number of screenshots that are held in memory at once.
const IMAGE_BATCH_SIZE: usize = 16;

pub fn write_archive(
    selection: &Selection,
    kind: ExportKind,
    writer: &mut dyn Write,
    progress: &ProgressTracker,
) -> io::Result<()> {
    let steps = selection.list_actions();
    let images = list_images(selection.scored_run, &steps);
    progress.add_work(images.len() + steps.len());
    let mut archive = ZipWriter::new_stream(writer);
    // The comment lets a directory scan recognize the export without unpacking it.
    archive.set_comment(kind.marker())?;
    let image_names = add_images(&images, &mut archive, progress)?;
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    archive.start_file(trace::FILE_NAME, options)?;
    // Within the archive, no source competes with the trace.
    let kind = ExportKind::Standalone;
    let trace = TraceWriter::new(selection.scored_run, kind, IMAGE_DIRECTORY, image_names);
    trace.write_lines(&steps, &mut archive, progress)?;
    archive.finish()?;
    Ok(())
}

/// Stores each distinct content of `images` once.
fn add_images<'a>(
    images: &[&'a ImageSource],
    archive: &mut ZipWriter<impl Write + Seek>,
    progress: &ProgressTracker,
) -> io::Result<ImageNames<'a>> {
    let mut image_names = ImageNames::new();
    let mut stored_names = HashSet::new();
    // Screenshots are compressed already.
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for batch in images.chunks(IMAGE_BATCH_SIZE) {
        let files: Vec<_> = batch.par_iter().map(|image| ImageFile::read(image)).collect();
        for (image, file) in batch.iter().zip(files) {
            let Some(ImageFile { name, bytes }) = file else { continue };
            if stored_names.insert(name.clone()) {
                let mut member = ZipFileBuilder::new(format!("{IMAGE_DIRECTORY}/{name}"), options)?;
                member.write_all(&bytes)?;
                archive.add_prepared_file(member.finish()?)?;
            }
            image_names.insert(*image, name);
        }
        progress.advance(batch.len())?;
    }
    Ok(image_names)
}
