//! Starts the recording proxy, and shows its state in every view.

use egui::{DragValue, Label, RichText, Ui};

use super::endpoints::{FormError, check_endpoints};
use crate::{
    app::{Application, Recording, RecordingCommand},
    endpoint::proxy::Correction,
    gui::{
        command::Command,
        context::PanelContext,
        widgets::{self, Icon},
    },
    store,
    support::pluralize,
};

const DEFAULT_PORT: u16 = 8787;
const MAX_CONTENT_WIDTH: f32 = 620.0;

pub struct RecordForm {
    port: u16,
    /// The space in which the agent reads points, as typed.
    agent_space: String,
}

impl Default for RecordForm {
    fn default() -> Self {
        Self { port: DEFAULT_PORT, agent_space: "pixels".into() }
    }
}

pub fn record_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    widgets::scroll_column(ui, |ui| {
        ui.set_max_width(ui.available_width().min(MAX_CONTENT_WIDTH));
        ui.heading("Record any agent");
        ui.label(
            "Point your agent at a local address. Its requests, with the key that it sends, pass to \
             the endpoint, and its clicks appear here as a run.",
        );
        ui.add_space(4.0);
        match ctx.app.recording() {
            Some(recording) => widgets::card(ui, |ui| base_url_ui(ui, ctx, recording)),
            None => start_ui(ui, ctx),
        }
        widgets::section_title(ui, "Correction");
        widgets::labeled_row(ui, "agent reads", |ui| {
            let text = &mut ctx.forms.record.agent_space;
            widgets::text_field(ui, text, "The space that the agent reads", "pixels", 220.0)
        });
        match store::resolve_space(&ctx.forms.record.agent_space, ctx.app.profiles()) {
            Ok(_)
                if let Some(correction) =
                    ctx.app.recording().and_then(|recording| recording.correction) =>
            {
                widgets::hint(
                    ui,
                    format!("Each response is converted: {}.", describe_correction(correction)),
                )
            }
            Ok(_) => widgets::hint(
                ui,
                "Once the diagnosis has decided on the model's space, a button offers to convert \
                 each response to this one. Until you press it, nothing is changed.",
            ),
            Err(error) => widgets::warning(ui, error),
        }
    });
}

fn select_endpoint(app: &Application) -> Result<&str, FormError> {
    check_endpoints(app)?;
    let mut names = app.endpoints().enabled.iter();
    names.next().filter(|_| names.len() == 0).map(String::as_str).ok_or(FormError::SeveralEndpoints)
}

fn start_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    widgets::labeled_row(ui, "port", |ui| {
        let field = ui.add(DragValue::new(&mut ctx.forms.record.port));
        field.accessible_name("Port").on_hover_text("0 takes any free port")
    });
    let endpoint_name = select_endpoint(ctx.app);
    ui.horizontal(|ui| {
        let button =
            ui.add_enabled(endpoint_name.is_ok(), widgets::primary_button(ui, "Start recording"));
        let port = ctx.forms.record.port;
        match endpoint_name {
            Ok(name) => ctx
                .on_click(button, || RecordingCommand::Start { endpoint_name: name.into(), port }),
            Err(error) => widgets::hint(ui, widgets::to_sentence(&error.to_string())),
        }
    });
}

fn base_url_ui(ui: &mut Ui, ctx: &mut PanelContext, recording: &Recording) {
    ui.label(widgets::strong("Give the agent this base URL"));
    let assignment = format!("{}={}", recording.base_url_variable, recording.base_url);
    for (text, description) in
        [(&recording.base_url, "the base URL"), (&assignment, "the variable")]
    {
        ui.horizontal(|ui| {
            let button = widgets::icon_button(ui, Icon::Copy, &format!("Copy {description}"));
            ctx.on_click(button, || Command::copy_text(text, description));
            ui.add(Label::new(RichText::new(text).monospace()).selectable(true));
        });
    }
    widgets::hint(ui, format!("The run is saved in {}.", recording.directory.display()));
    if recording.step_count == 0 {
        widgets::hint(ui, "The run opens when the first action arrives.");
    }
    if let Some(problem) = &recording.last_problem {
        widgets::warning(ui, problem);
    }
}

/// The bar that is shown for as long as the proxy runs.
pub fn recording_bar_ui(ui: &mut Ui, ctx: &mut PanelContext, recording: &Recording) {
    let status_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
        ui.label(widgets::strong("● Recording").color(ctx.tokens.miss));
        if let Some(problem) = &recording.last_problem {
            let count = RichText::new(pluralize(recording.problem_count, "problem"));
            let description = widgets::to_sentence(&problem.to_string());
            ui.label(count.color(ctx.tokens.warning)).on_hover_text(description);
        }
        if recording.correction.is_none() {
            widgets::chip(ui, "Responses pass unchanged", ctx.tokens.weak);
        }
        let actions = pluralize(recording.step_count, "action");
        let summary =
            format!("{actions} from {} at {}", recording.endpoint_name, recording.base_url);
        ui.add(Label::new(summary).truncate().selectable(true));
    };
    widgets::split_row(ui, ctx, status_ui, |ui, ctx| {
        let button = ui.button("Stop recording").on_hover_text("The agent loses its connection");
        ctx.on_click(button, || RecordingCommand::Stop);
        if recording.step_count > 0 && !ctx.app.is_recording_open() {
            ctx.on_click(ui.button("Open the recording"), || RecordingCommand::Open);
        }
        correction_ui(ui, ctx, recording);
    });
}

fn describe_correction(correction: Correction) -> String {
    format!("{} to {}", correction.model_space.describe(), correction.agent_space.describe())
}

/// Laid out from right to left.
fn correction_ui(ui: &mut Ui, ctx: &mut PanelContext, recording: &Recording) {
    if let Some(correction) = recording.correction {
        ctx.on_click(ui.button("Stop rewriting"), || RecordingCommand::SetCorrection(None));
        widgets::chip(
            ui,
            &format!("Rewriting {}", describe_correction(correction)),
            ctx.tokens.hit,
        );
    } else if let Ok(agent_space) =
        store::resolve_space(&ctx.forms.record.agent_space, ctx.app.profiles())
        && let Some(correction) = ctx.app.suggest_correction(agent_space)
    {
        let button = ui.add(widgets::primary_button(
            ui,
            &format!("Rewrite {}", describe_correction(correction)),
        ));
        let tooltip = "Converts the points in each later response. Use it only if the agent does not \
                       convert them itself";
        ctx.on_click(button.on_hover_text(tooltip), || {
            RecordingCommand::SetCorrection(Some(correction.into()))
        });
    }
}
