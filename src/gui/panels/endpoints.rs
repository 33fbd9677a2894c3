//! The saved endpoints, and the tabs that use them.

use std::time::Duration;

use egui::{DragValue, TextWrapMode, Ui};

use crate::{
    app::{Application, EndpointCommand, RequestLimits},
    endpoint::{Endpoint, ResponseMode},
    geometry::{NotationError, Size, SizeError},
    gui::{
        command::Command,
        context::PanelContext,
        state::{Dialog, EndpointTab},
        widgets::{self, Icon},
    },
};

/// Why the form of a probe, a question or an evaluation cannot be submitted.
#[derive(Debug, thiserror::Error)]
pub enum FormError {
    #[error("add an endpoint first")]
    NoEndpoint,
    #[error("select an endpoint first")]
    NoEnabledEndpoint,
    #[error("select only one endpoint")]
    SeveralEndpoints,
    #[error("open a suite first")]
    NoSuite,
    #[error("select a variant")]
    NoVariant,
    #[error("enter a size")]
    NoSize,
    #[error("this step has no screenshot")]
    NoScreenshot,
    #[error("type an instruction")]
    NoInstruction,
    #[error(transparent)]
    InvalidSize(#[from] SizeError),
    #[error(transparent)]
    InvalidSpace(#[from] NotationError),
}

pub fn check_endpoints(app: &Application) -> Result<(), FormError> {
    if app.endpoints().saved.is_empty() {
        Err(FormError::NoEndpoint)
    } else if app.endpoints().enabled.is_empty() {
        Err(FormError::NoEnabledEndpoint)
    } else {
        Ok(())
    }
}

pub fn parse_sizes(text: &str) -> Result<Vec<Size>, SizeError> {
    text.split([',', ' ', ';']).filter(|token| !token.is_empty()).map(str::parse).collect()
}

pub fn response_mode_ui(ui: &mut Ui, response_mode: &mut ResponseMode) {
    widgets::labeled_row(ui, "Answer", |ui| {
        let options = [(ResponseMode::Tool, "with a tap tool"), (ResponseMode::Text, "as text")];
        widgets::combo_box(ui, "How to answer", 170.0, response_mode, options)
    });
}

pub fn endpoints_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let saved = &ctx.app.endpoints().saved;
    widgets::scroll_column(ui, |ui| {
        ui.label(widgets::strong("Endpoints"));
        if saved.is_empty() {
            widgets::hint(ui, "Add the API, relay or local server that you want to test.");
        } else {
            widgets::hint(ui, "Requests go to the selected ones.");
        }
        for (name, endpoint) in saved {
            widgets::card(ui, |ui| endpoint_ui(ui, ctx, name, endpoint));
        }
        ctx.on_click(widgets::button(ui, Icon::Plus, "Add an endpoint…"), || Dialog::AddEndpoint);
        widgets::section_title(ui, "Requests");
        limits_ui(ui, ctx);
    });
}

fn endpoint_ui(ui: &mut Ui, ctx: &mut PanelContext, name: &str, endpoint: &Endpoint) {
    let checkbox_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
        ui.style_mut().wrap_mode = Some(TextWrapMode::Truncate);
        let mut is_enabled = ctx.app.endpoints().enabled.contains(name);
        if ui.checkbox(&mut is_enabled, name).changed() {
            ctx.send(EndpointCommand::SetEnabled { name: name.into(), is_enabled });
        }
    };
    widgets::split_row(ui, ctx, checkbox_ui, |ui, ctx| {
        ctx.on_click(widgets::icon_button(ui, Icon::Pencil, &format!("Edit {name}")), || {
            Dialog::EditEndpoint(name.into())
        });
    });
    widgets::hint(
        ui,
        format!("{}, {}\n{}", endpoint.model, endpoint.api.label(), endpoint.base_url),
    );
    if let Some(probe) = endpoint.current_probe() {
        widgets::hint(ui, format!("Probed on {}: {}", probe.date, probe.space.describe()));
    }
}

fn limits_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let current = ctx.app.endpoints().limits;
    let mut concurrency = current.concurrency;
    let mut timeout_seconds = current.timeout.as_secs();
    widgets::labeled_row(ui, "concurrency", |ui| {
        ui.add(DragValue::new(&mut concurrency).range(1..=64)).accessible_name("Concurrency")
    });
    widgets::labeled_row(ui, "timeout", |ui| {
        ui.add(DragValue::new(&mut timeout_seconds).range(1..=3600).suffix(" s"))
            .accessible_name("Timeout")
    });
    let limits = RequestLimits { concurrency, timeout: Duration::from_secs(timeout_seconds) };
    if limits != current {
        ctx.send(EndpointCommand::SetLimits(limits));
    }
}

pub fn endpoint_tabs_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let tabs = [
        (EndpointTab::Probe, "Probe"),
        (EndpointTab::Ask, "Ask"),
        (EndpointTab::Evaluate, "Evaluate"),
        (EndpointTab::Record, "Record"),
    ];
    ui.horizontal(|ui| {
        for (tab, label) in tabs {
            ctx.on_click(ui.selectable_label(ctx.state.endpoint_tab == tab, label), || {
                Command::ShowEndpointTab(tab)
            });
        }
    });
}
