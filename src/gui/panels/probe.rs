//! Probes endpoints for hidden rescaling.

use egui::{Label, Ui};

use super::{
    endpoints::{FormError, check_endpoints, parse_sizes},
    space_actions::{fix_button_ui, save_profile_ui},
    tasks::start_task_ui,
};
use crate::{
    app::{
        Application, Edit, EndpointCommand, FinishedProbe, SettingsCommand, TaskKind,
        workflow::ProbeImages,
    },
    endpoint::{Probe, ProbeReport},
    export::{Fix, format_markdown_table},
    gui::{
        command::Command,
        context::PanelContext,
        state::View,
        widgets::{self, Icon, TableRow},
    },
};

#[derive(Default)]
pub struct ProbeForm {
    /// `None` until the operator edits the sizes.
    sizes: Option<String>,
    uses_open_run: bool,
}

pub fn probe_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    widgets::scroll_column(ui, |ui| {
        ui.set_max_width(ui.available_width().min(860.0));
        ui.heading("Which space does this endpoint use?");
        widgets::hint(
            ui,
            "The probe draws screens with one red button, asks for it in pixels, and measures the \
             scale of the answers.",
        );
        ui.add_space(4.0);
        form_ui(ui, ctx);
        if let Some(probe) = &ctx.app.endpoints().last_probe {
            ui.add_space(10.0);
            results_ui(ui, ctx, probe);
        }
    });
}

fn form_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let form = &mut ctx.forms.probe;
    let has_scored_steps = app.scored_run().counts().scored_count() > 0;
    form.uses_open_run &= has_scored_steps;
    let mut sizes_text = form.sizes.clone().unwrap_or_else(|| format_default_sizes(app));
    widgets::labeled_row(ui, "Sizes", |ui| {
        if form.uses_open_run {
            ui.disable();
        }
        if widgets::text_field(ui, &mut sizes_text, "Sizes", "1920x1080", 460.0).changed() {
            form.sizes = Some(sizes_text.clone());
        }
    });
    if has_scored_steps {
        widgets::labeled_row(ui, "", |ui| {
            ui.checkbox(
                &mut form.uses_open_run,
                "Use the open run's screenshots and targets instead",
            )
        });
    }

    let images = match parse_sizes(&sizes_text) {
        _ if form.uses_open_run => Ok(ProbeImages::Suite(Box::new(app.scored_run().clone()))),
        Ok(sizes) if sizes.is_empty() => Err(FormError::NoSize),
        Ok(sizes) => Ok(ProbeImages::Generated(sizes)),
        Err(error) => Err(error.into()),
    };
    if let Ok(images) = &images {
        widgets::labeled_row(ui, "", |ui| widgets::hint(ui, describe_request_count(app, images)));
    }
    let command = check_endpoints(app).and(images).map(EndpointCommand::Probe);
    widgets::labeled_row(ui, "", |ui| {
        start_task_ui(ui, ctx, TaskKind::Probe, "Start the probe", command)
    });
}

/// The selected screenshot's size, followed by the standard ones.
fn format_default_sizes(app: &Application) -> String {
    let selected_size = app.selected_step().and_then(|selected| selected.step.size);
    let extra_size = selected_size.filter(|size| !Probe::SIZES.contains(size));
    let sizes = extra_size.iter().chain(&Probe::SIZES);
    sizes.map(|size| format!("{}x{}", size.width(), size.height())).collect::<Vec<_>>().join(", ")
}

fn describe_request_count(app: &Application, images: &ProbeImages) -> String {
    match images {
        ProbeImages::Suite(_) => {
            format!(
                "Up to {} requests for each screenshot size and endpoint.",
                Probe::default().budget
            )
        }
        ProbeImages::Generated(sizes) => {
            let plan = Probe { sizes: sizes.clone(), ..Probe::default() };
            let endpoint_count = app.endpoints().enabled.len().max(1);
            let [min, max] = plan.request_count_range().map(|count| count * endpoint_count);
            format!("{min} to {max} requests: each size gets more until its scale converges.")
        }
    }
}

fn results_ui(ui: &mut Ui, ctx: &mut PanelContext, probe: &FinishedProbe) {
    widgets::table(ui, "probe", &TableRow::from_rows(ProbeReport::to_table(&probe.reports)), 2);
    for report in &probe.reports {
        ui.push_id(&report.endpoint, |ui| {
            widgets::card(ui, |ui| report_ui(ui, ctx, report, probe))
        });
    }
    ui.horizontal_wrapped(|ui| {
        ctx.on_click(widgets::button(ui, Icon::Copy, "Copy as Markdown"), || {
            Command::copy_text(
                format_markdown_table(&ProbeReport::to_table(&probe.reports)),
                "the table",
            )
        });
        ctx.on_click(widgets::button(ui, Icon::FolderOpen, "Open in the inspector"), || {
            Command::open_path(&probe.run_directory)
        });
    });
}

fn report_ui(ui: &mut Ui, ctx: &mut PanelContext, report: &ProbeReport, probe: &FinishedProbe) {
    ui.label(widgets::strong(&report.endpoint));
    if let [conclusion, warnings @ ..] = report.advice.as_slice() {
        ui.add(Label::new(conclusion.to_string()).wrap().selectable(true));
        for warning in warnings {
            widgets::warning(ui, warning);
        }
    }
    if let Some(message) = probe.updates.get(&report.endpoint).and_then(|update| update.describe())
    {
        widgets::hint(ui, message);
    }
    let Some((space, last_probed)) = report.space.zip(report.sizes.last()) else { return };
    let selected_step = ctx.app.selected_step();
    ui.horizontal_wrapped(|ui| {
        if selected_step.is_some()
            && ui.add(widgets::primary_button(ui, "Apply to the open run")).clicked()
        {
            ctx.send(Edit::SetSpace(ctx.app.space_scope(), Some(space)));
            ctx.send(Command::ShowView(View::Inspect));
        }
        let size =
            selected_step.and_then(|selected| selected.step.size).unwrap_or(last_probed.size);
        fix_button_ui(ui, ctx, || Some(Fix::new(&space, size)));
        // There is one name field, so each of several reports is saved under its endpoint's name.
        if probe.reports.len() == 1 {
            save_profile_ui(ui, ctx, space);
        } else {
            ctx.on_click(ui.button("Save as a profile"), || SettingsCommand::SaveProfile {
                name: format!("{} (probed)", report.endpoint),
                space,
            });
        }
    });
}
