//! Access to the public datasets: third-party predictions that the repository cannot redistribute.
//!
//! Every test that uses this module is marked `#[ignore]`.

use std::{
    env,
    path::{Path, PathBuf},
};

use serde_json::Value;
use tapscope::{analysis::ScoredRun, model::Severity};

use crate::support::{json_file, score_path_with};

/// Resolves `name` in `$TAPSCOPE_SHARED/public`, by default `../shared/public`.
pub fn dataset_path(name: &str) -> PathBuf {
    let shared_directory = match env::var_os("TAPSCOPE_SHARED") {
        Some(directory) => PathBuf::from(directory),
        None => Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared"),
    };
    let path = shared_directory.join("public").join(name);
    assert!(path.exists(), "{} does not exist; set TAPSCOPE_SHARED", path.display());
    path
}

/// Reads the expected results, keyed by dataset name.
pub fn read_expected_results() -> Value {
    json_file(dataset_path("expected.json"))
}

/// Imports and scores a dataset, joined with its annotations if it has no targets of its own.
pub fn score_dataset(name: &str) -> ScoredRun {
    let annotation_paths = match name {
        "mai-ui/screenspot-v2.json" => vec![dataset_path("annotations/screenspot-v2")],
        "mai-ui/osworld-g.json" => vec![dataset_path("annotations/osworld-g")],
        _ if name.starts_with("omniparser") => vec![dataset_path("annotations/screenspot-pro")],
        _ => Vec::new(),
    };
    let scored_run = score_path_with(dataset_path(name), &annotation_paths);
    for diagnostic in &scored_run.run.diagnostics {
        assert_eq!(diagnostic.severity, Severity::Info, "{name}: {diagnostic}");
        assert!(!diagnostic.message.contains("not used"), "{name}: {diagnostic}");
    }
    scored_run
}
