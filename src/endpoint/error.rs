//! The errors that prevent or end work with an endpoint. A failed request is a result instead.

use std::{io, path::PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("name the model")]
    MissingModel,
    #[error("give the name of the variable that holds the key, not the key itself")]
    InvalidKeyVariable,
    #[error(
        "the extra fields hold a key, and they are saved with results; put it in the key's variable"
    )]
    KeyInExtraFields,
    #[error(
        "the request URL may hold no password, no # and no key in its query; put a key in the key's \
         variable"
    )]
    SecretInUrl,
    #[error("the base URL must start with http:// or https://, and name a host")]
    InvalidBaseUrl,
    #[error("the HTTP client cannot be created")]
    HttpClient(#[source] reqwest::Error),
    #[error("there is no variant {name:?}; the variants are pixel, normalized, grid:N and custom")]
    UnknownVariant { name: String },
    #[error("the tool schema is not valid JSON: {0}")]
    InvalidToolJson(serde_json::Error),
    #[error("the tool schema must be one JSON object")]
    ToolNotAnObject,
    #[error("no step of {run_name} has both a screenshot and a target")]
    NoTasks { run_name: String },
    #[error(
        "{}: the directory exists; name a new one, or ask to resume it (--resume)",
        directory.display()
    )]
    DirectoryExists { directory: PathBuf },
    #[error("{}: it cannot be resumed: {reason}", directory.display())]
    CannotResume { directory: PathBuf, reason: ResumeError },
    #[error("the results cannot be written")]
    Io(#[from] io::Error),
}

/// Why the results in a directory cannot be continued.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResumeError {
    #[error("its results are of another model, other prompts or other parameters")]
    SettingsMismatch,
    #[error(
        "its results are of image detail {recorded}, not {requested}; pass --detail {recorded}"
    )]
    DetailMismatch { recorded: String, requested: String },
    #[error("another evaluation is writing to it")]
    Locked,
    #[error(
        "its results are of another suite: no task of this one has the instruction, screenshot \
         and target of the recorded task {task_id:?}"
    )]
    UnknownTask { task_id: String },
}
