//! `tapscope device`.

mod input;
mod inspect;
mod replay;
mod send;

use std::sync::Arc;

use anyhow::Result;

use self::{
    input::{KeyArguments, SwipeArguments, TapArguments, TypeArguments},
    inspect::CaptureArguments,
    replay::ReplayArguments,
};
use super::output::{Output, print_message};
use crate::app::Notice;
use crate::device::{Device, DeviceAddress, DeviceError, DeviceProvider};

#[derive(clap::Args)]
pub struct DeviceArguments {
    /// An Android device's serial; by default ANDROID_SERIAL, or the only device
    #[arg(short, long, global = true)]
    serial: Option<String>,
    /// The device: adb:SERIAL, aiden:URL, or cdp:URL with a browser's debugging address
    #[arg(long, value_name = "DEVICE", global = true, conflicts_with = "serial")]
    device: Option<DeviceAddress>,
    #[command(subcommand)]
    command: DeviceCommand,
}

#[derive(clap::Subcommand)]
enum DeviceCommand {
    /// List the devices, or the tabs of a browser
    List,
    /// Connect to a wireless device
    Connect {
        /// The device's host and port
        address: String,
    },
    /// Pair with a wireless device that runs Android 11 or later
    Pair {
        /// The host and port that the pairing dialog shows
        address: String,
        /// The pairing code
        code: String,
    },
    /// Wait for a finger on the screen, and print where it touched
    Touch,
    /// Save a screenshot as a PNG
    Capture(CaptureArguments),
    /// List the elements on the screen
    Elements,
    /// Tap a predicted point
    Tap(TapArguments),
    /// Swipe between two predicted points
    Swipe(SwipeArguments),
    /// Type text
    Type(TypeArguments),
    /// Press a key
    Key(KeyArguments),
    /// Replay a step, a range of steps or an episode
    Replay(ReplayArguments),
}

/// Opens the selected device on demand, so that a command can validate its arguments first.
#[derive(Clone, Copy)]
struct DeviceSelector<'a> {
    provider: &'a dyn DeviceProvider,
    serial: Option<&'a str>,
}

impl DeviceSelector<'_> {
    fn open_device(self) -> Result<Arc<dyn Device>, DeviceError> {
        self.provider.open_device(self.serial)
    }
}

impl DeviceArguments {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let address = self.device.unwrap_or(DeviceAddress::Adb { serial: self.serial });
        let provider = &*address.create_provider();
        let selector = DeviceSelector { provider, serial: address.adb_serial() };
        match self.command {
            DeviceCommand::List => inspect::print_devices(provider, output),
            DeviceCommand::Connect { address } => {
                provider.connect(&address)?;
                inspect::print_devices(provider, output)
            }
            DeviceCommand::Pair { address, code } => {
                provider.pair(&address, &code)?;
                print_message(Notice::Paired(address));
                inspect::print_devices(provider, output)
            }
            DeviceCommand::Touch => inspect::print_touch(&*selector.open_device()?, output),
            DeviceCommand::Capture(arguments) => arguments.run(&*selector.open_device()?, output),
            DeviceCommand::Elements => inspect::print_elements(&*selector.open_device()?, output),
            DeviceCommand::Tap(arguments) => arguments.run(selector, output),
            DeviceCommand::Swipe(arguments) => arguments.run(selector, output),
            DeviceCommand::Type(arguments) => arguments.run(selector, output),
            DeviceCommand::Key(arguments) => arguments.run(selector, output),
            DeviceCommand::Replay(arguments) => arguments.run(selector, output),
        }
    }
}
