//! Sends an input to the device, or plans it for a dry run, and prints the result.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::DeviceSelector;
use crate::{
    cli::{
        error::CommandFailed,
        output::{Output, print_message},
    },
    device::{
        self, ConfirmationReason, DeviceError, DevicePoint, ElementSource, Input, InputPlan,
        InputRecording, InputReport, InputRequest, InputSource, SendResult,
    },
    geometry::{Size, format_point, format_points},
    trace::Recorder,
};

#[derive(clap::Args)]
pub struct SendArguments {
    /// Print the device pixel and the command, and send nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Send even if the screen no longer matches the screenshot, or the screenshot is missing
    #[arg(long = "yes")]
    pub is_confirmed: bool,
    /// Read the screen's elements first, to name the touched one and to detect a change on a
    /// secure screen
    #[arg(long = "elements")]
    read_elements: bool,
    /// Record the input as a step of the run in this directory
    #[arg(long = "record", value_name = "DIR")]
    record_directory: Option<PathBuf>,
}

impl SendArguments {
    pub fn recorder(&self) -> Option<Recorder> {
        Some(Recorder { directory: self.record_directory.clone()? })
    }

    pub fn element_source(&self) -> ElementSource {
        if self.read_elements { ElementSource::Dump } else { ElementSource::None }
    }

    /// Sends an `input` that refers to no screenshot.
    pub fn send_input(
        &self,
        selector: DeviceSelector,
        input: Input,
        output: &mut Output,
    ) -> Result<()> {
        let build_request =
            |screen_size| Ok(InputRequest::new(input, InputSource::Size(screen_size), None));
        self.send_request(selector, build_request, output)
    }

    /// Sends the request that `build_request` returns for the size of the device's screen.
    pub fn send_request(
        &self,
        selector: DeviceSelector,
        build_request: impl FnOnce(Size) -> Result<InputRequest>,
        output: &mut Output,
    ) -> Result<()> {
        let device = match selector.open_device() {
            Ok(device) => device,
            // A malformed server address is invalid input, not a refusal.
            Err(error @ DeviceError::Address(_)) => bail!(error),
            Err(error) => return print_report(&InputReport::from_failure(error), output),
        };
        let screen_size = match device.read_display() {
            Ok(display) => display.size,
            Err(error) => return print_report(&InputReport::from_failure(error), output),
        };
        let mut request = build_request(screen_size)?;
        if self.is_confirmed {
            request.confirm();
        }
        request.elements = self.element_source();
        if self.dry_run {
            return match request.plan_for(&*device, screen_size) {
                Ok(plan) => print_dry_run(&request, &plan, output),
                Err(plan_error) => print_report(&InputReport::from_failure(plan_error), output),
            };
        }
        let report = match device::send(&*device, &request) {
            SendResult::Done(report) => *report,
            SendResult::NeedsConfirmation(held) => InputReport::from_failure(held.reason),
        };
        if let Some(recorder) = self.recorder()
            && let Err(error) = InputRecording::new(recorder).append(&request.input, &report)
        {
            print_message(format_args!("the input was not recorded: {error}"));
        }
        print_report(&report, output)
    }
}

/// Returns the reason for which `request` needs confirmation whatever the screen shows, if any.
fn find_unconditional_confirmation(request: &InputRequest) -> Option<ConfirmationReason> {
    // With no capture, a check that depends on the screen reports a secure screen.
    request.check_screen(None).err().filter(|reason| *reason != ConfirmationReason::SecureScreen)
}

fn print_dry_run(request: &InputRequest, plan: &InputPlan, output: &mut Output) -> Result<()> {
    if let Some(reason) = find_unconditional_confirmation(request) {
        print_message(format_args!("{reason}; without --dry-run, this input needs --yes"));
    }
    let json = json!({
        "sent": serialize_first_point(plan),
        "outcome": null,
        "dry_run": true,
        "command": plan.command(),
    });
    output.print_result(&json, |output| {
        output.print_fields([
            ("device pixel", format_points(&plan.points, 0)),
            ("command", plan.command()),
            ("outcome", "nothing was sent".into()),
        ])
    })
}

/// Prints `report`, then fails if the input was refused or its outcome is unknown.
fn print_report(report: &InputReport, output: &mut Output) -> Result<()> {
    let plan = report.plan.as_ref();
    let command = plan.map(InputPlan::command);
    let landing_point = report.landing.as_ref().map(|landing| landing.point);
    let element_label = report.element_label();
    let failure = report.failure.clone().map(CommandFailed::from);
    let json = json!({
        "sent": plan.map(serialize_first_point),
        "executed": landing_point.map(DevicePoint::to_array),
        "outcome": report.outcome,
        "command": command,
        "element": element_label,
        "changed": report.diff.areas,
        "reason": failure.as_ref().map(ToString::to_string),
    });
    output.print_result(&json, |output| {
        output.print_fields([
            ("device pixel", plan.map_or_default(|plan| format_points(&plan.points, 0))),
            ("command", command.unwrap_or_default()),
            ("landed at", landing_point.map_or_default(|point| format_point(point, 1))),
            ("element", element_label.unwrap_or_default()),
            ("outcome", report.outcome.label().into()),
        ])
    })?;
    match failure {
        Some(failure) => Err(failure.into()),
        None => Ok(()),
    }
}

/// The first touched pixel as a pair of integers, or null.
fn serialize_first_point(plan: &InputPlan) -> Value {
    json!(plan.points.first().map(|point| point.cast::<u32>()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        action::Gesture,
        geometry::Point,
        support::{DecodedImage, encode_png},
    };

    fn create_request(source: InputSource) -> InputRequest {
        InputRequest::new(Input::press(Gesture::Tap, Point::new(1.0, 1.0)), source, None)
    }

    fn create_request_without_screenshot() -> InputRequest {
        let size = "100x200".parse().unwrap();
        create_request(InputSource::Step { size, image: None, markers: Vec::new() })
    }

    #[test]
    fn dry_run_detects_a_missing_screenshot() {
        let actual = find_unconditional_confirmation(&create_request_without_screenshot());
        assert_eq!(actual, Some(ConfirmationReason::MissingScreenshot));
    }

    #[test]
    fn confirmed_dry_run_has_no_warning() {
        let mut request = create_request_without_screenshot();
        request.confirm();
        assert_eq!(find_unconditional_confirmation(&request), None);
    }

    #[test]
    fn dry_run_with_a_screenshot_has_no_warning() {
        let png = encode_png(&image::RgbaImage::new(4, 4)).unwrap();
        let screenshot = Arc::new(DecodedImage::new(&png).unwrap());
        let request = create_request(InputSource::Screenshot(screenshot));
        assert_eq!(find_unconditional_confirmation(&request), None);
    }
}
