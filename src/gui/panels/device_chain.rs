//! What Aiden's devices would send for the step's point.

use egui::Ui;

use crate::{
    analysis::ScoredStep,
    app::Edit,
    device::aiden::{self, HidMode},
    geometry::{Crop, Space, format_point},
    gui::{
        command::Command,
        context::PanelContext,
        state::Tool,
        widgets::{self, Property},
    },
    model::SourceFormat,
};

/// Whether the step is Aiden's, or is read on the plane or in the active area that Aiden uses.
pub fn has_device_chain(scored_step: &ScoredStep) -> bool {
    let space = scored_step.resolved_space.space;
    let is_aiden = matches!(
        scored_step.step.origin.format,
        SourceFormat::AidenEpisode | SourceFormat::AidenResults | SourceFormat::AidenSuite
    );
    is_aiden || space == Space::NORMALIZED || space.crop.is_some()
}

pub fn device_chain_ui(ui: &mut Ui, ctx: &mut PanelContext, scored_step: &ScoredStep) {
    let Some((click, size)) = scored_step.click().zip(scored_step.step.size) else {
        return widgets::hint(ui, "This needs a point and a screenshot size.");
    };
    let space = scored_step.resolved_space.space;
    let detected_area = ctx.app.active_area();
    let area = space.crop.or(detected_area).unwrap_or(Crop::from_size(size));
    let normalized = area.size.normalized_from_image(click - area.origin.to_vector());
    let device_info = ctx.app.devices().selected().and_then(|status| status.info.as_ref());
    let screen = device_info.map_or(area.size, |info| info.display.size);
    let origin = format_point(area.origin, 1);
    let area_text = match (space.crop, detected_area) {
        (Some(_), _) => format!("{} at {origin}", area.size),
        (None, Some(_)) => format!("{} at {origin}, between black bars", area.size),
        (None, None) => "the whole screenshot".into(),
    };
    let format_value =
        |value: Option<[u32; 2]>| value.map_or("rejected".into(), |[x, y]| format!("{x}, {y}"));
    let properties = [
        Property::new("active area", area_text),
        Property::new("normalized", format_point(normalized, 2)),
        Property::new(
            "ADB pixel",
            format!("{} on {screen}", format_value(aiden::adb_pixel(normalized, screen))),
        ),
        Property::new(
            "HID touch",
            format_value(aiden::hid_value(normalized, size, area, HidMode::Touchscreen)),
        ),
        Property::new(
            "HID mouse",
            format_value(aiden::hid_value(normalized, size, area, HidMode::Mouse)),
        ),
    ];
    widgets::property_list(ui, properties);
    ui.horizontal_wrapped(|ui| {
        ctx.on_click(ui.button("Draw the area"), || Command::SelectTool(Tool::ActiveArea));
        if detected_area.is_some()
            && space.crop.is_none()
            && ui.button("Read the numbers within it").clicked()
        {
            ctx.send(Edit::SetSpace(
                ctx.app.space_scope(),
                Some(Space { crop: detected_area, ..space }),
            ));
        }
    });
}
