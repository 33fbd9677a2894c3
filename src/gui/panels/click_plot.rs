//! The plot of all clicks on the frame.

use egui::{
    Align2, CursorIcon, FontId, Mesh, Pos2, Rect, Sense, StrokeKind, Ui, Vec2, WidgetInfo, vec2,
};

use crate::{
    analysis::{ClickDot, ClickPlot},
    app::Query,
    geometry::{Image, Point},
    gui::{command::Command, context::PanelContext, theme, widgets},
    support::pluralize,
};

const MAX_HEIGHT: f32 = 380.0;
/// The space around the frame, as a fraction of its size, for clicks that are out of bounds.
const MARGIN_FRACTION: f32 = 0.04;
/// With more dots than this, they are drawn as squares, which take a fraction of the vertices.
const MAX_ROUND_DOT_COUNT: usize = 2000;
const HOVER_RADIUS: f32 = 9.0;
const GRID_EXTENT: f64 = 1000.0;

pub fn click_plot_ui(ui: &mut Ui, ctx: &mut PanelContext, plot: &ClickPlot) {
    let tokens = ctx.tokens;
    let frame_size = vec2(plot.frame.width() as f32, plot.frame.height() as f32);
    let outer_size = frame_size * (1.0 + 2.0 * MARGIN_FRACTION);
    let scale = (vec2(ui.available_width(), MAX_HEIGHT) / outer_size).min_elem();
    let (rect, response) =
        ui.allocate_exact_size(vec2(ui.available_width(), outer_size.y * scale), Sense::CLICK);
    response.widget_info(|| WidgetInfo::labeled(egui::Role::Image, true, "Plot of all clicks"));
    let frame = Rect::from_center_size(rect.center(), frame_size * scale);
    let project =
        |point: Point<Image>| -> Pos2 { frame.min + vec2(point.x as f32, point.y as f32) * scale };
    let painter = ui.painter_at(rect);
    painter.rect(frame, 3, tokens.field, (1.0, tokens.weak), StrokeKind::Outside);

    let grid = Rect::from_min_max(frame.min, project(Point::splat(GRID_EXTENT))).intersect(frame);
    if grid != frame {
        let outline = [grid.right_top(), grid.right_bottom(), grid.left_bottom()];
        painter.extend(egui::Shape::dashed_line(&outline, (1.0, tokens.weak), 4.0, 4.0));
        let font = FontId::proportional(theme::SMALL_FONT_SIZE);
        painter.text(
            grid.max - Vec2::splat(4.0),
            Align2::RIGHT_BOTTOM,
            "1000 px",
            font,
            tokens.weak,
        );
    }
    let mut mesh = Mesh::default();
    for dot in &plot.dots {
        let color = if dot.is_suspect { tokens.warning } else { tokens.accent };
        let center = project(dot.point);
        if plot.dots.len() > MAX_ROUND_DOT_COUNT {
            mesh.add_colored_rect(Rect::from_center_size(center, Vec2::splat(2.5)), color);
            continue;
        }
        let radius = (2.2 + 0.6 * (dot.step_indices.len() as f32).log2()).min(5.0);
        if dot.is_suspect {
            painter.circle_stroke(center, radius, (1.4, color));
        } else {
            painter.circle_filled(center, radius, color);
        }
    }
    painter.add(mesh);

    let hovered_dot = response.hover_pos().and_then(|pointer| {
        let dots = plot.dots.iter().map(|dot| (project(dot.point).distance(pointer), dot));
        let (distance, dot) = dots.min_by(|(a, _), (b, _)| a.total_cmp(b))?;
        (distance <= HOVER_RADIUS).then_some(dot)
    });
    if let Some(dot) = hovered_dot {
        painter.circle_stroke(project(dot.point), 7.0, (1.5, tokens.text));
        let response = response
            .on_hover_cursor(CursorIcon::PointingHand)
            .on_hover_text_at_pointer(describe_dot(ctx, dot));
        ctx.on_click(response, || {
            Command::ShowSteps(Query {
                steps: Some(dot.step_indices[..].into()),
                ..Query::default()
            })
        });
    }
    let scaling = if plot.has_mixed_sizes { ", with other sizes scaled to it" } else { "" };
    widgets::hint(
        ui,
        format_args!(
            "A {} frame{scaling}. Rings are misses and anomalies. Clicks that stop at the dashed \
             line suggest a 0–1000 grid used as pixels.",
            plot.frame
        ),
    );
}

fn describe_dot(ctx: &PanelContext, dot: &ClickDot) -> String {
    match dot.step_indices[..] {
        [index] => ctx.app.scored_run().run.steps[index].intent().into(),
        _ => pluralize(dot.step_indices.len(), "click"),
    }
}
