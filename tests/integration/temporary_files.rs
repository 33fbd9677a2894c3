//! No way of ending a command or an export leaves a temporary file behind.

use std::{fs, path::Path};

use tapscope::{
    export::{ExportOptions, export},
    import::DEMO,
    support::{CancellationToken, file::OverwritePolicy},
};

use crate::support::{TestDirectory, score_path};

fn list_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn cancelled_trace_export_leaves_nothing() {
    let (directory, cancel) = (TestDirectory::new(), CancellationToken::new());
    cancel.cancel();
    let options = ExportOptions { cancellation: cancel, ..ExportOptions::default() };
    export(&score_path(DEMO), &[0], &directory.path("out.jsonl"), OverwritePolicy::Deny, &options)
        .unwrap_err();
    assert_eq!(list_names(&directory.path("")), [""; 0]);
}

#[test]
fn failed_trace_export_leaves_no_image_directory() {
    let directory = TestDirectory::new();
    fs::create_dir(directory.path("out.jsonl")).unwrap();
    directory.run("export --demo -o out.jsonl --force").assert_failure(2, "out.jsonl");
    assert_eq!(list_names(&directory.path("")), ["out.jsonl"]);
}

#[test]
fn failed_trace_export_keeps_the_earlier_images() {
    let directory = TestDirectory::new();
    assert_eq!(directory.run("export --demo --step 1 -o out.jsonl").status, 0);
    let expected = list_names(&directory.path("out_images"));
    fs::remove_file(directory.path("out.jsonl")).unwrap();
    fs::create_dir(directory.path("out.jsonl")).unwrap();
    directory.run("export --demo -o out.jsonl --force").assert_failure(2, "out.jsonl");
    assert_eq!(list_names(&directory.path("out_images")), expected);
}

#[cfg(unix)]
mod unix {
    use std::{
        io::Read,
        os::unix::process::ExitStatusExt,
        process::{Child, Command, Stdio},
    };

    use serde_json::json;

    use super::*;
    use crate::support::{BINARY, create_png, wait_until};

    fn spawn_with_temporary_directory(directory: &TestDirectory, mut command: Command) -> Child {
        fs::create_dir(directory.path("tmp")).unwrap();
        command
            .env("TMPDIR", directory.path("tmp"))
            .env_remove("DISPLAY")
            .env_remove("WAYLAND_DISPLAY");
        command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    }

    /// Starts `command` on an archive whose output overflows the pipe, and waits until it writes.
    fn spawn_blocked_on_output(directory: &TestDirectory, mut command: Command) -> Child {
        let mut archive = zip::ZipWriter::new(fs::File::create(directory.path("run.zip")).unwrap());
        archive.start_file("run.jsonl", zip::write::SimpleFileOptions::default()).unwrap();
        let line = json!({"size": [9, 9], "executed": [1, 1]}).to_string() + "\n";
        std::io::Write::write_all(&mut archive, line.repeat(10_000).as_bytes()).unwrap();
        archive.finish().unwrap();
        command.args(["score", "run.zip", "--each", "--json"]);
        let mut child = spawn_with_temporary_directory(directory, command);
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        assert_eq!(list_names(&directory.path("tmp")).len(), 1);
        child
    }

    fn send_signal(child: &Child, signal: i32) {
        // SAFETY: the call takes no pointer, and the child has not been reaped.
        assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
    }

    /// The binary, with `signal` set to `disposition` whatever the test runner inherited.
    fn build_command(
        directory: &TestDirectory,
        signal: i32,
        disposition: libc::sighandler_t,
    ) -> Command {
        let mut command = directory.program(BINARY);
        // SAFETY: `signal` is async-signal-safe.
        unsafe {
            std::os::unix::process::CommandExt::pre_exec(&mut command, move || {
                libc::signal(signal, disposition);
                Ok(())
            });
        }
        command
    }

    #[test]
    fn signal_removes_the_unpacked_archive() {
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            let directory = TestDirectory::new();
            let command = build_command(&directory, signal, libc::SIG_DFL);
            let mut child = spawn_blocked_on_output(&directory, command);
            send_signal(&child, signal);
            assert_eq!(child.wait().unwrap().signal(), Some(signal));
            assert_eq!(list_names(&directory.path("tmp")), [""; 0], "signal {signal}");
        }
    }

    #[test]
    fn ignored_hangup_stays_ignored() {
        let directory = TestDirectory::new();
        let command = build_command(&directory, libc::SIGHUP, libc::SIG_IGN);
        let child = spawn_blocked_on_output(&directory, command);
        send_signal(&child, libc::SIGHUP);
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(0));
    }

    #[test]
    fn closed_pipe_removes_the_unpacked_archive() {
        let directory = TestDirectory::new();
        let mut child = spawn_blocked_on_output(&directory, directory.program(BINARY));
        drop(child.stdout.take());
        assert_eq!(child.wait().unwrap().code(), Some(0));
        assert_eq!(list_names(&directory.path("tmp")), [""; 0]);
    }

    #[test]
    fn normal_exit_removes_the_unpacked_archive() {
        let commands = [
            "score --demo",
            "score --demo --min-hit-rate 1",
            "export --demo -o out.csv",
            "export --demo --step 999 -o out.csv",
            "--demo",
        ];
        for arguments in commands {
            let directory = TestDirectory::new();
            let child = spawn_with_temporary_directory(&directory, directory.command(arguments));
            child.wait_with_output().unwrap();
            assert_eq!(list_names(&directory.path("tmp")), [""; 0], "{arguments}");
        }
    }

    #[test]
    fn interrupted_trace_export_leaves_nothing() {
        let directory = TestDirectory::new();
        let lines: Vec<_> = (0..2000)
            .map(|index| {
                directory.write(
                    &format!("{index}.png"),
                    create_png(1 + index / 250, 1, (index % 250) as u8),
                );
                json!({"image": format!("{index}.png"), "executed": [0, 0]})
            })
            .collect();
        directory.write_lines("run.jsonl", &lines);
        fs::create_dir(directory.path("out")).unwrap();
        let mut command = build_command(&directory, libc::SIGINT, libc::SIG_DFL);
        command.args(["export", "run.jsonl", "-o", "out/run.jsonl"]);
        let mut child = spawn_with_temporary_directory(&directory, command);
        wait_until("the export starts", || !list_names(&directory.path("out")).is_empty());
        send_signal(&child, libc::SIGINT);
        child.wait().unwrap();
        // The export may win the race with the signal, and then it must be complete.
        let names = list_names(&directory.path("out"));
        assert!(names.is_empty() || names == ["run.jsonl", "run_images"], "{names:?}");
    }
}
