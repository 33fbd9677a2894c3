//! A live evaluation, with the open run as its suite.

use egui::{DragValue, Label, Ui};

use super::{
    endpoints::{FormError, check_endpoints, parse_sizes, response_mode_ui},
    tasks::start_task_ui,
};
use crate::{
    app::{
        Application, EndpointCommand, FinishedEvaluation, TaskKind,
        workflow::{CustomPrompt, EvaluationRequest, TaskSelection, VariantChoice, VariantReport},
    },
    endpoint::ResponseMode,
    gui::{
        command::Command,
        context::PanelContext,
        dialogs::{breakdowns_ui, parse_typed_path},
        widgets::{self, Icon, Property, TableRow},
    },
    store,
    support::pluralize,
};

const FIELD_WIDTH: f32 = 380.0;

pub struct EvaluateForm {
    uses_pixel_variant: bool,
    uses_normalized_variant: bool,
    uses_grid_variant: bool,
    grid_size: u32,
    response_mode: ResponseMode,
    system_prompt_path: String,
    tool_schema_path: String,
    custom_space: String,
    resolutions: String,
    repeats: u32,
    is_selected_step_only: bool,
    output_directory: String,
    resume: bool,
}

impl Default for EvaluateForm {
    fn default() -> Self {
        Self {
            uses_pixel_variant: true,
            uses_normalized_variant: true,
            uses_grid_variant: false,
            grid_size: 1000,
            response_mode: ResponseMode::default(),
            system_prompt_path: String::new(),
            tool_schema_path: String::new(),
            custom_space: "pixels".into(),
            resolutions: String::new(),
            repeats: 1,
            is_selected_step_only: false,
            output_directory: String::new(),
            resume: false,
        }
    }
}

impl EvaluateForm {
    fn to_request(&self, app: &Application) -> Result<EvaluationRequest, FormError> {
        if app.suite_task_count().unwrap_or(0) == 0 {
            return Err(FormError::NoSuite);
        }
        let tasks = match app.selected_index() {
            Some(index) if self.is_selected_step_only => TaskSelection::Step(index),
            _ => TaskSelection::All,
        };
        Ok(EvaluationRequest {
            variants: self.list_variants(app)?,
            response_mode: self.response_mode,
            tasks,
            resolutions: parse_sizes(&self.resolutions)?,
            repeats: self.repeats,
            output_directory: parse_optional_path(&self.output_directory),
            resume: self.resume,
        })
    }

    fn list_variants(&self, app: &Application) -> Result<Vec<VariantChoice>, FormError> {
        let mut variants = Vec::new();
        if self.uses_pixel_variant {
            variants.push(VariantChoice::BuiltIn("pixel".into()));
        }
        if self.uses_normalized_variant {
            variants.push(VariantChoice::BuiltIn("normalized".into()));
        }
        if self.uses_grid_variant {
            variants.push(VariantChoice::BuiltIn(format!("grid:{}", self.grid_size)));
        }
        if let Some(system_prompt_path) = parse_optional_path(&self.system_prompt_path) {
            variants.push(VariantChoice::Custom(CustomPrompt {
                system_prompt_path,
                tool_schema_path: parse_optional_path(&self.tool_schema_path),
                space: store::resolve_space(&self.custom_space, app.profiles())?,
            }));
        }
        if variants.is_empty() { Err(FormError::NoVariant) } else { Ok(variants) }
    }
}

fn parse_optional_path(text: &str) -> Option<std::path::PathBuf> {
    Some(parse_typed_path(text)).filter(|path| !path.is_empty())
}

pub fn evaluate_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    widgets::scroll_column(ui, |ui| {
        ui.set_max_width(ui.available_width().min(980.0));
        ui.heading("How accurate is its grounding?");
        widgets::hint(ui, describe_suite(app));
        ui.add_space(4.0);
        form_ui(ui, &mut ctx.forms.evaluate);
        widgets::labeled_row(ui, "", |ui| start_ui(ui, ctx));
        if let Some(evaluation) = &app.endpoints().last_evaluation {
            ui.add_space(10.0);
            results_ui(ui, ctx, evaluation);
        }
    });
}

fn describe_suite(app: &Application) -> String {
    match app.suite_task_count().unwrap_or(0) {
        0 => "The open run is the suite. Open one that has screenshots and targets.".into(),
        task_count => format!(
            "The open run is the suite: {} has {} with a screenshot and a target.",
            app.scored_run().run.name(),
            pluralize(task_count, "task")
        ),
    }
}

fn start_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let request = ctx.forms.evaluate.to_request(app);
    let label = match &request {
        Ok(request) => format!("Start {}", pluralize(count_requests(request, app), "request")),
        Err(_) => "Start".into(),
    };
    let command = match check_endpoints(app) {
        Err(error) => Err(error),
        Ok(()) if app.endpoints().enabled.len() > 1 => Err(FormError::SeveralEndpoints),
        Ok(()) => request.map(EndpointCommand::Evaluate),
    };
    start_task_ui(ui, ctx, TaskKind::Evaluate, &label, command);
}

fn count_requests(request: &EvaluationRequest, app: &Application) -> usize {
    let task_count = match request.tasks {
        TaskSelection::Step(_) => 1,
        _ => app.suite_task_count().unwrap_or(0),
    };
    task_count * request.variants.len() * (request.resolutions.len() + 1) * request.repeats as usize
}

fn results_ui(ui: &mut Ui, ctx: &mut PanelContext, evaluation: &FinishedEvaluation) {
    let directory = &evaluation.results_directory;
    variants_ui(ui, &evaluation.variants);
    breakdowns_ui(ui, &evaluation.breakdowns);
    if let Some(message) = &evaluation.first_error {
        widgets::warning(ui, format!("First error: {message}"));
    }
    widgets::property_list(ui, [Property::new("Results", directory.display().to_string())]);
    if let Some(description) = evaluation.outcome.describe_retries() {
        widgets::hint(ui, description);
    }
    if let Some(description) = evaluation.outcome.describe_stop() {
        widgets::warning(
            ui,
            format!(
                "It {description}. To continue, enter that directory above and check “Resume”."
            ),
        );
    }
    ctx.on_click(widgets::button(ui, Icon::FolderOpen, "Open in the inspector"), || {
        Command::open_path(directory)
    });
}

fn variants_ui(ui: &mut Ui, reports: &[VariantReport]) {
    if reports.is_empty() {
        return;
    }
    widgets::table(ui, "variants", &TableRow::from_rows(VariantReport::to_table(reports)), 2);
    for report in reports {
        ui.add(Label::new(report.describe()).wrap().selectable(true));
    }
    widgets::section_title(ui, "Raw results");
}

fn form_ui(ui: &mut Ui, form: &mut EvaluateForm) {
    widgets::labeled_row(ui, "Variants", |ui| {
        ui.checkbox(&mut form.uses_pixel_variant, "pixel");
        ui.checkbox(&mut form.uses_normalized_variant, "normalized");
        ui.checkbox(&mut form.uses_grid_variant, "grid of");
        ui.add(DragValue::new(&mut form.grid_size).range(1..=100_000)).accessible_name("Grid");
    });
    response_mode_ui(ui, &mut form.response_mode);
    widgets::labeled_row(ui, "Your prompt", |ui| {
        let placeholder = "A file with your own system prompt (optional)";
        widgets::text_field(
            ui,
            &mut form.system_prompt_path,
            "System prompt file",
            placeholder,
            FIELD_WIDTH,
        )
    });
    if !form.system_prompt_path.trim().is_empty() {
        widgets::labeled_row(ui, "Your tool", |ui| {
            let placeholder = "A file with its JSON schema (optional)";
            widgets::text_field(
                ui,
                &mut form.tool_schema_path,
                "Tool schema file",
                placeholder,
                FIELD_WIDTH,
            )
        });
        widgets::labeled_row(ui, "Its space", |ui| {
            widgets::text_field(
                ui,
                &mut form.custom_space,
                "Space of your prompt",
                "pixels",
                FIELD_WIDTH,
            )
        });
    }
    widgets::labeled_row(ui, "Also at", |ui| {
        let placeholder = "Extra resolutions, such as 1280x720 (optional)";
        widgets::text_field(
            ui,
            &mut form.resolutions,
            "Extra resolutions",
            placeholder,
            FIELD_WIDTH,
        )
    });
    widgets::labeled_row(ui, "Repeats", |ui| {
        ui.add(DragValue::new(&mut form.repeats).range(1..=1000)).accessible_name("Repeats");
        ui.checkbox(&mut form.is_selected_step_only, "Only the selected step");
    });
    widgets::labeled_row(ui, "Directory", |ui| {
        let placeholder = "A new one in tapscope's data directory";
        widgets::text_field(
            ui,
            &mut form.output_directory,
            "Results directory",
            placeholder,
            FIELD_WIDTH,
        );
        ui.checkbox(&mut form.resume, "Resume");
    });
}
