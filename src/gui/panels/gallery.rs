//! A virtualized grid of crops, each centered on one click.

use egui::{
    Align2, FontId, Frame, Label, Margin, Panel, Rect, Sense, StrokeKind, Ui, Vec2, WidgetInfo,
    text::TextWrapping, vec2,
};

use super::{
    labels::label_buttons_ui,
    list_painting::{paint_icon, paint_line, paint_text},
};
use crate::{
    analysis::{LabelCounts, ScoredStep},
    app::{Filter, Navigation},
    gui::{
        canvas,
        command::Command,
        context::PanelContext,
        loader::FrameSource,
        state::View,
        textures::Priority,
        theme,
        widgets::{self, Icon, RowLayout, RowScroll, SelectedRow},
    },
    model::Judgment,
    overlay,
    support::{format_count, pluralize},
};

const MIN_CELL_WIDTH: f32 = 176.0;
const CROP_ASPECT_RATIO: f32 = 1.7;
const CAPTION_HEIGHT: f32 = 52.0;
const GAP: f32 = 8.0;
const TICK_LENGTH: f32 = 12.0;
/// The most rows in one scroll area. Beyond that, `f32` offsets are too coarse.
const PAGE_ROW_COUNT: usize = 40_000;

#[derive(Default)]
pub struct GalleryForm {
    pub column_count: usize,
    scroll: RowScroll,
}

pub fn gallery_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let bar_frame = Frame::NONE.inner_margin(Margin::symmetric(10, 4));
    Panel::top("gallery bar").frame(bar_frame).show(ui, |ui| {
        widgets::split_row(ui, ctx, summary_ui, label_buttons_ui);
    });
    if ctx.app.listed_clicks().is_empty() {
        let description = "The listed steps have no click. Change the filters or the search.";
        return widgets::empty_state(ui, Icon::Images, "No click is listed", description);
    }
    Frame::NONE.inner_margin(GAP).show(ui, |ui| grid_ui(ui, ctx));
}

fn summary_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    ui.label(widgets::strong(pluralize(ctx.app.listed_clicks().len(), "click")));
    let labels = LabelCounts::from_scores(&ctx.app.scored_run().scores);
    for (judgment, count) in [(Judgment::Right, labels.right), (Judgment::Wrong, labels.wrong)] {
        let filter = Filter::Labeled(Some(judgment));
        let current = &mut ctx.forms.query.filter;
        let text = format!("{} {}", format_count(count), judgment.name());
        if ui.selectable_label(*current == filter, text).clicked() {
            *current = if *current == filter { Filter::All } else { filter };
        }
    }
    let hint = "Arrows move, O and X label, Enter inspects";
    ui.add(Label::new(widgets::small_text(hint).weak()).truncate());
}

fn grid_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let app = ctx.app;
    let column_count = (((ui.available_width() + GAP) / (MIN_CELL_WIDTH + GAP)) as usize).max(1);
    let width = ((ui.available_width() + GAP) / column_count as f32 - GAP).floor();
    let crop_size = vec2(width, (width / CROP_ASPECT_RATIO).round());
    let cell_size = crop_size + vec2(0.0, CAPTION_HEIGHT);
    let selected = app.selected_index();
    let position = app.listed_clicks().iter().position(|index| Some(*index) == selected);
    let page_size = PAGE_ROW_COUNT * column_count;
    let page_start = position.unwrap_or(0) / page_size * page_size;
    let clicks = &app.listed_clicks()[page_start..];
    let clicks = &clicks[..clicks.len().min(page_size)];

    ui.spacing_mut().item_spacing = Vec2::splat(GAP);
    ctx.forms.gallery.column_count = column_count;
    let selection = position.zip(selected).map(|(position, item_index)| SelectedRow {
        row: (position - page_start) / column_count,
        item_index,
    });
    let row_count = clicks.len().div_ceil(column_count);
    let layout = RowLayout { row_height: cell_size.y, row_count, selection, margin_row_count: 0 };
    ctx.forms.gallery.scroll = ctx.forms.gallery.scroll.show_rows(ui, layout, |ui, rows| {
        for row in clicks.chunks(column_count).skip(rows.start).take(rows.len()) {
            ui.horizontal(|ui| row.iter().for_each(|index| cell_ui(ui, ctx, *index, crop_size)));
        }
        for index in clicks.iter().skip(rows.end * column_count).take(column_count) {
            let scored_step = app.scored_run().scored_step(*index);
            let rect = Rect::from_min_size(egui::Pos2::ZERO, crop_size);
            if let Ok(crop) = Crop::new(&scored_step, rect) {
                let physical_size = crop_size * ui.pixels_per_point();
                canvas::request_crop(
                    ctx,
                    &crop.source,
                    crop.view.size,
                    crop.area,
                    physical_size.x,
                    Priority::Prefetch,
                );
            }
        }
    });
}

struct Crop {
    source: FrameSource,
    area: crate::geometry::Rect<crate::geometry::Image>,
    view: overlay::View,
}

#[derive(strum::Display)]
enum MissingCrop {
    #[strum(to_string = "No screenshot")]
    NoScreenshot,
    #[strum(to_string = "No point")]
    NoPoint,
    #[strum(to_string = "Out of bounds")]
    OutOfBounds,
}

impl Crop {
    fn new(scored_step: &ScoredStep, rect: Rect) -> Result<Self, MissingCrop> {
        let step = &scored_step.step;
        let (image, size) = step.image.clone().zip(step.size).ok_or(MissingCrop::NoScreenshot)?;
        let click = scored_step.click().ok_or(MissingCrop::NoPoint)?;
        if !size.contains(click) {
            return Err(MissingCrop::OutOfBounds);
        }
        let area = overlay::frame_point(size, click, CROP_ASPECT_RATIO.into());
        let view = overlay::View::from_area(size, area, canvas::from_egui_rect(rect));
        Ok(Self { source: FrameSource::Stored(image), area, view })
    }
}

fn cell_ui(ui: &mut Ui, ctx: &mut PanelContext, index: usize, crop_size: Vec2) {
    let tokens = ctx.tokens;
    let (rect, response) =
        ui.allocate_exact_size(crop_size + vec2(0.0, CAPTION_HEIGHT), Sense::CLICK);
    let scored_run = ctx.app.scored_run();
    let scored_step = scored_run.scored_step(index);
    let is_selected = ctx.app.selected_index() == Some(index);
    let fill = if is_selected { tokens.selected } else { tokens.card };
    ui.painter().rect_filled(rect, theme::CORNER_RADIUS, fill);
    paint_cell_crop(ui, ctx, &scored_step, Rect::from_min_size(rect.min, crop_size));

    let intent = scored_step.step.intent();
    let caption_start = rect.min + vec2(7.0, crop_size.y + 4.0);
    let font = FontId::proportional(theme::SMALL_FONT_SIZE);
    let wrapping = TextWrapping { max_rows: 2, ..TextWrapping::wrap_at_width(crop_size.x - 14.0) };
    paint_text(ui, caption_start, wrapping, &intent, font.clone(), tokens.text);
    let (status, color) = match ctx.app.find_anomaly(index) {
        Some(anomaly) => (anomaly.label(), tokens.warning),
        None if scored_step.outcome.is_scored() => {
            (scored_step.outcome.label(), tokens.outcome_color(scored_step.outcome))
        }
        None => (
            scored_step.step.origin.episode.as_deref().map_or("", |episode| episode.title()),
            tokens.weak,
        ),
    };
    let number = format_count(scored_run.run.action_number(index));
    let details = format!("{number} · {status}");
    let details = details.trim_end_matches([' ', '·']);
    paint_line(ui, caption_start + vec2(0.0, 30.0), crop_size.x - 36.0, details, font, color);
    let judgment = scored_step.judgment();
    if let Some(judgment) = judgment {
        let color = tokens.success_color(Some(judgment == Judgment::Right));
        let icon = if judgment == Judgment::Right { Icon::ThumbsUp } else { Icon::ThumbsDown };
        paint_icon(ui, rect.max - vec2(14.0, 12.0), icon, color);
        ui.painter().rect_stroke(rect, theme::CORNER_RADIUS, (1.5, color), StrokeKind::Inside);
    }
    if is_selected {
        ui.painter().rect_stroke(
            rect,
            theme::CORNER_RADIUS,
            (2.5, tokens.accent),
            StrokeKind::Inside,
        );
    }

    response.widget_info(|| {
        let label = judgment.map_or("not labeled", Judgment::name);
        let name = format!("Click {details}: {intent}, {label}");
        WidgetInfo::selected(egui::Role::ListBoxOption, true, is_selected, name)
    });
    if response.double_clicked() {
        ctx.send(Command::ShowView(View::Inspect));
    }
    ctx.on_click(response.on_hover_text(&*intent), || Navigation::Step(index));
}

fn paint_cell_crop(ui: &Ui, ctx: &mut PanelContext, scored_step: &ScoredStep, rect: Rect) {
    let painter = ui.painter_at(rect);
    let message = match Crop::new(scored_step, rect) {
        Ok(crop) if ctx.textures.load_error(&crop.source).is_some() => {
            "Unreadable screenshot".into()
        }
        Ok(Crop { source, area, view }) => {
            canvas::paint_crop(&painter, ctx, &source, &view, area, Priority::Visible);
            let mut shapes = overlay::build_shapes(scored_step);
            shapes.retain(|shape| shape.role() == overlay::Role::Target);
            canvas::paint_unlabeled_shapes(&painter, &shapes, &view);
            return paint_center_mark(&painter, rect);
        }
        Err(missing) => missing.to_string(),
    };
    painter.rect_filled(rect, 0, ctx.tokens.canvas);
    let font = FontId::proportional(theme::HINT_FONT_SIZE);
    painter.text(rect.center(), Align2::CENTER_CENTER, message, font, ctx.tokens.weak);
}

/// A dot at the click, with ticks at the crop's edges that cover none of the control.
fn paint_center_mark(painter: &egui::Painter, rect: Rect) {
    let color = theme::overlay_color(overlay::Role::Converted);
    for edge in [rect.center_top(), rect.right_center(), rect.center_bottom(), rect.left_center()] {
        let tick = [edge, edge + (rect.center() - edge).normalized() * TICK_LENGTH];
        painter.line_segment(tick, (4.0, theme::halo_color(190)));
        painter.line_segment(tick, (2.0, color));
    }
    painter.circle(rect.center(), 2.5, color, (1.0, theme::halo_color(220)));
}
