//! Runs shell commands on a device, with an exit status and a timeout.

use std::{sync::mpsc, thread, time::Duration};

use adb_client::{ADBDeviceExt, RustADBError, server_device::ADBServerDevice};

use super::{AdbDevice, AdbError};
use crate::device::DeviceError;

/// How much longer the host waits than the device's `timeout` command does.
const HOST_TIMEOUT_MARGIN: Duration = Duration::from_secs(2);
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// Precedes the exit status on standard error, since adb_client discards the real one.
const STATUS_PREFIX: &str = "tapscope-status=";

const STATUS_TIMEOUT: u8 = 124;
pub(super) const STATUS_SIGKILL: u8 = 137;
const STATUS_SIGALRM: u8 = 142;
const STATUS_SIGTERM: u8 = 143;

pub(super) struct ShellOutput {
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub status: u8,
}

impl ShellOutput {
    /// Whether `timeout` or a signal ended the script.
    pub fn was_terminated(&self) -> bool {
        matches!(self.status, STATUS_TIMEOUT | STATUS_SIGKILL | STATUS_SIGALRM | STATUS_SIGTERM)
    }
}

/// Runs a blocking `call` on a thread, which is detached if `timeout` expires.
pub(super) fn run_with_timeout<T: Send + 'static>(
    timeout: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T, DeviceError> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        if sender.send(call()).is_err() {
            tracing::debug!("adb call returned after its timeout");
        }
    });
    receiver.recv_timeout(timeout).map_err(|_| DeviceError::Timeout(timeout))
}

impl AdbDevice {
    /// Runs `script`, which must limit itself to `timeout`. It is not logged: it can hold typed text.
    pub(super) fn run_script(
        &self,
        script: &str,
        timeout: Duration,
    ) -> Result<ShellOutput, DeviceError> {
        let script = format!("{script}; echo \"{STATUS_PREFIX}$?\" >&2");
        let device = self.clone();
        Ok(run_with_timeout(timeout + HOST_TIMEOUT_MARGIN, move || device.execute(&script))??)
    }

    fn execute(self, script: &str) -> Result<ShellOutput, AdbError> {
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let connection = ADBServerDevice::new(self.serial, Some(self.server.0));
        let result = connection.shell_command(script, Some(&mut stdout), Some(&mut stderr));
        if let Some((stderr, status)) = String::from_utf8_lossy(&stderr).rsplit_once(STATUS_PREFIX)
            && let Ok(status) = status.trim().parse()
        {
            return Ok(ShellOutput { stdout, stderr: stderr.trim().into(), status });
        }
        Err(match result {
            Err(RustADBError::ADBRequestFailed(message)) => AdbError::RequestRejected {
                message: message.lines().next().unwrap_or_default().into(),
            },
            Err(error) => AdbError::ConnectionLost { message: error.to_string() },
            Ok(_) => AdbError::ConnectionLost { message: "the connection closed".into() },
        })
    }

    /// Runs one read-only command.
    pub(super) fn query(
        &self,
        command: &str,
        timeout: Duration,
    ) -> Result<ShellOutput, DeviceError> {
        let _span = tracing::trace_span!("adb_query", serial = self.serial, command).entered();
        let output =
            self.run_script(&format!("timeout {} {command}", timeout.as_secs()), timeout)?;
        if output.was_terminated() {
            return Err(AdbError::CommandTimeout { command: command.into(), timeout }.into());
        }
        Ok(output)
    }

    pub(super) fn query_text(&self, command: &str) -> Result<String, DeviceError> {
        Ok(String::from_utf8_lossy(&self.query(command, QUERY_TIMEOUT)?.stdout).trim().into())
    }
}
