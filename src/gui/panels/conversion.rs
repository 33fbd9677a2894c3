//! Each stage of a step's conversion, with its numbers.

use egui::Ui;

use crate::{
    analysis::ScoredStep,
    app::Edit,
    geometry::{Model, Point, Size, format_number, format_point, format_points},
    gui::{
        context::PanelContext,
        widgets::{self, Property},
    },
    model::{Element, Rewritten, Step},
    overlay::Role,
    support::redaction,
};

const MAX_LISTED_ARGUMENTS: usize = 8;
const MAX_ARGUMENT_BYTES: usize = 80;

pub fn conversion_ui(ui: &mut Ui, ctx: &mut PanelContext, scored_step: &ScoredStep) {
    let step = &*scored_step.step;
    let color = |role| ctx.tokens.role_color(role);
    let properties = [
        Property::new("predicted", format_points(&step.action.points, 4))
            .with_color(color(Role::Predicted)),
        Property::optional("out of", format_model_size(scored_step)),
        Property::new("converted", format_points(&scored_step.converted, 1))
            .with_color(color(Role::Converted)),
        Property::new("normalized", format_points(&scored_step.normalized(), 1))
            .with_color(color(Role::Converted)),
        Property::optional("tap", format_tap(scored_step)),
        Property::optional("rewritten", step.metadata().rewritten.as_ref().map(format_rewritten)),
        Property::optional("length", format_delta(scored_step)),
        Property::new("executed", format_points(&scored_step.executed, 1))
            .with_color(color(Role::Executed)),
        Property::optional("target", format_target(step)).with_color(color(Role::Target)),
        Property::optional(scored_step.distance_label(), scored_step.describe_distance()),
        Property::optional("element", format_element(scored_step)),
        Property::new("arguments", format_arguments(step)),
    ];
    ui.add_space(2.0);
    widgets::property_list(ui, properties);
    if step.size.is_none() {
        size_field_ui(ui, ctx);
    }
    ui.add_space(2.0);
}

/// The size of the image that the model saw, unless `coord_scale` already gives it.
fn format_model_size(scored_step: &ScoredStep) -> Option<String> {
    if scored_step.step.action.points.is_empty()
        || scored_step.resolved_space.space.coord_scale().is_some()
    {
        return None;
    }
    Some(scored_step.mapping?.model_size().map(|side| format_number(side, 1)).join("×"))
}

/// The whole pixel that would be tapped, unless it equals the converted point.
fn format_tap(scored_step: &ScoredStep) -> Option<String> {
    let point = scored_step.step.action.gesture.primary_point(&scored_step.converted)?;
    let text = match scored_step.step.size?.tap_pixel(point) {
        Some([x, y]) => format!("{x}, {y}"),
        None => "out of bounds".into(),
    };
    (text != format_points(&scored_step.converted, 1)).then_some(text)
}

/// The numbers that the agent received from the proxy.
fn format_rewritten(rewritten: &Rewritten) -> String {
    let points: Vec<Point<Model>> = rewritten.points.iter().copied().map(Point::from).collect();
    format_points(&points, 4)
}

fn format_delta(scored_step: &ScoredStep) -> Option<String> {
    let delta = scored_step.step.action.details().delta?;
    let converted = scored_step.mapping?.image_from_delta(delta);
    Some(format!(
        "{} → {} px",
        format_point(delta.to_point(), 2),
        format_point(converted.to_point(), 1)
    ))
}

fn format_target(step: &Step) -> Option<String> {
    let target = step.target.as_ref()?;
    Some(match step.size {
        Some(size) => target.to_pixels(size).describe(),
        None => target.describe(),
    })
}

/// The element under the click, else the one that the response names.
fn format_element(scored_step: &ScoredStep) -> Option<String> {
    let step = &*scored_step.step;
    let clicked = scored_step.click().and_then(|click| Element::find_at(step.elements(), click));
    clicked.map(Element::label).or_else(|| step.action.details().element.clone())
}

fn format_arguments(step: &Step) -> String {
    let arguments = step.action.details().arguments.iter().take(MAX_LISTED_ARGUMENTS);
    let texts: Vec<_> = arguments
        .map(|(name, value)| {
            format!("{name}: {}", &value[..value.floor_char_boundary(MAX_ARGUMENT_BYTES)])
        })
        .collect();
    redaction::redact(&texts.join(", ")).into_owned()
}

fn size_field_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let field = widgets::labeled_row(ui, "size", |ui| {
        let placeholder = "Unknown: type it as 1920x1080";
        widgets::text_field(
            ui,
            &mut ctx.forms.step.size,
            "Screenshot size",
            placeholder,
            f32::INFINITY,
        )
    });
    if widgets::is_submitted(&field) {
        match ctx.forms.step.size.parse::<Size>() {
            Ok(size) => ctx.send(Edit::SetSize(Some(size))),
            Err(error) => ctx.forms.step.size_error = Some(error),
        }
    }
    if let Some(error) = &ctx.forms.step.size_error {
        widgets::warning(ui, error);
    }
}
