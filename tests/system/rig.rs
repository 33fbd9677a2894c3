//! Runs tests inside the rigs of `tools/rig`.
//!
//! A device test re-executes itself under `with-device`, in a network namespace whose only adb
//! server is the rig's. It can therefore never reach a real device.

use std::{
    env, fs,
    io::ErrorKind,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use serde_json::Value;

use crate::support::{self, CommandOutput, TestDirectory};

pub const OLDEST_SDK: u32 = 28;
pub const NEWEST_SDK: u32 = 36;

pub fn rig_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tools/rig").join(name)
}

/// Runs `test` on the newest Android SDK level.
pub fn run_on_newest_sdk(test: fn(&Rig)) {
    run_in_rig(&[NEWEST_SDK], &[], test);
}

/// Runs `test` on the oldest and on the newest Android SDK level.
pub fn run_on_each_sdk(test: fn(&Rig)) {
    run_with_extra_devices(&[], test);
}

/// Like [`run_on_each_sdk`], with the additional devices that `RIG_EXTRA` accepts.
pub fn run_with_extra_devices(extra_devices: &[&str], test: fn(&Rig)) {
    run_in_rig(&[OLDEST_SDK, NEWEST_SDK], extra_devices, test);
}

fn run_in_rig(sdk_levels: &[u32], extra_devices: &[&str], test: fn(&Rig)) {
    let is_inside_rig = env::var_os("RIG_SERIAL").is_some();
    if is_inside_rig {
        test(&Rig::from_environment());
        return;
    }
    // libtest names each test's thread after the test.
    let test_name = thread::current().name().unwrap().to_owned();
    for sdk in sdk_levels {
        let state_directory = TestDirectory::new();
        state_directory.write("sdk", sdk.to_string());
        let mut command = Command::new(rig_path("with-device"));
        command
            .arg(env::current_exe().unwrap())
            .args(["--include-ignored", "--exact", &test_name])
            .env("RIG_STATE", state_directory.path(""))
            .env("RIG_EXTRA", extra_devices.join(","));
        let CommandOutput { status, stdout, stderr } = CommandOutput::capture(&mut command, b"");
        assert_eq!(status, 0, "exit status on SDK {sdk}:\n{stdout}\n{stderr}");
        assert!(stdout.contains(" 1 passed"), "{test_name} did not run on SDK {sdk}:\n{stdout}");
    }
}

/// The simulated device. `tools/rig/README.md` lists its state files.
pub struct Rig {
    pub sdk: u32,
    pub directory: TestDirectory,
    state_directory: PathBuf,
}

impl Rig {
    fn from_environment() -> Self {
        let state_directory = PathBuf::from(env::var_os("RIG_STATE").unwrap());
        let sdk = fs::read_to_string(state_directory.join("sdk")).unwrap().trim().parse().unwrap();
        Self { sdk, directory: TestDirectory::new(), state_directory }
    }

    pub fn set_state(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.state_directory.join(name), content).unwrap();
    }

    pub fn clear_state(&self, name: &str) {
        fs::remove_file(self.state_directory.join(name)).unwrap();
    }

    /// Whether `screenrecord` or `getevent`, as `command` names it, is streaming.
    pub fn is_running(&self, command: &str) -> bool {
        let lock_file = fs::File::open(self.state_directory.join(format!("{command}.lock")));
        lock_file.is_ok_and(|file| file.try_lock().is_err())
    }

    pub fn read_log(&self, name: &str) -> Vec<Value> {
        match fs::read_to_string(self.state_directory.join(name)) {
            Ok(text) => support::json_lines(&text),
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => panic!("cannot read {name}: {error}"),
        }
    }

    /// Returns the field `key` of each completed `input` command's log entry.
    pub fn read_input_field(&self, key: &str) -> Vec<Value> {
        self.read_log("input.log").iter().map(|entry| entry[key].clone()).collect()
    }

    /// Returns the arguments of each completed `input` command.
    pub fn read_inputs(&self) -> Vec<String> {
        self.read_input_field("argv").iter().map(join_arguments).collect()
    }

    /// Returns each command line that the device has started, whether or not it completed.
    pub fn read_commands(&self) -> Vec<String> {
        self.read_log("commands.log").iter().map(join_arguments).collect()
    }

    pub fn count_commands(&self, prefix: &str) -> usize {
        self.read_commands().iter().filter(|command| command.starts_with(prefix)).count()
    }

    #[track_caller]
    pub fn assert_no_input(&self) {
        assert_eq!(self.read_inputs(), Vec::<String>::new(), "inputs sent to the device");
    }

    /// Runs `tapscope device ARGUMENTS --json`.
    #[track_caller]
    pub fn run_device(&self, arguments: &str) -> CommandOutput {
        self.directory.run(&format!("device {arguments} --json"))
    }

    /// Saves the current screen as `home.png` in the test directory.
    #[track_caller]
    pub fn capture_home_screen(&self) {
        self.run_device("capture -o home.png").assert_success();
    }
}

fn join_arguments(arguments: &Value) -> String {
    support::from::<Vec<String>>(arguments).join(" ")
}
