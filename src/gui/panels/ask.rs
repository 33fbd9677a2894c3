//! Asks the enabled endpoints about the selected step's screenshot.

use egui::{Label, Ui};

use super::{
    endpoints::{FormError, check_endpoints, response_mode_ui},
    send,
    tasks::start_task_ui,
};
use crate::{
    app::{Application, DeviceCommand, EndpointCommand, SendOrigin, TaskKind},
    endpoint::{AskResult, ResponseMode},
    geometry::format_point,
    gui::{
        context::PanelContext,
        widgets::{self, Property},
    },
    model::{Step, StepId},
    overlay::Role,
};

/// The names of the variants that can be asked in, each with its label.
const VARIANTS: [(&str, &str); 3] =
    [("pixel", "pixels"), ("normalized", "normalized 0–1000"), ("grid:1", "0–1 fractions")];
/// How many bytes are shown of the end of a response, which is where its action is.
const RESPONSE_TAIL_LENGTH: usize = 240;

pub struct AskForm {
    /// The step that was selected in the previous frame.
    step_id: Option<StepId>,
    instruction: String,
    variant_name: &'static str,
    response_mode: ResponseMode,
}

impl Default for AskForm {
    fn default() -> Self {
        // Every server accepts a request for text, and the probe measures one.
        Self {
            step_id: None,
            instruction: String::new(),
            variant_name: "pixel",
            response_mode: ResponseMode::Text,
        }
    }
}

impl AskForm {
    fn to_command(&self, app: &Application, step: &Step) -> Result<EndpointCommand, FormError> {
        check_endpoints(app)?;
        if step.image.is_none() {
            return Err(FormError::NoScreenshot);
        }
        match self.instruction.trim() {
            "" => Err(FormError::NoInstruction),
            instruction => Ok(EndpointCommand::Ask {
                instruction: instruction.into(),
                variant_name: self.variant_name.into(),
                response_mode: self.response_mode,
            }),
        }
    }
}

pub fn ask_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let Some(scored_step) = app.selected_step() else { return };
    let step = &*scored_step.step;
    widgets::scroll_column(ui, |ui| {
        form_ui(ui, &mut ctx.forms.ask, step);
        let command = ctx.forms.ask.to_command(app, step);
        start_task_ui(ui, ctx, TaskKind::Ask, "Send the question", command);
        let answers = app.endpoints().answers(step.id);
        if answers.is_empty() {
            return;
        }
        for answer in answers {
            ui.push_id(&answer.endpoint_name, |ui| {
                widgets::card(ui, |ui| answer_ui(ui, ctx, answer))
            });
        }
        if app.devices().selected().is_some() {
            send::send_report_ui(ui, ctx, SendOrigin::Answer(step.id));
        } else {
            send::no_device_ui(ui, ctx);
        }
    });
}

fn form_ui(ui: &mut Ui, form: &mut AskForm, step: &Step) {
    if form.step_id.replace(step.id) != Some(step.id)
        && let Some(instruction) = &step.instruction
    {
        form.instruction.clone_from(instruction);
    }
    ui.label(widgets::strong("Ask about this screenshot"));
    widgets::text_area(ui, &mut form.instruction, "Instruction", "Open the settings", 3);
    widgets::labeled_row(ui, "Answer in", |ui| {
        widgets::combo_box(ui, "Space to ask in", 170.0, &mut form.variant_name, VARIANTS)
    });
    response_mode_ui(ui, &mut form.response_mode);
}

fn answer_ui(ui: &mut Ui, ctx: &mut PanelContext, answer: &AskResult) {
    let name_ui = |ui: &mut Ui, _: &mut PanelContext| {
        ui.add(Label::new(widgets::strong(&answer.endpoint_name)).truncate());
    };
    widgets::split_row(ui, ctx, name_ui, |ui, ctx| {
        if answer.outcome.is_scored() {
            widgets::chip(ui, answer.outcome.label(), ctx.tokens.outcome_color(answer.outcome));
        }
    });
    if let Some(failure) = &answer.exchange.failure {
        widgets::warning(ui, failure.message());
    }
    if let Some(no_answer) = &answer.no_answer {
        widgets::warning(ui, no_answer);
    }
    let response = answer.response.as_deref().unwrap_or_default();
    let tail_start =
        response.ceil_char_boundary(response.len().saturating_sub(RESPONSE_TAIL_LENGTH));
    let properties = [
        Property::new("response", &response[tail_start..]),
        Property::optional("converted", answer.click.map(|point| format_point(point, 1)))
            .with_color(ctx.tokens.role_color(Role::Other)),
        Property::new("latency", format!("{} ms", answer.exchange.latency.as_millis())),
    ];
    widgets::property_list(ui, properties);
    if answer.click.is_some() {
        widgets::hint(ui, format!("Coordinate space: {}.", answer.applied_space));
    }
    if let Some((point, device)) = answer.click.zip(ctx.app.devices().selected()) {
        ctx.on_click(ui.button(format!("Send tap to {}", device.name())), || {
            DeviceCommand::SendAnswer(point)
        });
    }
    widgets::collapsing_section("Request")
        .show_unindented(ui, |ui| widgets::code_block(ui, &answer.exchange.request));
    widgets::collapsing_section("Response")
        .show_unindented(ui, |ui| widgets::code_block(ui, &answer.exchange.body));
}
