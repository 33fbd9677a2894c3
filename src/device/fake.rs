//! An in-memory backend for tests. It does no I/O, and a send takes no waiting time.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use image::{Rgba, RgbaImage};

use super::{
    Capture, Device, DeviceError, DeviceInfo, DeviceInputEvent, DevicePoint, DeviceProvider,
    Display, ElementTree, InjectError, InputEvent, Landing, ListedDevice, PlanError, SettleTiming,
};
use crate::{
    geometry::Size,
    model::Element,
    support::{CancellationToken, DecodedImage, encode_png},
};

/// A failure mode of a [`FakeDevice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FakeFailure {
    /// Every call fails, and the provider lists the device as unusable.
    Disconnected,
    /// Captures fail with [`DeviceError::Secure`].
    SecureScreen,
    /// Input is not delivered.
    InputRejected,
    /// Input is delivered, but `inject` times out.
    InputTimeout,
    /// Input is delivered, then the mode becomes `Disconnected`.
    DisconnectAfterInput,
}

/// A call of a [`Device`] method that would do I/O.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FakeCall {
    ReadInfo,
    ReadDisplay,
    Capture,
    ReadElements,
    ReadTouch,
    Inject,
}

/// A device whose state a test sets, and that logs what it receives.
#[derive(Debug)]
pub struct FakeDevice {
    serial: String,
    state: Mutex<FakeState>,
}

#[derive(Debug)]
struct FakeState {
    screen: RgbaImage,
    display: Display,
    elements: Vec<Element>,
    screens_after_inputs: VecDeque<RgbaImage>,
    touch: Option<DevicePoint>,
    elements_after_input: Option<Vec<Element>>,
    failure: Option<FakeFailure>,
    calls: Vec<FakeCall>,
    injected_events: Vec<DeviceInputEvent>,
}

impl FakeState {
    fn set_screen(&mut self, screen: RgbaImage) {
        self.display.size = Size::new(screen.width(), screen.height());
        self.screen = screen;
    }
}

impl FakeDevice {
    pub const MODEL: &str = "Fake Phone";

    /// A device with a white screen of `size`.
    pub fn new(serial: &str, size: Size) -> Self {
        let state = FakeState {
            screen: RgbaImage::from_pixel(size.width(), size.height(), Rgba([u8::MAX; 4])),
            display: Display { size, rotation: 0, physical_id: None },
            elements: Vec::new(),
            screens_after_inputs: VecDeque::new(),
            touch: None,
            elements_after_input: None,
            failure: None,
            calls: Vec::new(),
            injected_events: Vec::new(),
        };
        Self { serial: serial.into(), state: Mutex::new(state) }
    }

    /// Sets the screen's pixels, and the display's size to match.
    pub fn set_screen(&self, screen: RgbaImage) {
        lock(&self.state).set_screen(screen);
    }

    /// Sets the reported display. Captures keep their size.
    pub fn set_display(&self, display: Display) {
        lock(&self.state).display = display;
    }

    pub fn set_elements(&self, elements: Vec<Element>) {
        lock(&self.state).elements = elements;
    }

    /// Makes the next delivered input change the screen to `screen`.
    pub fn set_screen_after_input(&self, screen: RgbaImage) {
        self.set_screens_after_inputs([screen]);
    }

    /// Makes each delivered input change the screen to the next of `screens`.
    pub fn set_screens_after_inputs(&self, screens: impl IntoIterator<Item = RgbaImage>) {
        lock(&self.state).screens_after_inputs = screens.into_iter().collect();
    }

    /// Sets the point that [`Device::read_touch`] returns.
    pub fn set_touch(&self, point: DevicePoint) {
        lock(&self.state).touch = Some(point);
    }

    /// Makes the next delivered input change the elements to `elements`.
    pub fn set_elements_after_input(&self, elements: Vec<Element>) {
        lock(&self.state).elements_after_input = Some(elements);
    }

    pub fn set_failure(&self, failure: Option<FakeFailure>) {
        lock(&self.state).failure = failure;
    }

    /// Every call so far, failed or not, in order.
    pub fn calls(&self) -> Vec<FakeCall> {
        lock(&self.state).calls.clone()
    }

    /// Every delivered event, in order.
    pub fn injected_events(&self) -> Vec<DeviceInputEvent> {
        lock(&self.state).injected_events.clone()
    }

    fn check_connection(&self, state: &FakeState) -> Result<(), DeviceError> {
        if state.failure == Some(FakeFailure::Disconnected) {
            return Err(DeviceError::NotConnected { serial: self.serial.clone() });
        }
        Ok(())
    }

    fn begin_call(&self, call: FakeCall) -> Result<MutexGuard<'_, FakeState>, DeviceError> {
        let mut state = lock(&self.state);
        state.calls.push(call);
        self.check_connection(&state)?;
        Ok(state)
    }
}

impl Device for FakeDevice {
    fn serial(&self) -> &str {
        &self.serial
    }

    fn read_info(&self) -> Result<DeviceInfo, DeviceError> {
        let display = self.begin_call(FakeCall::ReadInfo)?.display;
        Ok(DeviceInfo { model: Self::MODEL.into(), display })
    }

    fn read_display(&self) -> Result<Display, DeviceError> {
        Ok(self.begin_call(FakeCall::ReadDisplay)?.display)
    }

    fn capture(&self, _: &Display) -> Result<Capture, DeviceError> {
        let state = self.begin_call(FakeCall::Capture)?;
        if state.failure == Some(FakeFailure::SecureScreen) {
            return Err(DeviceError::Secure);
        }
        let png = encode_png(&state.screen).expect("the fake screen is not empty");
        let decoded = DecodedImage::new(&png).expect("the fake screen is within the size limit");
        Ok(Capture { encoded: Some(png), decoded })
    }

    fn read_elements(&self, _: Duration) -> Result<ElementTree, DeviceError> {
        Ok(self.begin_call(FakeCall::ReadElements)?.elements.iter().cloned().collect())
    }

    fn read_touch(&self, _: &CancellationToken) -> Result<Option<DevicePoint>, DeviceError> {
        Ok(self.begin_call(FakeCall::ReadTouch)?.touch)
    }

    /// Describes each event as its name and its points, such as `tap 10 20`.
    fn describe_commands(&self, events: &[DeviceInputEvent]) -> Result<Vec<String>, PlanError> {
        Ok(events.iter().map(describe_event).collect())
    }

    fn inject(&self, events: &[DeviceInputEvent]) -> Result<Option<Landing>, InjectError> {
        let mut state = self.begin_call(FakeCall::Inject).map_err(InjectError::NotDelivered)?;
        if state.failure == Some(FakeFailure::InputRejected) {
            let message = "permission denied".into();
            return Err(InjectError::NotDelivered(DeviceError::InputRejected { message }));
        }
        state.injected_events.extend_from_slice(events);
        if let Some(screen) = state.screens_after_inputs.pop_front() {
            state.set_screen(screen);
        }
        if let Some(elements) = state.elements_after_input.take() {
            state.elements = elements;
        }
        if state.failure == Some(FakeFailure::DisconnectAfterInput) {
            state.failure = Some(FakeFailure::Disconnected);
        }
        if state.failure == Some(FakeFailure::InputTimeout) {
            return Err(InjectError::DeliveryUnknown(DeviceError::Timeout(Duration::ZERO)));
        }
        Ok(None)
    }

    fn settle_timing(&self) -> SettleTiming {
        SettleTiming {
            poll_interval: Duration::ZERO,
            change_timeout: Duration::ZERO,
            settle_timeout: Duration::ZERO,
        }
    }
}

fn describe_event(event: &DeviceInputEvent) -> String {
    let name = match event {
        InputEvent::Tap(_) => "tap",
        InputEvent::LongPress { .. } => "long-press",
        InputEvent::Swipe { .. } => "swipe",
        InputEvent::Drag { .. } => "drag",
        InputEvent::Touch { .. } => "touch",
        InputEvent::Wait(_) => "wait",
        InputEvent::Text(text) => return format!("text {text}"),
        InputEvent::Key(chord) => return format!("key {chord}"),
        InputEvent::Hover(_) => "hover",
        InputEvent::ButtonClick { .. } => "button-click",
        InputEvent::Scroll { .. } => "scroll",
    };
    let points = event.points().into_iter().map(|point| format!(" {} {}", point.x, point.y));
    format!("{name}{}", points.collect::<String>())
}

/// A provider of [`FakeDevice`]s.
#[derive(Debug, Default)]
pub struct FakeProvider {
    devices: Mutex<Vec<Arc<FakeDevice>>>,
    error: Mutex<Option<DeviceError>>,
    connected_addresses: Mutex<Vec<String>>,
}

impl FakeProvider {
    pub fn new(devices: impl IntoIterator<Item = Arc<FakeDevice>>) -> Self {
        Self { devices: Mutex::new(devices.into_iter().collect()), ..Self::default() }
    }

    pub fn set_devices(&self, devices: impl IntoIterator<Item = Arc<FakeDevice>>) {
        *lock(&self.devices) = devices.into_iter().collect();
    }

    /// Makes every call fail with `error`, or succeed again if it is `None`.
    pub fn set_error(&self, error: Option<DeviceError>) {
        *lock(&self.error) = error;
    }

    /// The address of every successful `connect`, in order.
    pub fn connected_addresses(&self) -> Vec<String> {
        lock(&self.connected_addresses).clone()
    }

    fn check_error(&self) -> Result<(), DeviceError> {
        lock(&self.error).clone().map_or(Ok(()), Err)
    }
}

impl DeviceProvider for FakeProvider {
    fn list_devices(&self) -> Result<Vec<ListedDevice>, DeviceError> {
        self.check_error()?;
        let to_listed = |device: &Arc<FakeDevice>| {
            let error = device.check_connection(&lock(&device.state)).err();
            let state = if error.is_some() { "offline" } else { "device" };
            ListedDevice { device: device.clone(), state: state.into(), error }
        };
        Ok(lock(&self.devices).iter().map(to_listed).collect())
    }

    fn connect(&self, address: &str) -> Result<(), DeviceError> {
        self.check_error()?;
        lock(&self.connected_addresses).push(address.into());
        Ok(())
    }
}

/// Ignores poisoning, so that a test reports only its first panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
