//! The side panel of the selected step.

use egui::{Frame, Label, Margin, Panel, Ui, text::LayoutJob};

use super::{
    annotations::annotations_ui,
    conversion::conversion_ui,
    device_chain::{device_chain_ui, has_device_chain},
    diagnosis_panel::diagnosis_ui,
    episode_row::describe_success,
    labels::label_buttons_ui,
    response::{response_field_ui, response_ui},
    send::{send_prompt_ui, send_ui},
};
use crate::{
    analysis::{Outcome, ScoredStep, SpaceSource, UnscoredReason},
    gui::{
        command::Command,
        context::PanelContext,
        state::{EndpointTab, Toggle, View},
        theme,
        widgets::{self, Icon},
    },
    model::{Episode, Failure, Step},
    support::{RawRecord, format_count, redaction},
};

const MAX_TITLE_BYTES: usize = 2000;
const MAX_REASONING_BYTES: usize = 6000;
const MAX_TITLE_ROWS: usize = 4;

pub fn inspector_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let Some(index) = ctx.app.selected_index() else { return };
    let scored_step = ctx.app.scored_run().scored_step(index);
    let step = &*scored_step.step;
    let shows_send_controls = ctx.state.shows_send_controls(ctx.app);
    if shows_send_controls {
        let footer =
            Panel::bottom("send").frame(Frame::NONE.inner_margin(Margin::symmetric(12, 8)));
        footer.show(ui, |ui| send_ui(ui, ctx, step.id));
    }
    widgets::scroll_column(ui, |ui| {
        heading_ui(ui, ctx, index, &scored_step);
        warnings_ui(ui, &scored_step);
        if !step.is_attempted {
            widgets::card(ui, |ui| missing_response_ui(ui, ctx));
        }
        if step.is_counted {
            conversion_ui(ui, ctx, &scored_step);
        }
        diagnosis_ui(ui, ctx, index, &scored_step);
        ui.add_space(2.0);
        if let Some(reasoning) = &step.metadata().reasoning {
            widgets::collapsing_section("Reasoning")
                .default_open(true)
                .show_unindented(ui, |ui| reasoning_ui(ui, reasoning));
        }
        if step.is_attempted {
            widgets::collapsing_section("Model response").default_open(true).show_unindented(
                ui,
                |ui| {
                    response_ui(ui, ctx, step);
                    response_field_ui(ui, ctx);
                },
            );
        }
        widgets::collapsing_section("Target and note")
            .default_open(true)
            .show_unindented(ui, |ui| annotations_ui(ui, ctx, step));
        if has_device_chain(&scored_step) {
            lazy_section_ui(ui, ctx, "Aiden's device chain", Toggle::DeviceChain, |ui, ctx| {
                device_chain_ui(ui, ctx, &scored_step);
            });
        }
        if step.record != RawRecord::None {
            lazy_section_ui(ui, ctx, "Raw record", Toggle::RawRecord, |ui, ctx| {
                raw_record_ui(ui, ctx, step)
            });
        }
        if step.image.is_some()
            && widgets::button(ui, Icon::MessageSquare, "Ask a model about this screenshot…")
                .clicked()
        {
            ctx.send(Command::ShowView(View::Endpoint));
            ctx.send(Command::ShowEndpointTab(EndpointTab::Ask));
        }
        if !shows_send_controls {
            send_prompt_ui(ui, ctx);
        }
    });
}

/// A section whose content is computed only while it is expanded, which `toggle` records.
fn lazy_section_ui(
    ui: &mut Ui,
    ctx: &mut PanelContext,
    title: &str,
    toggle: Toggle,
    add_contents: impl FnOnce(&mut Ui, &mut PanelContext),
) {
    let section = widgets::collapsing_section(title).open(Some(ctx.state.is_enabled(toggle)));
    let response = section.show_unindented(ui, |ui| add_contents(ui, ctx));
    ctx.on_click(response.header_response, || Command::Toggle(toggle));
}

fn heading_ui(ui: &mut Ui, ctx: &mut PanelContext, index: usize, scored_step: &ScoredStep) {
    let step = &*scored_step.step;
    let run = &ctx.app.scored_run().run;
    let mut parts = Vec::new();
    if let Some(span) = run.find_episode(index) {
        episode_ui(ui, ctx, &span.episode);
        parts.push(format!("Action {}", format_count(run.action_number(index))));
    }
    if step.is_counted {
        let [number, count] = [run.step_number(index), run.counted_step_count()].map(format_count);
        parts.push(format!("Step {number} of {count}"));
    }
    parts.extend(step.origin.model.clone());
    parts.extend(step.origin.variant.clone());
    let subtitle_ui = |ui: &mut Ui, _: &mut PanelContext| {
        ui.add(Label::new(widgets::small_text(parts.join(" · ")).weak()).truncate());
    };
    widgets::split_row(ui, ctx, subtitle_ui, |ui, ctx| {
        let outcome = scored_step.outcome;
        match outcome {
            Outcome::Unscored(UnscoredReason::NoTarget) if step.origin.episode.is_some() => {}
            _ => _ = widgets::chip(ui, outcome.label(), ctx.tokens.outcome_color(outcome)),
        }
        label_buttons_ui(ui, ctx);
    });

    let short_title = step.title();
    let title = redaction::redact(step.instruction.as_deref().unwrap_or(&short_title).trim());
    let title = title[..title.floor_char_boundary(MAX_TITLE_BYTES)].to_owned();
    let mut job =
        LayoutJob::simple(title, theme::strong_font(15.0), ctx.tokens.text, ui.available_width());
    job.wrap.max_rows = MAX_TITLE_ROWS;
    ui.add(Label::new(ui.painter().layout_job(job)).selectable(true));
}

fn episode_ui(ui: &mut Ui, ctx: &mut PanelContext, episode: &Episode) {
    let goal_ui = |ui: &mut Ui, ctx: &mut PanelContext| {
        let goal = redaction::redact(episode.title()).into_owned();
        let font = egui::FontId::proportional(theme::HINT_FONT_SIZE);
        let mut job = LayoutJob::simple(goal, font, ctx.tokens.text, ui.available_width());
        job.wrap.max_rows = MAX_TITLE_ROWS;
        ui.add(Label::new(ui.painter().layout_job(job)));
    };
    widgets::split_row(ui, ctx, goal_ui, |ui, ctx| {
        widgets::chip(
            ui,
            describe_success(episode.success),
            ctx.tokens.success_color(episode.success),
        );
    });
}

fn reasoning_ui(ui: &mut Ui, reasoning: &str) {
    let text = redaction::redact(reasoning.trim());
    let end = text.floor_char_boundary(MAX_REASONING_BYTES);
    let ellipsis = if end < text.len() { "…" } else { "" };
    ui.add(Label::new(format!("{}{ellipsis}", &text[..end])).wrap().selectable(true));
}

fn warnings_ui(ui: &mut Ui, scored_step: &ScoredStep) {
    let step = &*scored_step.step;
    if let Some(failure) = &step.failure {
        widgets::warning(ui, redaction::redact(failure.message()));
    }
    if let Some(is_recorded_hit) = scored_step.disputed_verdict() {
        let verdict = if is_recorded_hit { "hit" } else { "miss" };
        let message = format!(
            "The trace records this step as a {verdict}. Edges count as inside here, and polygons \
             are tested as polygons."
        );
        widgets::warning(ui, message);
    }
    if step.action.is_truncated {
        widgets::warning(ui, "The response is truncated.");
    }
    if scored_step.resolved_space.source == SpaceSource::Chosen
        && matches!(step.failure, Some(Failure::Rejected(_)))
    {
        widgets::hint(ui, "The harness's rejection stands in any space.");
    }
}

fn missing_response_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    ui.label(widgets::strong("Add the model's response"));
    widgets::hint(
        ui,
        "Paste it anywhere in this window, type it here, or click a point with the crosshair tool.",
    );
    response_field_ui(ui, ctx);
}

fn raw_record_ui(ui: &mut Ui, ctx: &PanelContext, step: &Step) {
    let file_name = step.origin.source.file_name().unwrap_or_default();
    let mut location = format!("{}, {}", step.origin.format, file_name.display());
    if step.line > 0 {
        location = format!("{location}, line {}", format_count(step.line as usize));
    }
    widgets::hint(ui, location);
    widgets::code_block(ui, ctx.app.raw_record().unwrap_or("…"));
}
