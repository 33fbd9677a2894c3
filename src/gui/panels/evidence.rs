//! For each leading space, crops around where it puts the clicks.

use std::sync::Arc;

use egui::{Align2, CursorIcon, Label, Rect, Sense, TextureHandle, Ui, Vec2, WidgetInfo};

use crate::{
    analysis::Diagnosis,
    app::{EvidenceStrips, Navigation},
    gui::{context::PanelContext, textures::DerivedTextures, theme, widgets},
    overlay::StripSource,
};

const CROP_GAP: f32 = 3.0;
const MAX_CROP_SIDE: f32 = 72.0;

pub fn evidence_ui(ui: &mut Ui, ctx: &mut PanelContext, diagnosis: &Diagnosis) {
    let Some(evidence) = ctx.app.evidence_strips() else {
        return widgets::hint(ui, "Cropping the screenshots…");
    };
    let textures = upload_crops(ui, &mut ctx.textures.crops, evidence);
    let column_count = evidence.step_indices.len();
    let side = ((ui.available_width() + CROP_GAP) / column_count as f32 - CROP_GAP).floor();
    let size = Vec2::splat(side.min(MAX_CROP_SIDE));
    ui.spacing_mut().item_spacing = Vec2::splat(CROP_GAP);
    for (strip, textures) in evidence.strips.iter().zip(textures.chunks(column_count)) {
        let mut label = strip.source.describe();
        if matches!(strip.source, StripSource::Converted(space) if diagnosis.is_in_use(space)) {
            label += " (in use)";
        }
        ui.add(Label::new(widgets::small_text(&label).weak()).truncate());
        ui.horizontal(|ui| {
            for (index, texture) in evidence.step_indices.iter().zip(textures) {
                let (rect, response) = ui.allocate_exact_size(size, Sense::CLICK);
                let name =
                    format!("Step {} in {label}", ctx.app.scored_run().run.step_number(*index));
                response.widget_info(|| WidgetInfo::labeled(egui::Role::Button, true, &name));
                paint_crop(ui, ctx, rect, texture.as_ref());
                let response =
                    response.on_hover_cursor(CursorIcon::PointingHand).on_hover_text(name);
                ctx.on_click(response, || Navigation::Step(*index));
            }
        });
    }
}

fn upload_crops(
    ui: &Ui,
    cache: &mut DerivedTextures<EvidenceStrips>,
    evidence: &Arc<EvidenceStrips>,
) -> Vec<Option<TextureHandle>> {
    let crops = evidence.strips.iter().flat_map(|strip| &strip.crops);
    cache.get_or_upload(ui.ctx(), evidence, crops.map(Option::as_ref)).to_vec()
}

fn paint_crop(ui: &Ui, ctx: &PanelContext, rect: Rect, texture: Option<&TextureHandle>) {
    if let Some(texture) = texture {
        let image = egui::Image::new(texture).corner_radius(theme::CORNER_RADIUS);
        return image.paint_at(ui, rect);
    }
    let painter = ui.painter();
    painter.rect_filled(rect, theme::CORNER_RADIUS, ctx.tokens.canvas);
    let font = egui::TextStyle::Small.resolve(ui.style());
    painter.text(rect.center(), Align2::CENTER_CENTER, "outside", font, ctx.tokens.weak);
}
