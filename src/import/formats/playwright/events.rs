//! The calls and the frames in one `.trace` file. No other event is kept, since those hold cookies.

use std::collections::HashMap;

use crate::{
    action::Operation,
    geometry::{Model, Point, Size},
    import::{error::RecordError, json::RawObject},
};

/// An API call, joined from the events with its id.
#[derive(Default)]
pub struct Call {
    pub id: String,
    /// Its index among the calls of the file.
    pub index: usize,
    pub method: String,
    /// What it does, if it acts on the page without a pointer.
    pub operation: Option<Operation>,
    pub selector: Option<String>,
    pub button: Option<String>,
    pub click_count: Option<u32>,
    pub page_id: Option<String>,
    /// The line of its last `input` event, or else of its start.
    pub line: u64,
    /// Present if its only event was written at its end, after the frames that show its effect.
    start_time: Option<f64>,
    /// In CSS pixels of the viewport. A retry adds a point, and so does the end of a drag.
    pub points: Vec<Point<Model>>,
    /// In CSS pixels.
    pub viewport: Option<Size>,
    /// The paths of the screenshots that were taken for this call.
    pub screenshot: Option<String>,
    pub screenshot_after: Option<String>,
    pub error: Option<String>,
}

/// A frame of a page's screencast.
pub struct Frame {
    pub line: u64,
    timestamp: Option<f64>,
    /// Relative to the trace.
    pub path: String,
    /// The page's size. The image may be smaller.
    pub viewport: Option<Size>,
}

#[derive(Default)]
pub struct EventLog {
    pub title: Option<String>,
    pub calls: Vec<Call>,
    /// The lines of all `input` events, including those of the keyboard.
    pub input_lines: Vec<u64>,
    frames_by_page: HashMap<String, Vec<Frame>>,
    call_indices: HashMap<String, usize>,
    /// The viewport that the context was created with, until a page is resized.
    viewport: Option<Size>,
}

impl EventLog {
    pub fn add_event(&mut self, event: &RawObject, line: u64) -> Result<(), RecordError> {
        match &*event.type_name() {
            "context-options" => {
                self.title = event.get_string("title");
                self.viewport = event.get_object("options").as_ref().and_then(get_viewport);
            }
            "screencast-frame" => self.add_frame(event, line)?,
            "before" => self.start_call(event, line)?,
            "input" => self.add_input(event, line)?,
            "after" => self.finish_call(event),
            // Up to version 4, one event may describe a whole call.
            "action" => {
                let metadata = event.get_object("metadata");
                let event = metadata.as_ref().unwrap_or(event);
                self.start_call(event, line)?;
                self.add_input(event, line)?;
                self.finish_call(event);
                if let Some(call) = self.find_call(event) {
                    call.start_time = event.get_f64("starttime");
                }
            }
            "frame-snapshot" => {
                self.add_snapshot(&event.get_object("snapshot").unwrap_or_default())
            }
            "screenshot" => self.add_screenshot(event),
            _ => {}
        }
        Ok(())
    }

    /// The frames of the page of `call` that precede `line`, if the page is known.
    pub fn list_frames(&self, call: &Call, line: u64) -> Option<&[Frame]> {
        let frames = match &call.page_id {
            Some(page_id) => self.frames_by_page.get(page_id)?,
            None if self.frames_by_page.len() == 1 => self.frames_by_page.values().next()?,
            None => return None,
        };
        Some(&frames[..frames.partition_point(|frame| frame.line < line)])
    }

    /// The last frame of the page of `call` before its input.
    pub fn find_frame_before(&self, call: &Call) -> Option<&Frame> {
        let frames = self.list_frames(call, call.line)?;
        let is_earlier =
            |frame: &Frame| call.start_time.is_none() || frame.timestamp <= call.start_time;
        frames[..frames.partition_point(is_earlier)].last()
    }

    fn find_call(&mut self, event: &RawObject) -> Option<&mut Call> {
        let index = self.call_indices.get(&get_call_id(event)?)?;
        self.calls.get_mut(*index)
    }

    fn add_frame(&mut self, event: &RawObject, line: u64) -> Result<(), RecordError> {
        let resource = || Some(format!("resources/{}", event.get_str("sha1")?));
        let path = event.get_string("file").or_else(resource);
        let frame = Frame {
            line,
            timestamp: event.get_f64("timestamp"),
            path: path.ok_or(RecordError::MissingField("file"))?,
            viewport: event.get_size("width", "height"),
        };
        let page_id = event.get_string("pageid").unwrap_or_default();
        self.frames_by_page.entry(page_id).or_default().push(frame);
        Ok(())
    }

    fn start_call(&mut self, event: &RawObject, line: u64) -> Result<(), RecordError> {
        let id = get_call_id(event).ok_or(RecordError::MissingField("callId"))?;
        let method = event.get_string("method").unwrap_or_default();
        let parameters = event.get_object("params").unwrap_or_default();
        if method == "setViewportSize" {
            // It applies to one page, whose frames and snapshots have the size from now on.
            self.viewport = None;
        }
        let position = parameters.get_f64("x").zip(parameters.get_f64("y"));
        self.call_indices.insert(id.clone(), self.calls.len());
        self.calls.push(Call {
            id,
            index: self.calls.len(),
            operation: read_operation(&method, &parameters),
            method,
            selector: parameters
                .get_first(&["selector", "source"])
                .map(|json| json.to_text().into()),
            button: parameters.get_string("button"),
            click_count: parameters.get_number("clickcount"),
            page_id: event.get_string("pageid"),
            line,
            points: position.map(Point::from).into_iter().collect(),
            viewport: self.viewport,
            ..Call::default()
        });
        Ok(())
    }

    fn add_input(&mut self, event: &RawObject, line: u64) -> Result<(), RecordError> {
        self.input_lines.push(line);
        let Some(point) = event.get("point") else { return Ok(()) };
        let point = Point::from(point.parse_array::<2>("point", "an object with x and y")?);
        let call = self.find_call(event).ok_or_else(|| RecordError::InvalidValue {
            field: "callId".into(),
            message: "no earlier `before` event has this id".into(),
        })?;
        call.points.push(point);
        call.line = line;
        Ok(())
    }

    fn finish_call(&mut self, event: &RawObject) {
        let Some(call) = self.find_call(event) else { return };
        call.error = event.get("error").map(|error| {
            let message = error.get_path(&["message"]).or(error.get_path(&["error", "message"]));
            let message = message.map_or("the call failed".into(), |message| message.to_text());
            message.lines().next().unwrap_or_default().into()
        });
    }

    fn add_snapshot(&mut self, snapshot: &RawObject) {
        let is_main_frame = snapshot.get("ismainframe").and_then(|flag| flag.to_bool());
        // After the action, a navigation may have changed the layout width.
        let phase = snapshot.get_first(&["phase", "snapshotname"]).map(|phase| phase.to_text());
        let is_after = phase.is_some_and(|phase| phase.starts_with("after"));
        if let Some(call) = self.find_call(snapshot).filter(|_| !is_after) {
            call.page_id = snapshot.get_string("pageid").or(call.page_id.take());
            if is_main_frame == Some(true) {
                call.viewport = get_viewport(snapshot).or(call.viewport);
            }
        }
    }

    fn add_screenshot(&mut self, event: &RawObject) {
        let Some(call) = self.find_call(event) else { return };
        call.page_id = event.get_string("pageid").or(call.page_id.take());
        match event.get_str("phase").as_deref() {
            Some("after") => call.screenshot_after = event.get_string("file"),
            _ => call.screenshot = event.get_string("file"),
        }
    }
}

fn read_operation(method: &str, parameters: &RawObject) -> Option<Operation> {
    let describe = |names: &[&str]| {
        let values: Vec<_> =
            names.iter().filter_map(|name| Some(parameters.get(name)?.0)).collect();
        Operation::Other(format!("{method}({})", values.join(", ")))
    };
    Some(match method {
        "type" | "press" | "keyboardType" | "keyboardInsertText" | "keyboardPress"
        | "waitForTimeout" => Operation::from_tool_call(method, parameters.text),
        "fill" | "selectOption" | "goto" | "goBack" | "goForward" | "reload" | "keyboardDown"
        | "keyboardUp" => describe(&["selector", "value", "options", "url", "key"]),
        _ => return None,
    })
}

fn get_call_id(event: &RawObject) -> Option<String> {
    event.get_string("callid").or_else(|| event.get_string("id"))
}

fn get_viewport(object: &RawObject) -> Option<Size> {
    object.get_object("viewport")?.get_size("width", "height")
}
