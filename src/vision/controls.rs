//! The regions of a screenshot that look like one control each.

use super::layout::{Layout, Region, is_text_line};
use crate::geometry::{Image, Point, Rect};

// Lengths are in working pixels.
const MAX_BUTTON_HEIGHT: f32 = 72.0;
const MAX_BUTTON_WIDTH: f32 = 720.0;
/// A box with more lines in it is a container, such as a toolbar.
const MAX_BUTTON_LINE_COUNT: usize = 3;
/// A lower blob of an icon's shape is a short word.
const MIN_ICON_HEIGHT: f32 = 14.0;
/// The clickable margin around a text or an icon.
const PADDING: f32 = 4.0;
/// Lines whose gap is a smaller fraction of their height are one wrapped label.
const MIN_ROW_GAP: f64 = 0.55;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ControlKind {
    Button,
    Icon,
    Text,
}

#[derive(Clone, Copy, Debug)]
struct Control {
    kind: ControlKind,
    /// The bounds of what is drawn, without padding.
    bounds: Rect<Image>,
}

/// The buttons, icons and lines of text of one screenshot.
#[derive(Debug)]
pub struct Controls {
    /// A button precedes any control that it overlaps, and an icon precedes any text.
    controls: Vec<Control>,
    /// [`PADDING`] in screenshot pixels.
    padding: f64,
}

impl Controls {
    pub(super) fn new(layout: &Layout) -> Self {
        let is_in_any = |region: &Region, containers: &[Region]| {
            containers.iter().any(|container| container.contains_box(region))
        };
        let icons: Vec<_> =
            layout.icons.iter().copied().filter(|icon| icon.height() >= MIN_ICON_HEIGHT).collect();
        let is_button = |region: &Region| {
            region.height() <= MAX_BUTTON_HEIGHT
                && region.width() <= MAX_BUTTON_WIDTH
                && layout.lines.iter().filter(|line| region.contains_box(line)).count()
                    <= MAX_BUTTON_LINE_COUNT
                && !is_in_any(region, &icons)
        };
        let mut buttons: Vec<_> = layout.boxes.iter().copied().filter(is_button).collect();
        buttons.sort_by(|a, b| a.area().total_cmp(&b.area()));

        let scale = layout.scale();
        let create_control = |kind, region: &Region| Control {
            kind,
            bounds: region.to_f64().cast_unit().scale(1.0 / scale, 1.0 / scale),
        };
        let mut controls: Vec<_> =
            buttons.iter().map(|button| create_control(ControlKind::Button, button)).collect();
        for icon in icons.iter().filter(|icon| !is_in_any(icon, &buttons)) {
            controls.push(create_control(ControlKind::Icon, icon));
        }
        for line in layout.lines.iter().filter(|line| !is_in_any(line, &buttons)) {
            let kind = if is_text_line(line) { ControlKind::Text } else { ControlKind::Icon };
            controls.push(create_control(kind, line));
        }
        Self { controls, padding: f64::from(PADDING) / scale }
    }

    pub fn is_empty(&self) -> bool {
        self.controls.is_empty()
    }

    /// The bounds of the control under `point`, in whole pixels.
    pub fn find_at(&self, point: Point<Image>) -> Option<Rect<Image>> {
        Some(self.compute_clickable_area(self.find_control(point)?).round_out())
    }

    /// The areas within `radius` of `point` that clearly belong to another control than the one
    /// under `point`. There are none if no control is under it.
    pub fn find_neighbors(&self, point: Point<Image>, radius: f64) -> Vec<Rect<Image>> {
        let Some(own) = self.find_control(point) else { return Vec::new() };
        let own_area = self.compute_clickable_area(own);
        let vicinity = Rect::new(point, point).inflate(radius, radius);
        let mut neighbors = Vec::new();
        for other in self.controls.iter().filter(|other| are_separate(own, other)) {
            let mut area = self.compute_clickable_area(other);
            if !area.intersects(&vicinity) {
                continue;
            }
            if own.kind == ControlKind::Text && !overlap_vertically(own, other) {
                // The rows of a menu or a list are clickable beyond their text.
                area.min.x = area.min.x.min(own_area.min.x);
                area.max.x = area.max.x.max(own_area.max.x);
            }
            neighbors.extend(subtract_overlap(area, own_area));
        }
        neighbors
    }

    fn find_control(&self, point: Point<Image>) -> Option<&Control> {
        let mut controls = self.controls.iter();
        let drawn = controls.clone().find(|control| control.bounds.contains_inclusive(point));
        drawn.or_else(|| {
            controls.find(|control| self.compute_clickable_area(control).contains_inclusive(point))
        })
    }

    fn compute_clickable_area(&self, control: &Control) -> Rect<Image> {
        let padding = if control.kind == ControlKind::Button { 1.0 } else { self.padding };
        control.bounds.inflate(padding, padding)
    }
}

fn overlap_vertically(a: &Control, b: &Control) -> bool {
    a.bounds.min.y < b.bounds.max.y && b.bounds.min.y < a.bounds.max.y
}

/// Whether `a` and `b` cannot be parts of one control, such as an icon and its label.
fn are_separate(a: &Control, b: &Control) -> bool {
    use ControlKind::{Icon, Text};
    if a.bounds.intersects(&b.bounds) {
        return false;
    }
    match (a.kind, b.kind) {
        (Icon, Text) | (Text, Icon) => false,
        (Text, Text) if !overlap_vertically(a, b) => {
            let gap = (a.bounds.min.y - b.bounds.max.y).max(b.bounds.min.y - a.bounds.max.y);
            gap >= MIN_ROW_GAP * a.bounds.height().max(b.bounds.height())
        }
        _ => true,
    }
}

/// The largest part of `area` that lies on one side of `excluded`.
fn subtract_overlap(area: Rect<Image>, excluded: Rect<Image>) -> Option<Rect<Image>> {
    let Rect { min, max } = area;
    let parts = [
        Rect::new(min, Point::new(max.x, max.y.min(excluded.min.y))),
        Rect::new(Point::new(min.x, min.y.max(excluded.max.y)), max),
        Rect::new(min, Point::new(max.x.min(excluded.min.x), max.y)),
        Rect::new(Point::new(min.x.max(excluded.max.x), min.y), max),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).max_by(|a, b| a.area().total_cmp(&b.area()))
}
