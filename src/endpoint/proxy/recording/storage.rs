//! The files of a recording. Nothing is synced: a finished `write` survives the end of the process.
//!
//! An episode is a run of consecutive lines, so each has its own file. The first is `trace.jsonl`.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    num::NonZeroUsize,
    path::{Path, PathBuf},
    sync::Arc,
};

use lru::LruCache;
use serde_json::{Map, Value};

use crate::{
    geometry::Size,
    model::ContentHash,
    protocol::RawObject,
    support::{ImageSource, decode_base64, file, temporary},
    trace::{self, Recorder},
};

const IMAGE_CACHE_CAPACITY: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const EPISODE_PREFIX: &str = "episode-";
const EPISODE_SUFFIX: &str = ".jsonl";

pub type Line = Map<String, Value>;

pub struct Screenshot {
    /// Relative to the trace.
    pub path: String,
    pub size: Size,
}

pub struct Storage {
    recorder: Recorder,
    /// By the hash of their base64.
    screenshots: LruCache<ContentHash, Arc<Screenshot>>,
    /// The highest episode number in the directory, once that has been listed.
    last_episode_number: Option<u64>,
}

impl Storage {
    pub fn new(recorder: Recorder) -> Self {
        Self {
            recorder,
            screenshots: LruCache::new(IMAGE_CACHE_CAPACITY),
            last_episode_number: None,
        }
    }

    /// Returns `None` if the JSON value `image` is a URL, a file id, or no readable image.
    pub fn save_screenshot(&mut self, image: &[u8]) -> io::Result<Option<Arc<Screenshot>>> {
        let hash = ContentHash::from_bytes(image);
        if let Some(screenshot) = self.screenshots.get(&hash) {
            return Ok(Some(screenshot.clone()));
        }
        let decode = || {
            let bytes = decode_base64(str::from_utf8(image).ok()?, usize::MAX).ok()?;
            let size = ImageSource::size_of_bytes(&bytes).ok()?;
            let name = trace::format_image_name(&bytes).ok()?;
            Some((Screenshot { path: format!("{}/{name}", trace::IMAGE_DIRECTORY), size }, bytes))
        };
        let Some((screenshot, bytes)) = decode() else { return Ok(None) };
        let path = self.recorder.directory.join(&screenshot.path);
        if !path.metadata().is_ok_and(|file| file.len() == bytes.len() as u64) {
            fs::create_dir_all(file::parent_directory(&path))?;
            replace_file(&path, &bytes)?;
        }
        Ok(Some(self.screenshots.get_or_insert(hash, || screenshot.into()).clone()))
    }

    /// Creates the file of a new episode, whose name no earlier recording has used.
    pub fn create_episode(&mut self) -> io::Result<EpisodeFile> {
        fs::create_dir_all(&self.recorder.directory)?;
        let mut number = self.last_episode_number.map_or_else(|| self.recover_episodes(), Ok)?;
        loop {
            number += 1;
            let name = format!("{EPISODE_PREFIX}{number}");
            let path = match number {
                1 => self.recorder.trace_path(),
                _ => self.recorder.directory.join(format!("{name}{EPISODE_SUFFIX}")),
            };
            match File::create_new(&path) {
                // Another process records into the same directory.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                result => {
                    result?;
                    self.last_episode_number = Some(number);
                    return Ok(EpisodeFile { name, path });
                }
            }
        }
    }

    /// Repairs the files of earlier recordings, and returns their highest episode number.
    fn recover_episodes(&self) -> io::Result<u64> {
        let mut last_number = 0;
        for entry in fs::read_dir(&self.recorder.directory)? {
            let entry = entry?;
            let number = entry.file_name().to_str().and_then(|name| match name {
                trace::FILE_NAME => Some(1),
                _ => name.strip_circumfix(EPISODE_PREFIX, EPISODE_SUFFIX)?.parse::<u32>().ok(),
            });
            if let Some(number) = number
                && entry.file_type()?.is_file()
            {
                remove_partial_line(&entry.path())?;
                if entry.path().exists() {
                    last_number = last_number.max(number);
                }
            }
        }
        Ok(last_number.into())
    }
}

/// Removes a last line that a kill left incomplete, and the file if it has no other.
fn remove_partial_line(path: &Path) -> io::Result<()> {
    let mut trace = file::open(path)?;
    let mut last_byte = [0];
    if trace.seek(io::SeekFrom::End(-1)).is_ok()
        && trace.read(&mut last_byte)? == 1
        && last_byte == *b"\n"
    {
        return Ok(());
    }
    let bytes = file::read(path)?;
    let line_offset = memchr::memrchr(b'\n', &bytes).map_or(0, |index| index + 1);
    if RawObject::parse(&String::from_utf8_lossy(&bytes[line_offset..])).is_some() {
        Ok(())
    } else if line_offset == 0 {
        fs::remove_file(path)
    } else {
        File::options().write(true).open(path)?.set_len(line_offset as u64)
    }
}

pub struct EpisodeFile {
    pub name: String,
    path: PathBuf,
}

impl EpisodeFile {
    /// Appends `lines` with one `write`, which is rolled back if it fails.
    pub fn append_lines(&self, lines: &[Line]) -> io::Result<()> {
        let bytes = serialize_lines(lines)?;
        let mut file = File::options().append(true).create(true).open(&self.path)?;
        let length = file.metadata()?.len();
        temporary::run_critical_section(|| {
            file.write_all(&bytes).or_else(|error| file.set_len(length).and(Err(error)))
        })
    }

    pub fn read_lines(&self) -> io::Result<Vec<Line>> {
        let bytes = file::read(&self.path)?;
        Ok(serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>()?)
    }

    pub fn replace_lines(&self, lines: &[Line]) -> io::Result<()> {
        replace_file(&self.path, &serialize_lines(lines)?)
    }
}

fn serialize_lines(lines: &[Line]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut bytes, line)?;
        bytes.push(b'\n');
    }
    Ok(bytes)
}

/// Like [`file::write_atomically`], without waiting for the disk.
fn replace_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    temporary::run_critical_section(|| {
        let mut draft = tempfile::Builder::new()
            .make_in(file::parent_directory(path), |path| File::create_new(path))?;
        draft.write_all(bytes)?;
        draft.persist(path)?;
        Ok(())
    })
}
