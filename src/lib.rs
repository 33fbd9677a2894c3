//! Shows where a vision model clicked, why it missed, and what setting fixes it.
//!
//! The library exists for the binary and its tests, and is not a public interface. Each module uses
//! only those before it: [`geometry`], [`action`], [`support`], [`model`], [`protocol`], [`trace`],
//! [`import`], [`vision`], [`analysis`], [`store`], [`endpoint`], [`device`], [`overlay`],
//! [`export`], [`app`], and then the two front ends, [`cli`] and `gui`.
//!
//! ```
//! use tapscope::{analysis, app::workflow, import};
//!
//! let request = workflow::OpenRequest::from_paths(vec![import::DEMO.into()]);
//! let features = tapscope::vision::FeatureCache::default();
//! let scored_run = workflow::load_run(&request, None, &features)?.content;
//! let diagnosis = &analysis::diagnose_run(&scored_run, &features)[0];
//! assert_eq!(diagnosis.verdict, analysis::Verdict::WrongSpace);
//! # Ok::<(), tapscope::model::Diagnostic>(())
//! ```

pub mod action;
pub mod analysis;
pub mod app;
pub mod cli;
pub mod device;
pub mod endpoint;
pub mod export;
pub mod geometry;
#[cfg(feature = "gui")]
pub mod gui;
pub mod import;
pub mod model;
pub mod overlay;
pub mod protocol;
pub mod store;
pub mod support;
pub mod trace;
pub mod vision;
