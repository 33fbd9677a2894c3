//! The Android backend, which runs shell commands through the adb server.

mod capture;
mod display;
mod error;
mod getevent;
mod h264;
mod input;
mod keys;
mod raw_capture;
mod server;
mod shell;
mod stream;
mod touch;
mod video;

use std::time::Duration;

pub use error::AdbError;
pub use server::{AdbProvider, AdbServer, DeviceEntry};

use super::{
    Capture, Device, DeviceError, DeviceInfo, DeviceInputEvent, DevicePoint, Display, ElementNode,
    ElementTree, InjectError, Landing, PlanError, VideoStream,
};
use crate::{
    import::{UiautomatorNode, parse_uiautomator_nodes},
    support::CancellationToken,
};

/// One device of an adb server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AdbDevice {
    pub server: AdbServer,
    pub serial: String,
}

impl Device for AdbDevice {
    fn serial(&self) -> &str {
        &self.serial
    }

    fn read_info(&self) -> Result<DeviceInfo, DeviceError> {
        let model = self.query_text("getprop ro.product.model")?;
        Ok(DeviceInfo { model, display: self.read_display()? })
    }

    fn read_display(&self) -> Result<Display, DeviceError> {
        if let Some(display) = Display::from_dumpsys(&self.query_text("dumpsys display")?) {
            return Ok(display);
        }
        let display = Display::from_viewport(&self.query_text("dumpsys input")?);
        Ok(display.ok_or(AdbError::DisplayUnavailable)?)
    }

    fn capture(&self, display: &Display) -> Result<Capture, DeviceError> {
        self.capture_fastest(display)
    }

    fn open_video(&self, display: &Display) -> Result<Box<dyn VideoStream>, DeviceError> {
        Ok(Box::new(video::ScreenRecording::start(self, display)?))
    }

    fn read_touch(
        &self,
        cancellation: &CancellationToken,
    ) -> Result<Option<DevicePoint>, DeviceError> {
        touch::wait_for_touch(self, cancellation)
    }

    fn read_elements(&self, timeout: Duration) -> Result<ElementTree, DeviceError> {
        // A failed dump exits with 0 and leaves the old file, so each dump has a unique file.
        let path = format!("/data/local/tmp/tapscope-{:08x}.xml", fastrand::u32(..));
        // `timeout 0` would disable the limit.
        let seconds = timeout.as_secs().max(1);
        let script = format!(
            "timeout {seconds} uiautomator dump {path} >&2; cat {path} 2>/dev/null; rm -f {path}"
        );
        let output = self.run_script(&script, Duration::from_secs(seconds))?;
        let to_node = |UiautomatorNode { element, depth, attributes }| ElementNode {
            element,
            depth,
            attributes,
        };
        parse_uiautomator_nodes(&String::from_utf8_lossy(&output.stdout))
            .map(|nodes| ElementTree { nodes: nodes.into_iter().map(to_node).collect() })
            .map_err(|error| {
                let stderr = &output.stderr;
                DeviceError::Adb(if stderr.contains("idle state") {
                    AdbError::DumpNotIdle
                } else if stderr.contains("null root") {
                    AdbError::DumpNoWindow
                } else if stderr.contains("already registered") || stderr.contains("Killed") {
                    AdbError::DumpKilled
                } else if output.stdout.is_empty() {
                    AdbError::DumpIncomplete
                } else {
                    AdbError::DumpInvalid { message: error.to_string() }
                })
            })
    }

    fn describe_commands(&self, events: &[DeviceInputEvent]) -> Result<Vec<String>, PlanError> {
        input::format_commands(events)
    }

    fn inject(&self, events: &[DeviceInputEvent]) -> Result<Option<Landing>, InjectError> {
        input::inject_events(self, events).map(|()| None)
    }
}
