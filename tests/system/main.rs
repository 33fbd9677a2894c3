//! Tests that need Xvfb, adb, Python or the public datasets: `cargo test --test system`.
//!
//! `CONTRIBUTING.md` lists the packages to install.

mod accuracy;
mod android_live;
mod browser;
mod chromium;
mod datasets;
mod device;
mod device_window;
mod docs;
mod fix_code;
mod probe;
mod proxy_agent;
mod proxy_sdks;
mod public;
mod real_window;
mod replay;
mod rig;
mod screenshot_accuracy;
#[path = "../support/mod.rs"]
mod support;
