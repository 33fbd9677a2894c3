//! Distinguishes a fresh press of Enter or Space from a held key, which must not send input to a device.

use egui::{Event, InputState, Key};

/// Longest initial delay of key repeat, in seconds. egui forgets held keys when the window loses
/// focus, so a press this soon after it gains focus may be the repeat of a held key.
const REPEAT_DELAY: f64 = 1.0;
/// Shortest time from a release to a fresh press, in seconds. Remote desktops and some X servers
/// report each repeat as a release followed at once by a press.
const MIN_RELEASE_DURATION: f64 = 0.04;

/// Tracks the keys that activate a focused control.
#[derive(Default)]
pub struct KeyRepeatDetector {
    /// Until this time, a press may come from a held key.
    ambiguous_until: f64,
    has_repeat: bool,
}

impl KeyRepeatDetector {
    /// Reads the events of a new frame.
    pub fn update(&mut self, input: &InputState) {
        self.has_repeat = false;
        for event in &input.events {
            let duration = match event {
                Event::WindowFocused(true) => REPEAT_DELAY,
                Event::Key { key: Key::Enter | Key::Space, pressed: false, .. } => {
                    MIN_RELEASE_DURATION
                }
                Event::Key { key: Key::Enter | Key::Space, repeat, .. } => {
                    self.has_repeat |= *repeat || input.time < self.ambiguous_until;
                    continue;
                }
                _ => continue,
            };
            self.ambiguous_until = self.ambiguous_until.max(input.time + duration);
        }
    }

    /// Whether a held key may have activated a control or a shortcut in this frame.
    pub fn has_repeat(&self) -> bool {
        self.has_repeat
    }
}
