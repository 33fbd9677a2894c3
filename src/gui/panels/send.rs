//! Sends a step's point to the device, and shows the result.

use egui::{Label, Ui};

use super::{
    devices::listing_status_ui,
    replay::{replay_buttons_ui, replay_result_ui},
    tasks::progress_bar_ui,
};
use crate::{
    action::Gesture,
    app::{AfterSend, DeviceCommand, SendOrigin, TaskKind, workflow::PointChoice},
    device::{Input, InputEvent, InputOutcome, InputPlan, InputReport, PlanError, PointerKind},
    geometry::format_points,
    gui::{
        command::Command,
        context::PanelContext,
        forms::parse_point,
        state::{Dialog, View},
        widgets::{self, Icon, Property},
    },
    model::StepId,
};

pub const PRESS_GESTURES: [Gesture; 3] = [Gesture::Tap, Gesture::DoubleTap, Gesture::LongPress];

pub fn send_ui(ui: &mut Ui, ctx: &mut PanelContext, step_id: StepId) {
    let app = ctx.app;
    let Some(device) = app.devices().selected() else { return no_device_ui(ui, ctx) };
    if let Some(task) = app.find_task(TaskKind::Replay) {
        ui.horizontal(|ui| progress_bar_ui(ui, ctx, task));
        return;
    }
    options_ui(ui, ctx);
    let preview = app.preview_send();
    preview_ui(ui, preview.as_ref());
    let is_ready = matches!(preview, Some(Ok(_))) && !app.is_sending();
    let input_label = app
        .step_input()
        .map_or_else(|_| Gesture::Tap.label(), |step_input| describe_input(&step_input.input));
    ui.horizontal(|ui| {
        ctx.on_click(widgets::icon_button(ui, Icon::ChevronDown, "Hide these controls"), || {
            Command::ShowSendControls(false)
        });
        if !is_ready {
            ui.disable();
        }
        ctx.on_click(
            widgets::icon_button(ui, Icon::SkipForward, "Send, then go to the next step"),
            || DeviceCommand::SendStep(AfterSend::SelectNext),
        );
        let label = format!("Send {input_label} to {}", device.name());
        ctx.on_click(ui.add(widgets::primary_button(ui, &label)), || {
            DeviceCommand::SendStep(AfterSend::Stay)
        });
    });
    replay_buttons_ui(ui, ctx);
    replay_result_ui(ui, ctx);
    send_report_ui(ui, ctx, SendOrigin::Step(step_id));
}

fn describe_input(input: &Input) -> String {
    match (input.gesture, input.events.first()) {
        (Gesture::None, Some(InputEvent::Text(_))) => "text".into(),
        (Gesture::None, _) => "keys".into(),
        (gesture, _) => gesture.label(),
    }
}

/// A button that takes a finger's touch on the device as the target, if the device is touched.
pub fn record_touch_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(status) = ctx.app.devices().selected() else { return };
    if status.listed.device.pointer_kind() == PointerKind::Touch {
        let button = widgets::button(ui, Icon::Pointer, "Touch it");
        let tooltip = format!("Touch the target on {} with a finger", status.name());
        ctx.on_click(button.on_hover_text(tooltip), || DeviceCommand::RecordTouch);
    }
}

/// What stands in for [`send_ui`] while that is hidden.
pub fn send_prompt_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    replay_result_ui(ui, ctx);
    let Some(device) = ctx.app.devices().selected() else { return no_device_ui(ui, ctx) };
    let button = widgets::button(ui, Icon::Smartphone, &format!("Send to {}…", device.name()));
    ctx.on_click(button, || Command::ShowSendControls(true));
}

fn options_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let current = ctx.app.devices().send_options();
    let mut options = current;
    // The operator's choice is kept through a step that has no such point.
    let mut effective_point = ctx.app.effective_send_options().point;
    ui.horizontal(|ui| {
        let points = ctx
            .app
            .point_choices()
            .into_iter()
            .map(|choice| (choice, describe_point_choice(choice)));
        if widgets::combo_box(
            ui,
            "Point to send",
            ui.available_width() - 118.0,
            &mut effective_point,
            points,
        ) {
            options.point = effective_point;
        }
        let mut gestures = vec![(None, "as recorded".to_owned())];
        gestures.extend(PRESS_GESTURES.map(|gesture| (Some(gesture), gesture.label())));
        widgets::combo_box(ui, "Gesture to send", 112.0, &mut options.gesture, gestures);
    });
    if effective_point == PointChoice::Custom {
        let text = &mut ctx.forms.step.custom_point;
        let placeholder = "x, y in screenshot pixels";
        if widgets::text_field(ui, text, "Point in screenshot pixels", placeholder, f32::INFINITY)
            .changed()
        {
            options.custom_point = parse_point(text);
        }
    }
    if options != current {
        ctx.send(DeviceCommand::SetSendOptions(options));
    }
}

fn describe_point_choice(choice: PointChoice) -> String {
    match choice {
        PointChoice::Scored => "the action".into(),
        PointChoice::Converted => "converted".into(),
        PointChoice::Executed => "executed".into(),
        PointChoice::Predicted => "predicted, as pixels".into(),
        PointChoice::TargetCenter => "the target's center".into(),
        PointChoice::Custom => "your own point".into(),
        PointChoice::InSpace(space) => format!("as {}", space.describe()),
    }
}

fn preview_ui(ui: &mut Ui, preview: Option<&Result<InputPlan, PlanError>>) {
    match preview {
        Some(Ok(plan)) => {
            let properties = [
                Property::new("device pixel", format_points(&plan.points, 0)),
                Property::new("command", plan.command()),
            ];
            widgets::property_list(ui, properties);
        }
        Some(Err(PlanError::NoPoint)) => {
            widgets::hint(ui, "Type a point, or click one with the crosshair tool.")
        }
        Some(Err(PlanError::UnsupportedOperation(_))) => {
            widgets::hint(ui, "This action has no input to send.")
        }
        Some(Err(plan_error)) => widgets::warning(ui, plan_error),
        None => widgets::hint(ui, "The device has not reported its display size."),
    }
}

pub fn no_device_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let devices = ctx.app.devices();
    if !devices.is_searching() {
        return ctx
            .on_click(widgets::button(ui, Icon::Smartphone, "Find a device to send to"), || {
                DeviceCommand::Search
            });
    }
    listing_status_ui(ui, devices);
    if devices.listing().is_some() {
        ctx.on_click(widgets::button(ui, Icon::Smartphone, "Choose a device…"), || {
            Command::ShowView(View::Device)
        });
    }
}

/// Shows the result of the latest send, if it was started from `origin`.
pub fn send_report_ui(ui: &mut Ui, ctx: &mut PanelContext, origin: SendOrigin) {
    if ctx.app.find_task(TaskKind::Send).is_none()
        && let Some(report) = ctx.app.last_send_report(origin)
    {
        widgets::card(ui, |ui| report_ui(ui, ctx, report));
    }
}

fn report_ui(ui: &mut Ui, ctx: &mut PanelContext, report: &InputReport) {
    let outcome_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
        let color = match report.outcome {
            InputOutcome::Changed => ctx.tokens.hit,
            InputOutcome::Unchanged | InputOutcome::Unknown => ctx.tokens.warning,
            InputOutcome::Refused => ctx.tokens.miss,
        };
        ui.label(widgets::strong(report.outcome.label()).color(color));
    };
    widgets::split_row(ui, ctx, outcome_ui, |ui, ctx| {
        if report.plan.is_some() {
            ctx.on_click(widgets::icon_button(ui, Icon::Columns2, "Show before and after"), || {
                Dialog::LastSend
            });
            if let Some(directory) = ctx.app.devices().recording_directory() {
                let button = widgets::icon_button(ui, Icon::FolderOpen, "Open what was sent");
                ctx.on_click(button, || Command::open_path(directory));
            }
        }
    });
    if let Some(failure) = &report.failure {
        ui.add(Label::new(widgets::to_sentence(&failure.to_string())).wrap().selectable(true));
    }
    if let Some(plan) = &report.plan {
        let text = match report.element_label() {
            Some(label) => format!("{} on {label}", plan.command()),
            None => plan.command(),
        };
        ui.add(Label::new(widgets::small_text(text).weak()).truncate());
    }
}
