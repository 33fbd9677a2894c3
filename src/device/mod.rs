//! Sends input to a device, after checking that its screen still matches the screenshot.
//!
//! A backend implements [`Device`] and [`DeviceProvider`]. The safety checks in [`send`] are the
//! same for every backend. Every call has a timeout, and input is never retried.

mod action_input;
mod adb;
mod address;
pub mod aiden;
mod backend;
mod cdp;
mod element_tree;
mod error;
mod fake;
mod input;
mod keys;
mod live;
mod plan;
mod provider;
mod recording;
mod registry;
mod report;
mod request;
mod screen_pair;
mod send;
mod staleness;

pub use action_input::ActionFrame;
pub use adb::{AdbDevice, AdbError, AdbProvider, AdbServer, DeviceEntry};
pub use address::DeviceAddress;
pub use backend::{
    Capture, Device, DeviceInfo, Display, Landing, PointerKind, SettleTiming, VideoStream,
};
pub use cdp::{CdpError, CdpProvider};
pub use element_tree::{ElementNode, ElementTree};
pub use error::{Capability, DeviceError, InjectError, InputFailure};
pub use fake::{FakeCall, FakeDevice, FakeFailure, FakeProvider};
pub use input::{Input, InputEvent, MouseButton, TouchPhase};
pub use keys::{Key, KeyChord, Modifier, NamedKey, UnknownKey};
pub use live::{LiveImage, LiveImageKind, stream_live_images};
pub use plan::{DeviceInputEvent, DevicePoint, InputPlan, PlanError};
pub use provider::{DeviceProvider, ListedDevice, select_device};
pub use recording::InputRecording;
pub use registry::DeviceRegistry;
pub use report::{InputOutcome, InputReport};
pub use request::{ConfirmationReason, ElementSource, InputRequest, InputSource, ScreenshotLayout};
pub use screen_pair::{MarkedScreen, ScreenDifference, ScreenPair};
pub use send::{CheckedScreen, HeldInput, SendResult, check_screen, send};
