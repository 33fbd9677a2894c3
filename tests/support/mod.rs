//! Helpers shared by the integration tests, the system tests and the window benchmark.

#![allow(dead_code, reason = "each binary uses a subset of the helpers")]
#![allow(clippy::unwrap_used, reason = "a panic fails the test or the benchmark")]

pub mod aiden_board;
pub mod application;
pub mod contract;
pub mod live;
pub mod screens;
pub mod server;
pub mod window;

use std::{
    env,
    ffi::OsStr,
    fs, mem,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
    time::Duration,
};

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{Rgba, RgbaImage};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tapscope::{analysis::ScoredRun, import, import::ImportOptions, support::encode_png};

pub const BINARY: &str = env!("CARGO_BIN_EXE_tapscope");

/// Bounds a deadlocked subprocess. No passing test comes near it.
const COMMAND_TIMEOUT: Duration = Duration::from_mins(15);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Polls are counted, not timed, so a slow machine gets proportionally longer.
const MAX_POLL_COUNT: usize = 3000;
/// Environment variables that would point a subprocess at the developer's accounts or devices.
const REMOVED_VARIABLE_PREFIXES: [&str; 6] =
    ["OLLAMA_", "ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "ANDROID_SERIAL"];

/// The part of the demo whose steps are independent and have targets.
pub fn get_grounding_run_path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("assets/demo/trace.jsonl")
}

pub fn fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

#[track_caller]
fn read_text(path: &Path) -> String {
    match fs::read_to_string(path) {
        Ok(text) => text,
        Err(error) => panic!("cannot read {}: {error}", path.display()),
    }
}

#[track_caller]
fn parse_json(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) => panic!("invalid JSON ({error}): {text}"),
    }
}

#[track_caller]
pub fn json_file(path: impl AsRef<Path>) -> Value {
    parse_json(&read_text(path.as_ref()))
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(parse_json).collect()
}

#[track_caller]
pub fn json_lines_file(path: impl AsRef<Path>) -> Vec<Value> {
    json_lines(&read_text(path.as_ref()))
}

pub fn from<T: DeserializeOwned>(value: &Value) -> T {
    T::deserialize(value).unwrap_or_else(|error| panic!("cannot deserialize {value}: {error}"))
}

pub fn score_path(path: impl AsRef<Path>) -> ScoredRun {
    score_path_with(path, &[])
}

/// Imports and scores `path`, joined with `joined_paths` as by `--with`.
pub fn score_path_with(path: impl AsRef<Path>, joined_paths: &[PathBuf]) -> ScoredRun {
    let options = ImportOptions { joined_paths: joined_paths.into(), ..ImportOptions::default() };
    let run = import::load(&[path], &options).unwrap();
    ScoredRun::new(Arc::new(run), Arc::default(), None)
}

/// Encodes an opaque image of uniform `gray_level`.
pub fn create_png(width: u32, height: u32, gray_level: u8) -> Vec<u8> {
    let pixel = Rgba([gray_level, gray_level, gray_level, u8::MAX]);
    encode_png(&RgbaImage::from_pixel(width, height, pixel)).unwrap()
}

pub fn base64(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(bytes)
}

#[derive(Debug)]
pub struct CommandOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Runs `command` to completion with `stdin` as its input. `command` cannot be run again.
    ///
    /// Panics if the process is killed by a signal or exceeds `COMMAND_TIMEOUT`.
    #[track_caller]
    pub fn capture(command: &mut Command, stdin: &[u8]) -> Self {
        let program = command.get_program().display().to_string();
        let output = assert_cmd::Command::from_std(mem::replace(command, Command::new("")))
            .write_stdin(stdin)
            .timeout(COMMAND_TIMEOUT)
            .output()
            .unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        let Some(status) = output.status.code() else {
            panic!("{program} crashed or timed out ({}): {stderr}", output.status);
        };
        Self { status, stdout, stderr }
    }

    /// Parses standard output, whatever the exit status.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}): {self:#?}"),
        }
    }

    #[track_caller]
    pub fn assert_success(&self) -> &Self {
        assert_eq!(self.status, 0, "exit status; stderr: {}", self.stderr);
        self
    }

    #[track_caller]
    pub fn assert_failure(&self, expected_status: i32, expected_message: &str) -> &Self {
        assert_eq!(self.status, expected_status, "exit status; stderr: {}", self.stderr);
        assert!(
            self.stderr.contains(expected_message),
            "expected {expected_message:?} in stderr, got: {}",
            self.stderr
        );
        self
    }
}

/// A temporary working directory. Its `.data` subdirectory is tapscope's data directory.
pub struct TestDirectory(tempfile::TempDir);

impl TestDirectory {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        dunce::canonicalize(self.0.path()).unwrap().join(name)
    }

    /// Writes a file, creating its parent directories, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_lines(&self, name: &str, lines: &[Value]) -> PathBuf {
        self.write(name, lines.iter().map(|line| format!("{line}\n")).collect::<String>())
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        read_text(&self.path(name))
    }

    /// Builds a command that runs `program` in this directory, without vendor credentials.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("TAPSCOPE_DATA_DIR", self.path(".data"));
        for (name, _) in env::vars() {
            if REMOVED_VARIABLE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command
    }

    /// Builds a tapscope command. `arguments` is split on whitespace, with no quoting.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments.split_whitespace());
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &str) -> CommandOutput {
        CommandOutput::capture(&mut self.command(arguments), b"")
    }
}

/// Polls `condition`, and panics with `description` if it stays false.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    for _ in 0..MAX_POLL_COUNT {
        if condition() {
            return;
        }
        thread::sleep(POLL_INTERVAL);
    }
    panic!("timed out waiting for: {description}");
}
