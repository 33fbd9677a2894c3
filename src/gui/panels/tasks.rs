//! The controls that start a task, show its progress and cancel it.

use egui::{ProgressBar, Ui};

use super::endpoints::FormError;
use crate::{
    app::{self, EndpointCommand, Progress, TaskKind, TaskStatus},
    gui::{
        context::PanelContext,
        theme,
        widgets::{self, Icon},
    },
    support::format_count,
};

/// The task's progress and its stop button, laid out from right to left.
pub fn task_status_ui(ui: &mut Ui, ctx: &mut PanelContext, task: TaskStatus) {
    if task.kind.is_cancellable() {
        let label = format!("Stop {}", describe_task(task.kind).to_lowercase());
        ctx.on_click(widgets::icon_button(ui, Icon::X, &label), || {
            app::Command::CancelTask(task.id)
        });
    }
    ui.label(widgets::small_text(format_progress(task)).color(ctx.tokens.accent));
}

/// The button that sends `command`, or the progress of the task of `kind` while that runs.
pub fn start_task_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    kind: TaskKind,
    label: &str,
    command: Result<EndpointCommand, FormError>,
) {
    ui.horizontal(|ui| {
        if let Some(task) = ctx.app.find_task(kind) {
            return progress_bar_ui(ui, ctx, task);
        }
        let button = ui.add_enabled(command.is_ok(), widgets::primary_button(ui, label));
        match command {
            Ok(command) => ctx.on_click(button, || command),
            Err(error) => widgets::hint(ui, widgets::to_sentence(&error.to_string())),
        }
    });
}

pub fn progress_bar_ui(ui: &mut Ui, ctx: &mut PanelContext, task: TaskStatus) {
    ctx.on_click(ui.button("Cancel"), || app::Command::CancelTask(task.id));
    let fraction = match task.progress {
        Some(Progress { completed, total: Some(total) }) => completed as f32 / total.max(1) as f32,
        _ => 0.0,
    };
    let progress_bar =
        ProgressBar::new(fraction).text(format_progress(task)).corner_radius(theme::CORNER_RADIUS);
    ui.add(progress_bar.desired_width(ui.available_width().min(320.0)));
}

fn format_progress(task: TaskStatus) -> String {
    let label = describe_task(task.kind);
    match task.progress {
        None => format!("{label}…"),
        Some(Progress { completed, total: None }) => {
            format!("{label}… {} steps", format_count(completed))
        }
        Some(Progress { completed, total: Some(total) }) => {
            format!("{label}… {} of {}", format_count(completed), format_count(total))
        }
    }
}

fn describe_task(kind: TaskKind) -> &'static str {
    match kind {
        TaskKind::Open => "Opening",
        TaskKind::OpenComparison => "Opening the other run",
        TaskKind::CompareScreens => "Checking clicks",
        TaskKind::ReadScreenshots => "Reading screenshots",
        TaskKind::Export => "Exporting",
        TaskKind::Connect => "Connecting",
        TaskKind::Capture => "Capturing",
        TaskKind::ReadElements => "Reading the elements",
        TaskKind::Send => "Sending",
        TaskKind::Replay => "Replaying",
        TaskKind::RecordTouch => "Waiting for a touch",
        TaskKind::Probe => "Probing",
        TaskKind::StartRecording => "Starting the proxy",
        TaskKind::Ask => "Asking",
        TaskKind::Evaluate => "Evaluating",
        TaskKind::CompareLiveScreen | TaskKind::Background | TaskKind::Service => "Working",
    }
}
