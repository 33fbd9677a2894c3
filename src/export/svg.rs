//! An overlay as SVG, for both the PNG and the report.

use super::redaction::PathRedactor;
use crate::{
    analysis::ScoredStep,
    geometry::{Point, Rect, format_number},
    overlay::{self, HALO_COLOR, LABEL_FONT_SIZE, Role, Screen, Shape, Stroke, View},
};

/// Estimated advance of an ASCII character, in ems. Other characters count as one em.
const ASCII_ADVANCE: f64 = 0.54;
/// Distance from the center of a label to its baseline, in ems.
const BASELINE_OFFSET: f64 = 0.36;
const DASHED_LINE_WIDTH: f64 = 1.5;
/// How much wider the dark outline is than the stroke on top of it.
const HALO_WIDTH: f64 = 2.5;

pub fn format_color([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

fn estimate_text_width(text: &str) -> f64 {
    let get_advance = |character: char| if character.is_ascii() { ASCII_ADVANCE } else { 1.0 };
    text.chars().map(get_advance).sum::<f64>() * LABEL_FONT_SIZE
}

/// Renders the overlay of a step as an SVG group, in the units of `view`.
pub fn render_overlay(scored_step: &ScoredStep, view: &View, redactor: &PathRedactor) -> String {
    // Labels are redacted before the layout truncates them.
    let mut shapes = overlay::build_shapes(scored_step);
    for shape in &mut shapes {
        if let Shape::Marker(.., label) | Shape::Link(.., label) | Shape::Region(.., label) = shape
        {
            *label = redactor.redact(label);
        }
    }
    let mut layers = Layers::default();
    for stroke in &overlay::layout_shapes(&shapes, view, &estimate_text_width) {
        match stroke {
            Stroke::Polyline(role, points, width) => {
                layers.add_path(*role, "polyline", points, *width, "none")
            }
            Stroke::Polygon(role, points, width) => {
                layers.add_path(*role, "polygon", points, *width, "none")
            }
            Stroke::DashedLine(role, ends) => {
                layers.add_path(*role, "polyline", ends, DASHED_LINE_WIDTH, "5 5")
            }
            Stroke::Label(role, bounds, text) => layers.add_label(*role, bounds, text),
        }
    }
    let Layers { halos, foreground } = layers;
    let line_style = r#"fill="none" stroke-linecap="round" stroke-linejoin="round""#;
    let text_style = format!(r#"font-family="Inter, sans-serif" font-size="{LABEL_FONT_SIZE}""#);
    format!(r#"<g {line_style} {text_style} text-anchor="middle">{halos}{foreground}</g>"#)
}

/// SVG elements. All halos are drawn first, so that none covers a stroke.
#[derive(Default)]
struct Layers {
    halos: String,
    foreground: String,
}

impl Layers {
    fn add_path(
        &mut self,
        role: Role,
        tag: &str,
        points: &[Point<Screen>],
        width: f64,
        dash_array: &str,
    ) {
        let points: Vec<_> =
            points.iter().map(|point| format!("{:.1},{:.1}", point.x, point.y)).collect();
        let start =
            format!(r#"<{tag} points="{}" stroke-dasharray="{dash_array}""#, points.join(" "));
        self.halos += &format!(
            r#"{start} stroke="{}" stroke-opacity=".75" stroke-width="{}"/>"#,
            format_color(HALO_COLOR),
            width + HALO_WIDTH
        );
        let color = format_color(role.color());
        self.foreground += &format!(r#"{start} stroke="{color}" stroke-width="{width}"/>"#);
    }

    fn add_label(&mut self, role: Role, bounds: &Rect<Screen>, text: &str) {
        let [x, y, width, height] = [bounds.min.x, bounds.min.y, bounds.width(), bounds.height()]
            .map(|value| format_number(value, 1));
        let style = format!(r#"rx="4" fill="{}" fill-opacity=".88""#, format_color(HALO_COLOR));
        self.foreground +=
            &format!(r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" {style}/>"#);
        self.foreground += &format!(
            r#"<text x="{:.1}" y="{:.1}" fill="{}">{}</text>"#,
            bounds.center().x,
            bounds.center().y + BASELINE_OFFSET * LABEL_FONT_SIZE,
            format_color(role.color()),
            minijinja::HtmlEscape(text)
        );
    }
}
