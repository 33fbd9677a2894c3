//! The Chromium backend, which uses the DevTools Protocol.
//!
//! Only the host and port that the operator names are contacted. Device pixels are those of a
//! tab's capture.

mod elements;
mod error;
mod input;
mod keyboard;
mod landing;
mod provider;
mod session;
mod snapshot;
mod tab;
mod viewport;

pub use error::CdpError;
pub use provider::CdpProvider;
