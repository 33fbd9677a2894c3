//! The arguments that select a run and control its import.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, bail};

use super::{
    import_report::print_import_report,
    output::{print_message, report_diagnostics},
    space_arguments::SpaceArguments,
};
use crate::vision::FeatureCache;
use crate::{
    action::ActionFormat,
    analysis::ScoredRun,
    app::workflow::{self, OpenRequest},
    geometry::Space,
    import::{self, BoxFormat, FieldAssignment, ImportOptions},
    model::{Diagnostic, Run, SourceFormat},
    store::Store,
    support::pluralize,
};

const MAX_PRINTED_DIAGNOSTICS: usize = 50;

#[derive(clap::Args)]
pub struct ImportArguments {
    /// The action format; by default it is detected from the model response
    #[arg(long = "family", value_name = "NAME")]
    action_format: Option<&'static ActionFormat>,
    /// Annotations, a suite or an image directory, for sizes, targets and screenshots; repeatable
    #[arg(long = "with", value_name = "PATH")]
    companion_paths: Vec<PathBuf>,
    /// The format of a table's boxes: xyxy, xywh, cxcywh or yxyx
    #[arg(long = "box-form", value_name = "FORM")]
    box_format: Option<BoxFormat>,
    /// The file format, such as table, native or screenspot; by default it is detected
    #[arg(long = "format", value_name = "NAME", value_parser = import::parse_format_name)]
    source_format: Option<SourceFormat>,
    /// The dotted path of the list of rows in a JSON document, such as details
    #[arg(long = "rows", value_name = "PATH")]
    rows_path: Option<String>,
    /// Fill a trace key from a column or a dotted path, as in point=pred_x,pred_y; repeatable. KEY
    /// is image, image_after, size, instruction, reply, point, executed, box, truth, model, episode
    /// or id. With no PATH, the key stays empty
    #[arg(long = "map", value_name = "KEY=PATH")]
    field_assignments: Vec<FieldAssignment>,
}

impl ImportArguments {
    pub fn to_options(&self) -> ImportOptions {
        ImportOptions {
            action_format: self.action_format,
            joined_paths: self.companion_paths.clone(),
            box_format: self.box_format,
            format: self.source_format,
            rows: self.rows_path.clone(),
            mapping: self.field_assignments.iter().cloned().collect(),
            ..ImportOptions::default()
        }
    }
}

/// How to import and score a run.
#[derive(clap::Args)]
pub struct LoadArguments {
    /// Shared by the load and the work that follows it.
    #[arg(skip)]
    pub features: FeatureCache,
    #[command(flatten)]
    import: ImportArguments,
    #[command(flatten)]
    pub space: SpaceArguments,
    /// Apply the annotations that were saved in the window: targets and coordinate spaces
    #[arg(long = "marks")]
    use_annotations: bool,
}

impl LoadArguments {
    /// Imports the run at `paths`, prints its diagnostics, and scores it, in `space` if given.
    pub fn load_run(&self, paths: Vec<PathBuf>, space: Option<Space>) -> Result<ScoredRun> {
        tracing::debug!(?paths, use_annotations = self.use_annotations, "loading a run");
        let request = OpenRequest { paths, options: self.import.to_options(), space };
        let store = self.use_annotations.then(Store::for_current_user);
        let loaded = workflow::load_run(&request, store.as_ref(), &self.features)?;
        print_import_diagnostics(&loaded.content.run);
        Ok(report_diagnostics(loaded))
    }
}

/// The run that a subcommand works on.
#[derive(clap::Args)]
pub struct RunArguments {
    /// A trace, a directory or a zip
    #[arg(required_unless_present = "demo")]
    paths: Vec<PathBuf>,
    /// Use the built-in run
    #[arg(long, conflicts_with = "paths")]
    demo: bool,
    #[command(flatten)]
    pub load: LoadArguments,
}

impl RunArguments {
    pub fn load_run(&self) -> Result<ScoredRun> {
        let paths = if self.demo { vec![import::DEMO.into()] } else { self.paths.clone() };
        self.load.load_run(paths, self.load.space.resolve()?)
    }
}

pub fn print_import_diagnostics(run: &Run) {
    print_import_report(&run.import_report);
    run.diagnostics.iter().take(MAX_PRINTED_DIAGNOSTICS).for_each(print_message);
    let omitted_count = run.diagnostics.len().saturating_sub(MAX_PRINTED_DIAGNOSTICS)
        + run.unlisted_diagnostic_count;
    if omitted_count > 0 {
        print_message(format_args!("and {}", pluralize(omitted_count, "more problem")));
    }
}

/// Fails if the outcome of any of `step_indices` depends on a guessed coordinate space.
pub fn require_known_space(scored_run: &ScoredRun, step_indices: &[usize]) -> Result<()> {
    let Some(&index) =
        step_indices.iter().find(|&&index| scored_run.scores[index].is_space_guessed)
    else {
        return Ok(());
    };
    let step = &scored_run.run.steps[index];
    let guessed_space = scored_run.scored_step(index).resolved_space.space;
    let message = format!(
        "nothing says which space the predicted points are in. Pass --space TEXT or --coord-scale \
         N; the best guess is --space {guessed_space}, and `tapscope diagnose` ranks the others"
    );
    bail!(Diagnostic::new(step.origin.display_path(), message).at_line(step.line))
}

/// Converts a 1-based `step_number` to an index into `scored_run`.
pub fn resolve_step_index(scored_run: &ScoredRun, step_number: usize) -> Result<usize> {
    let step_count = scored_run.run.counted_step_count();
    scored_run.run.find_step(step_number).with_context(|| {
        format!("invalid --step {step_number}: the steps are numbered from 1 to {step_count}")
    })
}

/// Drops `scored_run` but leaks its steps, since freeing them takes a tenth of the import time.
///
/// The rest of the run is dropped, which removes the directories of unpacked archives.
pub fn drop_leaking_steps(scored_run: ScoredRun) {
    let run = Arc::clone(&scored_run.run);
    drop(scored_run);
    if let Some(mut run) = Arc::into_inner(run) {
        std::mem::forget(std::mem::take(&mut run.steps));
    }
}
