//! The keyboard shortcuts, and the credits.

use egui::{Label, RichText, Ui, vec2};

use crate::gui::{
    context::PanelContext,
    menu_items::{SECTIONS, Section},
    widgets::{self, Property},
};

const COLUMN_COUNT: usize = 3;

pub fn shortcuts_ui(ui: &mut Ui) {
    ui.spacing_mut().item_spacing.x = 32.0;
    ui.columns(COLUMN_COUNT, |columns| {
        for (index, section) in SECTIONS.iter().enumerate() {
            section_ui(&mut columns[index % COLUMN_COUNT], section);
        }
    });
    widgets::hint(
        ui,
        "Scroll or pinch to zoom, and drag to pan. Paste a screenshot or a response anywhere. Click \
         a number to copy it. Esc disarms the device, or else dismisses error messages.",
    );
}

fn section_ui(ui: &mut Ui, section: &Section) {
    ui.spacing_mut().item_spacing = vec2(6.0, 2.0);
    ui.spacing_mut().interact_size.y = 19.0;
    widgets::section_title(ui, section.title);
    for item in section.items().filter(|item| item.shortcut.is_some()) {
        let label_ui = |ui: &mut Ui, (): &mut ()| {
            ui.add(Label::new(item.label.trim_end_matches('…')).truncate());
        };
        widgets::split_row(ui, &mut (), label_ui, |ui, ()| {
            ui.label(RichText::new(item.format_shortcut(ui.ctx())).monospace().weak());
        });
    }
    ui.add_space(6.0);
}

pub fn about_ui(ui: &mut Ui, ctx: &PanelContext) {
    ui.label(concat!(env!("CARGO_PKG_DESCRIPTION"), "."));
    let properties = [
        Property::new("Version", env!("CARGO_PKG_VERSION")),
        Property::new("License", env!("CARGO_PKG_LICENSE")),
        Property::new("Your data", ctx.app.store().directory.display().to_string()),
    ];
    widgets::property_list(ui, properties);
    widgets::hint(
        ui,
        "Fonts: Inter and JetBrains Mono (SIL Open Font License). Icons: Lucide (ISC).",
    );
}
