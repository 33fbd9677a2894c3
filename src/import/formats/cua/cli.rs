//! The sessions of `cua do`: each turn has one action, and the screenshot after it.

use std::{path::Path, sync::Arc};

use super::list_turn_files;
use crate::{
    geometry::Space,
    import::{context::Context, episode_file::parse_document},
    model::{Diagnostic, Episode, Executed},
    support::{ImageSource, RawRecord, file},
};

pub const FIRST_TURN: &str = "turn_001";
const RESPONSE_SUFFIX: &str = "_agent_response.json";
const SCREENSHOT_FILE: &str = "screenshot.png";

pub fn recognize(directory: &Path) -> bool {
    directory.join(FIRST_TURN).join(format!("{FIRST_TURN}{RESPONSE_SUFFIX}")).is_file()
}

pub fn read(episode: &Arc<Episode>, context: &mut Context) {
    let mut image_name = None;
    for path in list_turn_files(context.directory()) {
        if !path.to_string_lossy().ends_with(RESPONSE_SUFFIX) {
            continue;
        }
        let screenshot = Some(path.with_file_name(SCREENSHOT_FILE)).filter(|path| path.is_file());
        let initial_count = context.steps.len();
        if let Err(diagnostic) = read_turn(&path, episode, context) {
            context.diagnostics.push(diagnostic);
        }
        for step in &mut context.steps[initial_count..] {
            step.image_name.clone_from(&image_name);
            step.metadata_mut().image_after = screenshot.as_ref().map(ImageSource::file);
        }
        if screenshot.is_some() {
            image_name = Some(format!("{}/{SCREENSHOT_FILE}", super::get_turn_name(&path)));
        }
    }
}

fn read_turn(path: &Path, episode: &Arc<Episode>, context: &mut Context) -> Result<(), Diagnostic> {
    let text = file::read_json(path).map_err(|error| Diagnostic::new(path, error))?;
    let document = parse_document(&text, path)?;
    let output = document.get("response").and_then(|response| response.get_path(&["output"]));
    let output = output.ok_or_else(|| Diagnostic::new(path, "missing field `response.output`"))?;
    for item in output.to_objects() {
        let calls = super::parse_item(item.text, context);
        for call in calls.map_err(|error| Diagnostic::new(path, error))? {
            let mut step = context.create_step(|origin| {
                origin.model = document.get_string("model");
                origin.space = Some(Space::PIXELS);
                origin.episode = Some(episode.clone());
            });
            step.external_id = item.get_string("call_id");
            step.executed = Executed::from_predicted(&call.action);
            step.response = Some(item.text.into());
            step.set_call(call);
            step.record = RawRecord::Fields(item.text.into());
            context.steps.push(step);
        }
    }
    Ok(())
}
