//! The table of action names.

use super::Gesture;

/// Maximum length of a verb's name in bytes. A name is reread for each call nested under it.
const MAX_NAME_LENGTH: usize = 256;
/// Maximum length of a name without its module path and separators, in bytes.
const MAX_NORMALIZED_LENGTH: usize = 24;

/// How a verb interacts with the pointer's current state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PointerMode {
    /// Coordinates are absolute positions.
    #[default]
    Absolute,
    /// Coordinates are an offset from the pointer's position.
    Relative,
    /// Presses a button and holds it.
    Press,
    /// Releases the button.
    Release,
}

#[derive(Clone, Copy, Debug)]
pub struct Verb {
    pub gesture: Gesture,
    pub mode: PointerMode,
    /// An argument that the name itself implies, such as the button.
    pub implied_argument: Option<(&'static str, &'static str)>,
}

impl Verb {
    pub const fn new(gesture: Gesture) -> Self {
        Self { gesture, mode: PointerMode::Absolute, implied_argument: None }
    }

    const fn with_mode(self, mode: PointerMode) -> Self {
        Self { mode, ..self }
    }

    const fn with_argument(self, name: &'static str, value: &'static str) -> Self {
        Self { implied_argument: Some((name, value)), ..self }
    }

    /// Looks up the last `.`-separated segment of `name`, ignoring case, spaces, `-` and `_`.
    pub fn from_name(name: &str) -> Option<Self> {
        if name.len() > MAX_NAME_LENGTH {
            return None;
        }
        let unqualified = name.rsplit('.').next()?;
        let mut normalized = [0; MAX_NORMALIZED_LENGTH];
        let mut length = 0;
        for byte in unqualified.bytes().filter(|byte| !b" _-".contains(byte)) {
            *normalized.get_mut(length)? = byte.to_ascii_lowercase();
            length += 1;
        }
        Some(match str::from_utf8(&normalized[..length]).ok()? {
            "click" | "tap" | "leftclick" | "leftsingle" | "mouseclick" | "clickat"
            | "clickabsolute" | "clickelement" | "mouseuploadfile" | "touch" | "point" => {
                Self::new(Gesture::Tap)
            }
            "rightclick" | "rightsingle" => {
                Self::new(Gesture::Tap).with_argument("button", "right")
            }
            "middleclick" => Self::new(Gesture::Tap).with_argument("button", "middle"),
            "doubleclick" | "doubletap" | "leftdouble" | "leftdoubleclick" | "dblclick"
            | "mousedblclick" => Self::new(Gesture::DoubleTap),
            "tripleclick" | "mousetripleclick" => {
                Self::new(Gesture::DoubleTap).with_argument("clicks", "3")
            }
            "longpress" | "longclick" | "longtap" => Self::new(Gesture::LongPress),
            "move" | "moveto" | "mousemove" | "hover" | "hoverat" => Self::new(Gesture::Move),
            "moverel" => Self::new(Gesture::Move).with_mode(PointerMode::Relative),
            "mousedown" | "leftmousedown" | "dragstart" => {
                Self::new(Gesture::LongPress).with_mode(PointerMode::Press)
            }
            "mouseup" | "leftmouseup" | "dragrelease" => {
                Self::new(Gesture::Move).with_mode(PointerMode::Release)
            }
            "drag" | "dragto" | "leftdrag" | "leftclickdrag" | "draganddrop"
            | "mousedraganddrop" | "select" => Self::new(Gesture::Drag),
            "dragrel" => Self::new(Gesture::Drag).with_mode(PointerMode::Relative),
            "swipe" | "slide" => Self::new(Gesture::Swipe),
            "scroll" | "scrollat" | "vscroll" | "hscroll" | "scrolldocument" => {
                Self::new(Gesture::Scroll)
            }
            "zoom" => Self::new(Gesture::Box).with_argument("call", "zoom"),
            "tapsequence" => Self::new(Gesture::Points),
            "wheelnudge" => Self::new(Gesture::Wheel),
            "type" | "input" | "inputtext" | "entertext" | "typetextat" | "clickandtype"
            | "writeelement" => Self::new(Gesture::Focus),
            "fill" | "selectoption" | "focus" | "clear" | "uploadfile" | "check" | "uncheck" => {
                Self::new(Gesture::Element)
            }
            "write" | "typewrite" | "keyboardtype" | "keyboardpress" | "keyboardinserttext"
            | "press" | "hotkey" | "key" | "keypress" | "keydown" | "keyup" | "holdkey"
            | "keycombination" | "systembutton" | "pressback" | "presshome" | "back" | "home"
            | "goback" | "goto" | "navigate" | "open" | "openapp" | "launch" | "wait" | "sleep"
            | "noop" | "screenshot" | "cursorposition" | "finish" | "finished" | "done"
            | "terminate" | "answer" | "calluser" | "takeover" | "sendmsgtouser"
            | "reportinfeasible" => Self::new(Gesture::None),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_name_ignores_module_path_and_separators() {
        for name in ["pyautogui.doubleClick", "DOUBLE_CLICK", "double click"] {
            let gesture = Verb::from_name(name).map(|verb| verb.gesture);
            assert_eq!(gesture, Some(Gesture::DoubleTap), "{name}");
        }
    }
}
