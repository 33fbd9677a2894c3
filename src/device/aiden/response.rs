//! Parses a board's responses, and tells the failures before any input from the others.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::StatusCode;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{AidenErrorKind, Route, client::Response};
use crate::{
    device::{Capture, plan::has_same_aspect_ratio},
    geometry::Size,
    support::DecodedImage,
};

/// Maximum number of characters of the board's text in an error message.
const MAX_MESSAGE_LENGTH: usize = 300;
const SHUTDOWN_MESSAGE: &str = "Server is shutting down";
/// The prefixes of errors that precede any input, although their status or code does not say so.
const NO_PROVIDER_PREFIX: &str = "mnk provider not configured";
const NO_MAPPING_PREFIX: &str = "touchscreen mapping unavailable";
const UNKNOWN_OPERATION_PREFIX: &str = "unknown operation";

/// The operating system that the board is configured to drive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
pub(super) enum Platform {
    Android,
    #[strum(to_string = "iOS")]
    Ios,
    #[strum(to_string = "macOS")]
    MacOs,
    Windows,
    Linux,
    #[serde(other)]
    #[strum(to_string = "unknown platform")]
    Unknown,
}

impl Platform {
    pub const fn is_desktop(self) -> bool {
        matches!(self, Self::MacOs | Self::Windows | Self::Linux)
    }
}

#[derive(Deserialize)]
struct Health {
    data: HealthData,
}

#[derive(Deserialize)]
struct HealthData {
    platform: Platform,
}

/// The body of a tool route. Its status is 200 even if the tool failed.
#[derive(Deserialize)]
struct ToolResult {
    /// JSON text, or the error message.
    output: String,
    is_error: bool,
    tool_error: Option<ToolError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolError {
    code: String,
    details: Value,
}

#[derive(Deserialize)]
struct ScreenshotOutput {
    /// The image file in base64.
    data: String,
    active_area: Option<ActiveArea>,
}

/// The part of the video frame that the 0–1000 plane covers. The board applies its offset.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ActiveArea {
    width: u32,
    height: u32,
    valid: bool,
}

/// The output of an input tool. Its screenshot is never read, since a tap marker is drawn on it.
#[derive(Deserialize)]
struct InputOutput {
    action_output: String,
}

#[derive(Deserialize)]
struct TextResult {
    success: bool,
}

impl Response {
    pub fn parse_platform(&self) -> Result<Platform, AidenErrorKind> {
        Ok(self.parse_body::<Health>()?.data.platform)
    }

    pub fn parse_screenshot(&self) -> Result<Capture, AidenErrorKind> {
        let result: ToolResult = self.parse_body()?;
        if result.is_error {
            let message = shorten_message(&result.output);
            return Err(AidenErrorKind::Failed { route: self.route, message });
        }
        let output: ScreenshotOutput = self.parse_json(result.output.as_bytes())?;
        let encoded =
            BASE64_STANDARD.decode(output.data).map_err(|error| self.to_invalid(error))?;
        let decoded = DecodedImage::new(&encoded).map_err(|error| self.to_invalid(error))?;
        if let Some(area) = output.active_area.filter(|area| area.valid) {
            let capture_size = decoded.size();
            let area_size = Size::new(area.width, area.height);
            if !has_same_aspect_ratio(capture_size, area_size) {
                return Err(AidenErrorKind::ActiveAreaMismatch { capture_size, area_size });
            }
        }
        Ok(Capture { encoded: Some(encoded), decoded })
    }

    /// Succeeds only if the board confirms that it sent the input.
    pub fn check_input_result(&self) -> Result<(), AidenErrorKind> {
        if self.route == Route::KeyboardText {
            let result: TextResult = self.parse_body()?;
            return result.success.then_some(()).ok_or_else(|| self.to_invalid("success is false"));
        }
        let result: ToolResult = self.parse_body()?;
        if result.is_error {
            return Err(classify_input_error(self.route, result));
        }
        let output: InputOutput = self.parse_json(result.output.as_bytes())?;
        tracing::debug!(action_output = output.action_output, "input finished");
        Ok(())
    }

    fn parse_body<T: DeserializeOwned>(&self) -> Result<T, AidenErrorKind> {
        if self.status != StatusCode::OK {
            return Err(self.classify_status());
        }
        self.parse_json(&self.body)
    }

    fn parse_json<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T, AidenErrorKind> {
        serde_json::from_slice(json).map_err(|error| self.to_invalid(error))
    }

    fn to_invalid(&self, cause: impl ToString) -> AidenErrorKind {
        let message = shorten_message(&cause.to_string());
        AidenErrorKind::InvalidResponse { route: self.route, message }
    }

    fn classify_status(&self) -> AidenErrorKind {
        let route = self.route;
        let text = extract_error_text(&self.body);
        let message = shorten_message(&format!("HTTP {}: {text}", self.status.as_u16()));
        match self.status {
            StatusCode::NOT_FOUND => AidenErrorKind::UnsupportedRoute { route },
            StatusCode::BAD_REQUEST if text.starts_with(UNKNOWN_OPERATION_PREFIX) => {
                AidenErrorKind::UnsupportedRoute { route }
            }
            // Any other 503 can be a proxy's, after it forwarded the request.
            StatusCode::SERVICE_UNAVAILABLE if text == SHUTDOWN_MESSAGE => {
                AidenErrorKind::ShuttingDown
            }
            StatusCode::SERVICE_UNAVAILABLE if text.starts_with(NO_PROVIDER_PREFIX) => {
                AidenErrorKind::Rejected { route, message }
            }
            StatusCode::BAD_REQUEST
            | StatusCode::UNAUTHORIZED
            | StatusCode::FORBIDDEN
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::UNSUPPORTED_MEDIA_TYPE => AidenErrorKind::Rejected { route, message },
            status if status.is_server_error() => AidenErrorKind::Failed { route, message },
            _ => AidenErrorKind::InvalidResponse { route, message },
        }
    }
}

fn classify_input_error(route: Route, result: ToolResult) -> AidenErrorKind {
    let message = shorten_message(&result.output);
    let error = result.tool_error.unwrap_or_default();
    if error.details["action_completed"] == true {
        return AidenErrorKind::FailedAfterInput { message };
    }
    let precedes_input = match error.code.as_str() {
        "invalid_arguments" => true,
        // Over ADB, a gesture also has this code if its script fails partway.
        "module_unavailable" => route == Route::KeyboardTap,
        _ => message.starts_with(NO_MAPPING_PREFIX),
    };
    if precedes_input {
        AidenErrorKind::Rejected { route, message }
    } else {
        AidenErrorKind::Failed { route, message }
    }
}

/// Reads `{"error": TEXT}`, `{"error": {"message": TEXT}}` or plain text.
fn extract_error_text(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    match json["error"].as_str().or(json["error"]["message"].as_str()) {
        Some(text) => text.into(),
        None => String::from_utf8_lossy(body).trim().into(),
    }
}

/// Returns `text` on one line of at most [`MAX_MESSAGE_LENGTH`] characters.
fn shorten_message(text: &str) -> String {
    let characters = text.trim().chars().take(MAX_MESSAGE_LENGTH);
    characters.map(|character| if character.is_control() { ' ' } else { character }).collect()
}
