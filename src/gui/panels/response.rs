//! A step's model response, and the field for entering another.

use std::ops::Range;

use egui::{Event, FontId, Label, TextFormat, Ui, text::LayoutJob};

use crate::{
    app::Edit,
    gui::{command::Field, context::PanelContext, forms::parse_numbers, theme, widgets},
    model::Step,
    overlay::Role,
    support::redaction,
};

/// The number of bytes that are shown on each side of the parsed span.
const CONTEXT_LENGTH: usize = 1500;
const MAX_HIGHLIGHT_LENGTH: usize = 3000;
/// How many more bytes are redacted on each side, so that truncation cannot split a visible secret.
const REDACTION_MARGIN: usize = 4096;

struct Excerpt {
    text: String,
    /// The parsed span, as byte offsets into `text`.
    span: Range<usize>,
}

/// Redacts the part of `response` around `span`.
fn redact_excerpt(response: &str, span: Range<usize>) -> Excerpt {
    let span = if response.get(span.clone()).is_some() { span } else { 0..0 };
    let start =
        response.floor_char_boundary(span.start.saturating_sub(CONTEXT_LENGTH + REDACTION_MARGIN));
    let end = response
        .ceil_char_boundary(span.start + MAX_HIGHLIGHT_LENGTH + CONTEXT_LENGTH + REDACTION_MARGIN);
    let text = redaction::redact(&response[start..end]).into_owned();
    let to_redacted_offset = |offset: usize| {
        text.floor_char_boundary(redaction::redact(&response[start..offset.min(end)]).len())
    };
    let span_start = to_redacted_offset(span.start);
    let span_end = to_redacted_offset(span.end).max(span_start);
    Excerpt { text, span: span_start..span_end }
}

/// Shows the response, with the parsed span highlighted.
pub fn response_ui(ui: &mut Ui, ctx: &PanelContext, step: &Step) {
    let Some(response) = step.response.as_deref() else { return };
    let Excerpt { text, span } = redact_excerpt(response, step.action.span.clone());
    let start = text.ceil_char_boundary(span.start.saturating_sub(CONTEXT_LENGTH));
    let highlight_end = text.floor_char_boundary(span.end.min(span.start + MAX_HIGHLIGHT_LENGTH));
    let end = text.floor_char_boundary(highlight_end + CONTEXT_LENGTH);

    let create_format =
        |color| TextFormat::simple(FontId::monospace(theme::SMALL_FONT_SIZE), color);
    let plain = create_format(if span.is_empty() { ctx.tokens.text } else { ctx.tokens.weak });
    let background = ctx.tokens.role_color(Role::Predicted).gamma_multiply(0.2);
    let highlighted = TextFormat { background, ..create_format(ctx.tokens.text) };
    let mut job = LayoutJob::default();
    if start > 0 {
        job.append("…", 0.0, plain.clone());
    }
    job.append(&text[start..span.start], 0.0, plain.clone());
    job.append(&text[span.start..highlight_end], 0.0, highlighted);
    job.append(&text[highlight_end..end], 0.0, plain.clone());
    if end < text.len() {
        job.append("…", 0.0, plain);
    }
    widgets::card(ui, |ui| {
        ui.add(Label::new(job).wrap().selectable(true));
    });
}

pub fn response_field_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let text = &mut ctx.forms.step.response;
    let placeholder = "A response or a point, such as 611, 645";
    let field = widgets::text_field(ui, text, Field::Response.name(), placeholder, f32::INFINITY);
    let is_pasted = field.has_focus()
        && ui.input(|input| input.events.iter().any(|event| matches!(event, Event::Paste(_))));
    if (widgets::is_submitted(&field) || is_pasted) && !text.trim().is_empty() {
        let text = std::mem::take(text);
        field.surrender_focus();
        let is_bare_point = parse_numbers(&text).is_some() && !text.contains(['(', '[']);
        ctx.send(Edit::AddResponse(if is_bare_point { format!("({text})") } else { text }));
    }
}
