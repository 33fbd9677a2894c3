//! The connected devices, the live view, and the arming interlock.

mod polling;
mod replaying;
mod sending;
mod step_screen;

use std::{sync::Arc, thread, time::Duration};

pub use replaying::FinishedReplay;
use secrecy::ExposeSecret;
pub use sending::{SendConfirmation, SendOrigin};
pub use step_screen::LiveComparison;

use self::{
    polling::LatestImage,
    sending::{FinishedSend, PendingSend},
    step_screen::ComparedScreens,
};
use super::{
    Application, CaseChoice, DeviceCommand, Event, Notice, TaskKind,
    document::NewImage,
    tasks::{TaskContext, TaskGuard, TaskMessage},
    workflow::{PointChoice, SendOptions},
};
use crate::{
    device::{
        Device, DeviceError, DeviceInfo, DeviceProvider, ElementTree, InputRecording, ListedDevice,
        LiveImage, LiveImageKind, select_device,
    },
    geometry::{Image, Point, Size},
    model::{Element, Provenance, StepId},
    support::DecodedImage,
};

const READ_ELEMENTS_TIMEOUT: Duration = Duration::from_secs(15);
/// Shorter, since the screenshot is not shown until the elements are read.
const CAPTURE_ELEMENTS_TIMEOUT: Duration = Duration::from_secs(6);

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceStatus {
    pub listed: ListedDevice,
    /// `None` if the device is unusable or did not respond.
    pub info: Option<DeviceInfo>,
    name: String,
}

impl DeviceStatus {
    /// A name that no other listed device has.
    pub fn name(&self) -> &str {
        &self.name
    }

    fn model(&self) -> Option<&str> {
        Some(self.info.as_ref()?.model.as_str()).filter(|model| !model.is_empty())
    }
}

/// Where a front end shows the device's screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LiveView {
    Hidden,
    Alone,
    BesideStep,
}

#[derive(Clone, Debug)]
pub struct LiveFrame {
    /// Differs from that of every earlier frame.
    pub id: u64,
    pub image: Arc<DecodedImage>,
    pub kind: LiveImageKind,
    /// The size of the display. A video frame may be smaller.
    pub size: Size,
    /// The screen is off, or its app forbids captures.
    pub is_black: bool,
}

/// The elements of the live frame.
struct LiveElements {
    tree: Arc<ElementTree>,
    list: Arc<[Element]>,
}

struct LiveStream {
    serial: String,
    _task: TaskGuard,
}

/// The state that belongs to the selected device, and is reset with the selection.
#[derive(Default)]
struct DeviceSession {
    serial: Option<String>,
    stream: Option<LiveStream>,
    frame: Option<LiveFrame>,
    capture_error: Option<DeviceError>,
    elements: Option<LiveElements>,
    comparison: Option<Box<LiveComparison>>,
    /// What the latest comparison was started on.
    compared_screens: Option<ComparedScreens>,
    is_paused: bool,
    /// Holds only while `stream` runs and has a frame.
    is_armed: bool,
    pending_send: Option<PendingSend>,
    last_send: Option<FinishedSend>,
    /// The run that single sends are recorded in.
    recording: Option<InputRecording>,
    replay_task: Option<TaskGuard>,
    last_replay: Option<Box<FinishedReplay>>,
    touch_task: Option<TaskGuard>,
}

pub struct Devices {
    provider: Arc<dyn DeviceProvider>,
    listing: Option<Result<Vec<DeviceStatus>, DeviceError>>,
    listing_task: Option<TaskGuard>,
    live_view: LiveView,
    frame_count: u64,
    send_options: SendOptions,
    session: DeviceSession,
}

pub(super) enum DeviceMessage {
    Listed(Result<Vec<DeviceStatus>, DeviceError>),
    /// The serial of the only device that a connection has added.
    Connected(String),
    Frame(LatestImage),
    CaptureFailed(DeviceError),
    ElementsRead {
        serial: String,
        tree: ElementTree,
    },
    Captured {
        serial: String,
        png: Vec<u8>,
        elements: Result<ElementTree, DeviceError>,
    },
    ConfirmationRequired(Box<PendingSend>),
    Sent(Box<FinishedSend>),
    ReplayReached {
        index: usize,
        step_id: StepId,
    },
    Replayed(Box<FinishedReplay>),
    Compared(Box<LiveComparison>),
    Touched {
        step_id: StepId,
        point: Point<Image>,
    },
}

impl From<DeviceMessage> for TaskMessage {
    fn from(message: DeviceMessage) -> Self {
        Self::Device(message)
    }
}

impl Devices {
    pub(super) fn new(provider: Arc<dyn DeviceProvider>) -> Self {
        Self {
            provider,
            listing: None,
            listing_task: None,
            live_view: LiveView::Hidden,
            frame_count: 0,
            send_options: SendOptions::default(),
            session: DeviceSession::default(),
        }
    }

    /// The latest listing. There is none until a search has been requested and has answered.
    pub fn listing(&self) -> Option<&Result<Vec<DeviceStatus>, DeviceError>> {
        self.listing.as_ref()
    }

    pub fn is_searching(&self) -> bool {
        self.listing_task.is_some()
    }

    /// The selected device, if it is connected and usable.
    pub fn selected(&self) -> Option<&DeviceStatus> {
        let serial = self.session.serial.as_deref()?;
        let mut devices = self.listing.as_ref()?.as_ref().ok()?.iter();
        devices.find(|status| status.listed.serial() == serial && status.listed.error.is_none())
    }

    /// Why the selected device is unusable.
    pub fn selection_error(&self) -> Option<DeviceError> {
        let serial = self.session.serial.as_deref()?;
        let listing = self.listing.as_ref()?.iter().flatten();
        select_device(
            &listing.map(|status| status.listed.clone()).collect::<Vec<_>>(),
            Some(serial),
        )
        .err()
    }

    pub fn live_frame(&self) -> Option<&LiveFrame> {
        self.session.frame.as_ref()
    }

    /// Why there is no live frame.
    pub fn capture_error(&self) -> Option<&DeviceError> {
        self.session.capture_error.as_ref()
    }

    pub fn live_elements(&self) -> &[Element] {
        self.session.elements.as_ref().map_or_default(|elements| &*elements.list)
    }

    /// The elements of the live frame, from when they are read until the screen changes.
    pub fn element_tree(&self) -> Option<&Arc<ElementTree>> {
        Some(&self.session.elements.as_ref()?.tree)
    }

    pub fn live_view(&self) -> LiveView {
        self.live_view
    }

    pub fn is_paused(&self) -> bool {
        self.session.is_paused
    }

    pub fn is_armed(&self) -> bool {
        self.session.is_armed
    }

    pub fn send_options(&self) -> SendOptions {
        self.send_options
    }

    pub(super) fn disarm(&mut self) {
        self.session.is_armed = false;
    }

    /// Discards what refers to the step that was selected until now.
    pub(super) fn leave_step(&mut self) {
        self.session.pending_send.take_if(|pending| pending.is_on_step());
        self.session.touch_task = None;
        self.send_options.custom_point = None;
        if self.send_options.point == PointChoice::Custom {
            self.send_options.point = PointChoice::Scored;
        }
    }

    fn select(&mut self, serial: String) {
        self.session = DeviceSession { serial: Some(serial), ..DeviceSession::default() };
    }

    fn apply_live_image(&mut self, live_image: LiveImage) {
        let LiveImage { image, kind, display, is_black, has_content_changed } = live_image;
        self.frame_count += 1;
        let session = &mut self.session;
        session.frame =
            Some(LiveFrame { id: self.frame_count, image, kind, size: display.size, is_black });
        session.capture_error = None;
        if has_content_changed {
            session.elements = None;
            session.comparison = None;
        }
    }

    fn selected_device(&self) -> Option<Arc<dyn Device>> {
        Some(self.selected()?.listed.device.clone())
    }
}

impl Application {
    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    pub(super) fn execute_device_command(&mut self, command: DeviceCommand) {
        match command {
            DeviceCommand::Search => self.start_listing(),
            DeviceCommand::Select(serial) => self.devices.select(serial),
            DeviceCommand::Connect(address) => {
                let provider = self.devices.provider.clone();
                self.tasks.spawn(TaskKind::Connect, move |task| connect(&*provider, address, task));
                self.start_listing();
            }
            DeviceCommand::Pair { address, code } => {
                let provider = self.devices.provider.clone();
                self.tasks.spawn(TaskKind::Connect, move |task| {
                    provider.pair(&address, code.expose_secret())?;
                    task.send(Event::Notice(Notice::Paired(address)));
                    Ok(())
                });
            }
            DeviceCommand::Capture => self.spawn_on_device(TaskKind::Capture, capture_step),
            DeviceCommand::ReadElements => {
                self.spawn_on_device(TaskKind::ReadElements, |device, task| {
                    let tree = device.read_elements(READ_ELEMENTS_TIMEOUT)?;
                    task.send(DeviceMessage::ElementsRead { serial: device.serial().into(), tree });
                    Ok(())
                })
            }
            DeviceCommand::ShowLiveView => self.set_live_view(LiveView::Alone),
            DeviceCommand::ShowLiveBesideStep => self.set_live_view(LiveView::BesideStep),
            DeviceCommand::HideLiveView => self.set_live_view(LiveView::Hidden),
            DeviceCommand::SetPaused(is_paused) => self.devices.session.is_paused = is_paused,
            DeviceCommand::Arm => {
                self.devices.session.is_paused = false;
                self.update_live_stream();
                let session = &mut self.devices.session;
                session.is_armed = self.devices.live_view == LiveView::Alone
                    && session.stream.is_some()
                    && session.frame.is_some();
            }
            DeviceCommand::Disarm => self.devices.disarm(),
            DeviceCommand::SetSendOptions(options) => self.devices.send_options = options,
            DeviceCommand::SendStep(after_send) => self.send_step(after_send),
            DeviceCommand::SendAnswer(point) => self.send_answer(point),
            DeviceCommand::SendLive(input) => self.send_live(input),
            DeviceCommand::Replay(extent) => self.request_replay(extent),
            DeviceCommand::CancelReplay => self.devices.cancel_replay(),
            DeviceCommand::RecordTouch => self.record_touch(),
            DeviceCommand::ConfirmSend => self.confirm_send(),
            DeviceCommand::DiscardSend => self.devices.session.pending_send = None,
        }
        self.update_live_stream();
    }

    pub(super) fn apply_device_message(&mut self, message: DeviceMessage) {
        let session = &mut self.devices.session;
        match message {
            DeviceMessage::Listed(listing) => self.apply_listing(listing),
            DeviceMessage::Connected(serial) => {
                self.devices.select(serial);
                self.update_live_stream();
            }
            DeviceMessage::Frame(latest) => {
                if let Some(live_image) = latest.take() {
                    self.devices.apply_live_image(live_image);
                }
            }
            // A click must not go to a frame that has stopped following the screen.
            DeviceMessage::CaptureFailed(error) => {
                session.capture_error = Some(error);
                session.frame = None;
                session.is_armed = false;
            }
            DeviceMessage::ElementsRead { serial, tree } => {
                if session.serial == Some(serial) {
                    session.elements =
                        Some(LiveElements { list: tree.to_elements(), tree: tree.into() });
                }
            }
            DeviceMessage::Captured { serial, png, elements } => {
                let id = format!("{}{serial}", Provenance::CAPTURE_ID_PREFIX);
                let mut step = self.create_screenshot_step(id, CaseChoice::New);
                match elements {
                    Ok(elements) => step.metadata_mut().elements = Some(elements.to_elements()),
                    Err(DeviceError::Unsupported(_)) => {}
                    Err(error) => self.report_error(error),
                }
                self.record_screenshot(step, NewImage::Encoded(png));
            }
            DeviceMessage::ConfirmationRequired(pending) => self.request_confirmation(*pending),
            DeviceMessage::Sent(finished) => self.finish_send(*finished),
            DeviceMessage::ReplayReached { index, step_id } => self.follow_replay(index, step_id),
            DeviceMessage::Replayed(finished) => self.finish_replay(finished),
            DeviceMessage::Compared(comparison) => {
                if session.compared_screens == Some(comparison.screens) {
                    session.comparison = Some(comparison);
                }
            }
            DeviceMessage::Touched { step_id, point } => self.apply_touch(step_id, point),
        }
    }

    fn set_live_view(&mut self, live_view: LiveView) {
        if live_view != self.devices.live_view {
            self.devices.live_view = live_view;
            self.devices.disarm();
        }
        if live_view != LiveView::Hidden {
            self.start_listing();
        }
        // A paused image beside a step would pass for the current screen.
        if live_view == LiveView::BesideStep {
            self.devices.session.is_paused = false;
        }
    }

    fn start_listing(&mut self) {
        if self.devices.listing_task.is_none() {
            let provider = self.devices.provider.clone();
            self.devices.listing_task =
                Some(self.tasks.spawn_guarded(TaskKind::Service, move |task| {
                    polling::poll_devices(&*provider, task);
                    Ok(())
                }));
        }
    }

    fn apply_listing(&mut self, listing: Result<Vec<DeviceStatus>, DeviceError>) {
        // A device that disconnects stays selected, so that a tap never goes to another instead.
        if self.devices.session.serial.is_none() {
            let listed: Vec<_> =
                listing.iter().flatten().map(|status| status.listed.clone()).collect();
            let default_serial = self.devices.provider.default_serial();
            let device = select_device(&listed, default_serial.as_deref());
            self.devices.session.serial = device.ok().map(|device| device.serial().into());
        }
        self.devices.listing = Some(listing);
        self.update_live_stream();
    }

    /// Starts or stops the stream of frames, as the state requires. Either one disarms.
    fn update_live_stream(&mut self) {
        let is_needed =
            self.devices.live_view != LiveView::Hidden && !self.devices.session.is_paused;
        let device = if is_needed { self.devices.selected_device() } else { None };
        let session = &mut self.devices.session;
        let streamed_serial = session.stream.as_ref().map(|stream| stream.serial.as_str());
        if device.as_ref().map(|device| device.serial()) == streamed_serial {
            return;
        }
        session.is_armed = false;
        session.stream = device.map(|device| LiveStream {
            serial: device.serial().into(),
            _task: self.tasks.spawn_guarded(TaskKind::Service, move |task| {
                polling::stream_frames(&*device, task);
                Ok(())
            }),
        });
    }

    fn spawn_on_device(
        &mut self,
        kind: TaskKind,
        work: fn(&dyn Device, &TaskContext) -> anyhow::Result<()>,
    ) {
        let Some(device) = self.devices.selected_device() else {
            return self.report_error(DeviceError::NoDevice);
        };
        self.tasks.spawn(kind, move |task| work(&*device, task));
    }
}

fn connect(
    provider: &dyn DeviceProvider,
    address: String,
    task: &TaskContext,
) -> anyhow::Result<()> {
    let known_devices = provider.list_devices().unwrap_or_default();
    provider.connect(&address)?;
    let mut devices = provider.list_devices()?;
    devices.retain(|listed| known_devices.iter().all(|known| known.serial() != listed.serial()));
    if let [added] = &devices[..] {
        task.send(DeviceMessage::Connected(added.serial().into()));
    }
    task.send(Event::Notice(Notice::Connected(address)));
    Ok(())
}

fn capture_step(device: &dyn Device, task: &TaskContext) -> anyhow::Result<()> {
    thread::scope(|scope| {
        let elements = scope.spawn(|| device.read_elements(CAPTURE_ELEMENTS_TIMEOUT));
        let capture = device.capture(&device.read_display()?)?;
        let elements = elements.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        task.send(DeviceMessage::Captured {
            serial: device.serial().into(),
            png: capture.to_png()?.into_owned(),
            elements,
        });
        Ok(())
    })
}
