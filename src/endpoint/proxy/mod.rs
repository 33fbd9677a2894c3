//! A loopback reverse proxy that records an agent's API traffic as a run, and can correct its points.
//!
//! Bytes are forwarded as they arrive. A copy of each body goes to one recording thread.

mod capture;
mod content_encoding;
pub mod correction;
mod error;
mod exchange;
mod forward;
mod guard;
mod headers;
mod outline;
pub mod recording;
mod request_body;
mod server;
mod upstream;
mod websocket;

pub use correction::Correction;
pub use error::ProxyError;
pub use exchange::{BodyFormat, CapturedRequest, CapturedResponse, ProxyEvent};
pub use server::{Proxy, ProxyConfig};
