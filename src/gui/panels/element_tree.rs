//! The live screen's elements as a tree, with a search and the selected element's attributes.

use std::{collections::HashSet, sync::Arc};

use egui::{
    FontId, Frame, Grid, Label, Margin, Panel, Rect, ScrollArea, Sense, Ui, WidgetInfo, pos2, vec2,
};

use super::list_painting::{paint_icon, paint_line};
use crate::{
    app::{DeviceCommand, TaskKind},
    device::{ElementNode, ElementTree},
    geometry::format_point,
    gui::{
        context::PanelContext,
        theme,
        widgets::{self, Icon, RowLayout, RowScroll, SelectedRow},
    },
    support::redaction,
};

const ROW_HEIGHT: f32 = 22.0;
const INDENT: f32 = 9.0;
/// The greatest indentation, as a fraction of the row's width.
const MAX_INDENT_FRACTION: f32 = 0.5;
const ATTRIBUTES_HEIGHT_FRACTION: f32 = 0.4;

#[derive(Default)]
pub struct ElementTreeForm {
    /// The node whose row the pointer is over, until the canvas has drawn it.
    pub hovered_index: Option<usize>,
    search: String,
    /// The tree that the indices below refer to.
    tree: Option<Arc<ElementTree>>,
    selected_index: Option<usize>,
    collapsed_indices: HashSet<usize>,
    /// The listed nodes. It is `None` once the search or an expansion has changed.
    rows: Option<Arc<[usize]>>,
    scroll: RowScroll,
}

impl ElementTreeForm {
    pub fn selected_index(&self, tree: &Arc<ElementTree>) -> Option<usize> {
        self.selected_index.filter(|_| self.refers_to(tree))
    }

    /// Selects node `index`, and makes sure that it is listed.
    pub fn reveal(&mut self, tree: &Arc<ElementTree>, index: usize) {
        self.attach(tree);
        self.selected_index = Some(index);
        self.search.clear();
        for ancestor in tree.list_ancestors(index) {
            self.collapsed_indices.remove(&ancestor);
        }
        self.rows = None;
    }

    fn refers_to(&self, tree: &Arc<ElementTree>) -> bool {
        self.tree.as_ref().is_some_and(|own| Arc::ptr_eq(own, tree))
    }

    fn attach(&mut self, tree: &Arc<ElementTree>) {
        if !self.refers_to(tree) {
            let search = std::mem::take(&mut self.search);
            *self = Self { search, tree: Some(tree.clone()), ..Self::default() };
        }
    }

    fn is_searching(&self) -> bool {
        !self.search.trim().is_empty()
    }

    fn list_rows(&self, tree: &ElementTree) -> Arc<[usize]> {
        let query = self.search.trim().to_lowercase();
        let mut collapsed_depth = None;
        let is_listed = |index: &usize| {
            let node = &tree.nodes[*index];
            if self.is_searching() {
                return node.matches(&query);
            }
            if collapsed_depth.is_some_and(|depth| node.depth > depth) {
                return false;
            }
            collapsed_depth = self.collapsed_indices.contains(index).then_some(node.depth);
            true
        };
        (0..tree.nodes.len()).filter(is_listed).collect()
    }
}

pub fn element_tree_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    Frame::NONE.inner_margin(Margin::symmetric(12, 4)).show(ui, |ui| {
        widgets::split_row(ui, ctx, search_ui, |ui, ctx| {
            let is_idle = ctx.app.find_task(TaskKind::ReadElements).is_none();
            let button = ui.add_enabled(is_idle, widgets::primary_button(ui, "Read elements"));
            ctx.on_click(button, || DeviceCommand::ReadElements);
        });
    });
    let Some(tree) = ctx.app.devices().element_tree() else {
        let description = "Read them. They are discarded when the screen changes.";
        return widgets::empty_state(ui, Icon::ListTree, "No elements", description);
    };
    let form = &mut ctx.forms.element_tree;
    form.attach(tree);
    let rows = form.rows.clone().unwrap_or_else(|| form.list_rows(tree));
    form.rows = Some(rows.clone());
    if let Some(index) = form.selected_index {
        let height = (ATTRIBUTES_HEIGHT_FRACTION * ui.available_height()).round();
        let frame = Frame::NONE.inner_margin(Margin::symmetric(12, 8));
        let panel = Panel::bottom("attributes").frame(frame).exact_size(height);
        panel.show(ui, |ui| attributes_ui(ui, &tree.nodes[index]));
    }
    if rows.is_empty() {
        return widgets::empty_state(
            ui,
            Icon::ListFilter,
            "No element matches",
            "Change the search.",
        );
    }
    let selection = form.selected_index.and_then(|item_index| {
        Some(SelectedRow { row: rows.binary_search(&item_index).ok()?, item_index })
    });
    let layout =
        RowLayout { row_height: ROW_HEIGHT, row_count: rows.len(), selection, margin_row_count: 1 };
    ui.spacing_mut().item_spacing.y = 0.0;
    ctx.forms.element_tree.scroll =
        ctx.forms.element_tree.scroll.show_rows(ui, layout, |ui, range| {
            rows[range].iter().for_each(|index| row_ui(ui, ctx, tree, *index));
        });
}

fn search_ui(ui: &mut Ui, ctx: &mut PanelContext) {
    let form = &mut ctx.forms.element_tree;
    let field =
        widgets::text_field(ui, &mut form.search, "Search the elements", "Search…", f32::INFINITY);
    if field.changed() {
        form.rows = None;
    }
}

fn row_ui(ui: &mut Ui, ctx: &mut PanelContext, tree: &ElementTree, index: usize) {
    let form = &mut ctx.forms.element_tree;
    let node = &tree.nodes[index];
    let label = redaction::redact(&node.element.label()).into_owned();
    let (rect, response) =
        ui.allocate_exact_size(vec2(ui.available_width(), ROW_HEIGHT), Sense::CLICK);
    let is_selected = form.selected_index == Some(index);
    response.widget_info(|| WidgetInfo::selected(egui::Role::TreeItem, true, is_selected, &label));
    if is_selected {
        ui.painter().rect_filled(rect, 0, ui.visuals().selection.bg_fill);
    } else if response.hovered() {
        ui.painter().rect_filled(rect, 0, ctx.tokens.card);
    }
    let depth = if form.is_searching() { 0 } else { node.depth };
    let indent = (INDENT * depth as f32).min(MAX_INDENT_FRACTION * rect.width());
    let toggle_rect =
        Rect::from_min_size(rect.min + vec2(indent + 4.0, 0.0), vec2(18.0, ROW_HEIGHT));
    if tree.has_children(index) && !form.is_searching() {
        let is_collapsed = form.collapsed_indices.contains(&index);
        let (icon, verb) = if is_collapsed {
            (Icon::ChevronRight, "Expand")
        } else {
            (Icon::ChevronDown, "Collapse")
        };
        paint_icon(ui, toggle_rect.center(), icon, ctx.tokens.weak);
        let toggle = ui.interact(toggle_rect, response.id.with("toggle"), Sense::CLICK);
        toggle.widget_info(|| {
            WidgetInfo::labeled(egui::Role::Button, true, format!("{verb} {label}"))
        });
        if toggle.clicked() {
            if !form.collapsed_indices.remove(&index) {
                form.collapsed_indices.insert(index);
            }
            form.rows = None;
            ui.ctx().request_repaint();
        }
    }
    let color = if node.element.clickable { ctx.tokens.text } else { ctx.tokens.weak };
    let font = FontId::proportional(theme::HINT_FONT_SIZE);
    let position = pos2(toggle_rect.right(), rect.top() + 4.0);
    paint_line(ui, position, rect.right() - position.x - 8.0, &label, font, color);
    if response.hovered() {
        form.hovered_index = Some(index);
    }
    if response.clicked() {
        form.selected_index = Some(index);
        ui.ctx().request_repaint();
    }
}

fn attributes_ui(ui: &mut Ui, node: &ElementNode) {
    let bounds = node.element.bounds;
    let center = ("center".to_owned(), format_point(bounds.center(), 0));
    let max_column_width = ui.available_width() * 0.6;
    ScrollArea::vertical().auto_shrink(false).show(ui, |ui| {
        let grid = Grid::new("attributes").min_row_height(16.0).max_col_width(max_column_width);
        grid.spacing([10.0, 2.0]).show(ui, |ui| {
            let attributes = node.attributes.iter().filter(|(_, value)| !value.is_empty());
            for (name, value) in std::iter::once(&center).chain(attributes) {
                ui.add(Label::new(widgets::small_text(name).weak()).extend());
                let value = widgets::small_text(redaction::redact(value).into_owned());
                ui.add(Label::new(value).wrap().selectable(true));
                ui.end_row();
            }
        });
    });
}
