//! The subcommands that only read: `list`, `capture`, `elements` and `touch`.

use std::{iter, panic, path::PathBuf, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::output::{Output, TableAlignment, print_message},
    device::{Device, DeviceError, DeviceInfo, DeviceProvider, ListedDevice},
    geometry::{Size, format_point},
    support::{
        CancellationToken,
        file::{OverwritePolicy, write_atomically},
    },
};

const READ_ELEMENTS_TIMEOUT: Duration = Duration::from_secs(15);

/// A row of `device list`. The optional fields are `None` if the device cannot be read.
#[derive(Serialize)]
struct DeviceRow<'a> {
    serial: &'a str,
    state: &'a str,
    model: Option<String>,
    size: Option<Size>,
    rotation: Option<u8>,
}

impl<'a> DeviceRow<'a> {
    fn new(listed: &'a ListedDevice, info: Option<DeviceInfo>) -> Self {
        let display = info.as_ref().map(|info| info.display);
        Self {
            serial: listed.serial(),
            state: &listed.state,
            model: info.map(|info| info.model),
            size: display.map(|display| display.size),
            rotation: display.map(|display| display.rotation),
        }
    }

    fn format_cells(&self) -> [String; 5] {
        [
            self.serial.into(),
            self.state.into(),
            self.model.clone().unwrap_or_default(),
            self.size.map_or_default(|size| size.to_string()),
            self.rotation.map_or_default(|rotation| rotation.to_string()),
        ]
    }
}

pub fn print_devices(provider: &dyn DeviceProvider, output: &mut Output) -> Result<()> {
    let devices = provider.list_devices()?;
    if devices.is_empty() {
        print_message(DeviceError::NoDevice);
    }
    devices.iter().filter_map(|listed| listed.error.as_ref()).for_each(print_message);
    // One thread for each device, so that the timeouts of unresponsive ones overlap.
    let rows: Vec<_> = thread::scope(|scope| {
        let handles: Vec<_> = (devices.iter())
            .map(|listed| scope.spawn(move || DeviceRow::new(listed, read_device_info(listed))))
            .collect();
        (handles.into_iter())
            .map(|handle| handle.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
            .collect()
    });
    output.print_result(&rows, |output| {
        let header = ["Serial", "State", "Model", "Size", "Rotation"].map(String::from);
        let cells = rows.iter().map(DeviceRow::format_cells);
        output.print_table(iter::once(header).chain(cells), TableAlignment::RightFrom(3))
    })
}

/// Returns `None` for an unusable device, and prints the error if a usable one cannot be read.
fn read_device_info(listed: &ListedDevice) -> Option<DeviceInfo> {
    if listed.error.is_some() {
        return None;
    }
    let result = listed.device.read_info();
    result.inspect_err(|error| print_message(format_args!("{}: {error}", listed.serial()))).ok()
}

pub fn print_elements(device: &dyn Device, output: &mut Output) -> Result<()> {
    let elements = device.read_elements(READ_ELEMENTS_TIMEOUT)?.to_elements();
    output.print_result(&elements, |output| {
        let header = ["Element", "Id", "Center"].map(String::from);
        let rows = elements.iter().map(|element| {
            [element.label(), element.id.clone(), format_point(element.bounds.center(), 0)]
        });
        output.print_table(iter::once(header).chain(rows), TableAlignment::RightFrom(2))
    })
}

pub fn print_touch(device: &dyn Device, output: &mut Output) -> Result<()> {
    print_message("touch the screen with a finger");
    let point = device.read_touch(&CancellationToken::new())?.context("no touch was read")?;
    output.print_result(&json!({"touched": point.to_array()}), |output| {
        output.print_fields([("device pixel", format_point(point, 1))])
    })
}

#[derive(clap::Args)]
pub struct CaptureArguments {
    /// The PNG file to write
    #[arg(short, long = "output", value_name = "FILE")]
    output_path: PathBuf,
    /// Overwrite the file if it exists
    #[arg(long)]
    force: bool,
}

impl CaptureArguments {
    pub fn run(self, device: &dyn Device, output: &mut Output) -> Result<()> {
        let path = self.output_path.display();
        ensure!(
            self.force || !self.output_path.exists(),
            "{path}: the file exists; choose another name, or pass --force"
        );
        let display = device.read_display()?;
        let capture = device.capture(&display)?;
        let overwrite_policy = OverwritePolicy::from_force_flag(self.force);
        write_atomically(&self.output_path, overwrite_policy, |file| {
            file.write_all(&capture.to_png()?)
        })
        .with_context(|| path.to_string())?;
        if capture.is_black() {
            print_message("the capture is black: the screen is off, or its app forbids captures");
        }
        let size = capture.decoded.size();
        let rotation = display.rotation;
        output.print_result(&json!({"size": size, "rotation": rotation}), |output| {
            output.print_line(format_args!("Wrote {size} at rotation {rotation} to {path}"))
        })
    }
}
