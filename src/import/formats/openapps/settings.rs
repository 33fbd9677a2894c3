//! An experiment's settings, from `config.yaml` or else from `exp_args.pkl`.

use std::path::Path;

use serde_json::Value;

use super::pickle::Pickle;
use crate::{
    geometry::{Preset, Size, Space},
    import::sink::ImportConfig,
    model::Diagnostic,
    support::file,
};

/// The top-level keys under which a file keeps its settings.
struct SectionNames {
    agent: &'static str,
    environment: &'static str,
}

const YAML_SECTIONS: SectionNames =
    SectionNames { agent: "agent", environment: "browsergym_env_args" };
const PICKLE_SECTIONS: SectionNames = SectionNames { agent: "agent_args", environment: "env_args" };

/// The settings that affect coordinates. The files also hold API keys, which are never read.
#[derive(Default)]
pub struct Settings {
    pub model: Option<String>,
    pub parser: Option<String>,
    pub coord_scale: Option<String>,
    pub viewport: Option<Size>,
}

impl Settings {
    pub fn read(directory: &Path, config: &ImportConfig) -> Result<Self, Diagnostic> {
        let yaml_paths = [directory.join("config.yaml"), directory.with_file_name("config.yaml")]
            .map(|path| config.confine_path(path));
        if let Some((path, text)) =
            yaml_paths.iter().flatten().find_map(|path| Some((path, file::read_text(path).ok()?)))
        {
            // The parser's message quotes nearby lines, which may hold a key.
            let document: Value = serde_saphyr::from_str(&text).map_err(|error| {
                Diagnostic::new(path, "not valid YAML")
                    .at_line(error.location().map_or(0, |location| location.line()))
            })?;
            return Ok(Self::from_fields(YAML_SECTIONS, |path| {
                let value = document
                    .pointer(&format!("/{}", path.join("/")))
                    .filter(|value| !value.is_null())?;
                Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            }));
        }
        let path = directory.join("exp_args.pkl");
        match Pickle::read(&path) {
            Ok(pickle) => Ok(Self::from_fields(PICKLE_SECTIONS, |path| pickle.get_scalar(path))),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(Diagnostic::new(&path, error)),
        }
    }

    /// `get_value` returns the scalar at a path of keys and list indices.
    fn from_fields(sections: SectionNames, get_value: impl Fn(&[&str]) -> Option<String>) -> Self {
        let get_agent_value = |key| get_value(&[sections.agent, key]);
        let get_size = |path: &[&str]| {
            let get_side = |index| get_value(&[path, &[index]].concat())?.parse().ok();
            Size::checked(get_side("0")?, get_side("1")?).ok()
        };
        Self {
            model: get_agent_value("model_pretty_name").or_else(|| get_agent_value("model_name")),
            parser: get_agent_value("action_parser"),
            coord_scale: get_agent_value("coord_scale"),
            viewport: get_size(&[sections.environment, "task_kwargs", "screen_resolution"])
                .or_else(|| get_size(&["device", "viewport"])),
        }
    }

    /// The configured space. A null `coord_scale` means the parser's default.
    pub fn space(&self) -> Option<Space> {
        match (&self.coord_scale, self.parser.as_deref()) {
            (Some(scale), _) => scale.parse().ok(),
            (None, Some("qwen3vl")) => Some(Space::grid(1000.0)),
            (None, Some("opencua")) => {
                Preset::from_name("opencua").map(|preset| preset.unit.into())
            }
            (None, Some("uitars" | "fara")) => Some(Space::PIXELS),
            (None, None) if self.model.is_some() => Some(Space::PIXELS),
            _ => None,
        }
    }
}
