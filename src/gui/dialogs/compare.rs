//! Chooses side B of a comparison.

use egui::{Button, Ui};

use crate::{
    app::{ComparisonTarget, DocumentCommand, Filter, Query},
    gui::{
        context::PanelContext,
        state::{Dialog, PathPurpose},
        widgets::{self, Icon},
    },
    store,
};

const MAX_LISTED_GROUPS: usize = 100;

pub fn compare_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    widgets::hint(
        ui,
        "Episodes are matched by id, else by goal, and steps by id, else by content. The two sides \
         are shown next to each other.",
    );
    widgets::section_title(ui, "With another run");
    ctx.on_click(widgets::button(ui, Icon::FolderOpen, "Choose the run…"), || {
        Dialog::Path(PathPurpose::Compare)
    });
    if ctx.app.scored_run().run.groups.len() > 1 {
        widgets::section_title(ui, "One model or variant with another");
        ui.horizontal(|ui| groups_ui(ui, ctx));
    }
    widgets::section_title(ui, "With itself in another space");
    ui.horizontal(|ui| space_ui(ui, ctx));
}

fn groups_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let groups = &ctx.app.scored_run().run.groups;
    // A followed run may have lost groups since they were chosen.
    let mut indices =
        ctx.forms.dialog.compared_groups.unwrap_or([0, 1]).map(|index| index.min(groups.len() - 1));
    for (index, name) in indices.iter_mut().zip(["Side A", "Side B"]) {
        let options = groups.iter().take(MAX_LISTED_GROUPS).map(|group| group.label()).enumerate();
        widgets::combo_box(ui, name, 170.0, index, options);
    }
    ctx.forms.dialog.compared_groups = Some(indices);
    if ui.add_enabled(indices[0] != indices[1], Button::new("Compare these")).clicked() {
        ctx.forms.query = Query::from_filter(Filter::Group(indices[0]));
        ctx.submit_dialog(DocumentCommand::Compare(ComparisonTarget::Groups(indices)));
    }
}

fn space_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let text = &mut ctx.forms.dialog.text;
    let field = widgets::text_field(
        ui,
        text,
        "Other space",
        "1000, a preset, a profile or any notation",
        346.0,
    );
    let space = store::resolve_space(text, ctx.app.profiles()).ok();
    let button = ui.add_enabled(space.is_some(), Button::new("Compare spaces"));
    if (button.clicked() || widgets::is_submitted(&field))
        && let Some(space) = space
    {
        ctx.submit_dialog(DocumentCommand::Compare(ComparisonTarget::Space(space)));
    }
}
