//! The vendors' HTTP APIs: one [`Codec`] each, shared by the client and the API log importer.
//!
//! Decoding borrows from the JSON text, so an embedded image is never copied. A new API is one
//! file and one variant of [`Api`].

mod anthropic;
mod codec;
mod detect;
mod error;
mod gemini;
pub mod gemini_interactions;
mod json;
mod message;
mod ollama;
mod openai_chat;
mod openai_responses;
mod request;
pub mod rules;
pub mod sse;
mod stream;
mod tool;

pub use codec::{Api, ApiSpec, Auth, Codec, Credential, FieldRole};
pub use detect::{
    Speaker, conversation_fields, decode_model_name, decode_speaker, decode_tool_call, find_image,
    is_computer_item, is_reasoning, read_prose,
};
pub use error::{ApiError, is_tool_rejection};
pub use gemini::{declares_gemini_computer_tool, find_gemini_computer_space};
pub use json::{RawJson, RawObject};
pub use message::{ImageDetail, MAX_OUTPUT_TOKENS, ModelRequest, ModelResponse, Usage};
pub use request::{CONTINUATION_FIELDS, find_continued_id, find_latest_screenshot};
pub use request::{MessageItem, list_items, select_screenshot};
pub use stream::{StreamAssembler, StreamState, is_stream_event, split_server_sent_events};
pub use tool::{Tool, ToolCall, find_declared_display};
