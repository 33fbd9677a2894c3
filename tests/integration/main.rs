//! Tests that need no display, no adb and no network.

mod action_complexity;
mod action_parsing;
mod agent_formats;
mod aiden_device;
mod analysis;
mod annotations;
mod api_logs;
mod arming;
mod cases;
mod commands;
mod comparison;
mod container_mutations;
mod containers;
mod converted_files;
mod device;
mod diagnosis;
mod endpoint_memory;
mod endpoint_servers;
mod endpoints;
mod episode_actions;
mod episode_comparison;
mod episode_exports;
mod evaluation;
mod exif_orientation;
mod export_inside_run;
mod export_round_trip;
mod exports;
mod field_mapping;
mod following;
mod formats;
mod gates;
mod image_formats;
mod image_resolution;
mod inspect_logs;
mod limits;
mod live_stream;
mod native_trace;
mod playwright_traces;
mod proxy;
mod proxy_correction;
mod proxy_recording;
mod redaction;
mod released_names;
mod replay;
mod resume;
mod same_answer;
mod samples;
mod screenshot_evidence;
mod send_safety;
mod spaces;
mod stages;
mod store;
#[path = "../support/mod.rs"]
mod support;
mod tables;
mod temporary_files;
mod traces;
mod window;
mod window_walk;

/// Quick, and the same on every run.
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
