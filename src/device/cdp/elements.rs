//! Builds the element tree from a DOM snapshot and the accessibility tree.

use std::collections::HashMap;

use euclid::Transform2D;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    CdpError,
    session::{Session, Target},
    snapshot::{Document, Layout, Node, Snapshot, Style},
    viewport::Viewport,
};
use crate::{
    device::{ElementNode, ElementTree},
    geometry::{Image, Rect, Vector},
    model::Element,
};

/// Each visible child frame costs at most five protocol calls. Further ones stay leaves.
const MAX_CHILD_FRAME_COUNT: usize = 16;
const MAX_ATTRIBUTE_LENGTH: usize = 300;
/// A click listener on a larger part of the screen is event delegation, not a control.
const MAX_LISTENER_AREA_FRACTION: f64 = 0.5;
const CONTROL_ROLES: [&str; 17] = [
    "DisclosureTriangle",
    "button",
    "checkbox",
    "combobox",
    "link",
    "menuitem",
    "menuitemcheckbox",
    "menuitemradio",
    "option",
    "radio",
    "searchbox",
    "slider",
    "spinbutton",
    "switch",
    "tab",
    "textbox",
    "treeitem",
];
const STATE_NAMES: [&str; 7] =
    ["checked", "disabled", "expanded", "focused", "pressed", "required", "selected"];

#[derive(Deserialize)]
struct AccessibilityTree {
    nodes: Vec<AccessibilityNode>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AccessibilityNode {
    #[serde(rename = "backendDOMNodeId")]
    backend_id: i64,
    ignored: bool,
    role: AccessibilityValue,
    name: AccessibilityValue,
    value: AccessibilityValue,
    properties: Vec<AccessibilityProperty>,
}

#[derive(Deserialize)]
struct AccessibilityProperty {
    name: String,
    value: AccessibilityValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AccessibilityValue {
    value: Value,
}

impl AccessibilityValue {
    fn to_text(&self) -> String {
        match &self.value {
            Value::Null => String::new(),
            Value::String(text) => text.trim().into(),
            other => other.to_string(),
        }
    }
}

/// What a node inherits from its ancestors.
#[derive(Clone, Copy)]
struct Ancestry {
    /// The index in the tree of the nearest listed ancestor.
    parent_index: Option<usize>,
    clip: Rect<Image>,
    /// The clip of an absolutely positioned node, which escapes static ancestors.
    absolute_clip: Rect<Image>,
}

impl Ancestry {
    const fn new(parent_index: Option<usize>, clip: Rect<Image>) -> Self {
        Self { parent_index, clip, absolute_clip: clip }
    }
}

struct Frame<'a> {
    target: &'a Target,
    snapshot: &'a Snapshot,
    image_from_layout: Transform2D<f64, Layout, Image>,
    ancestry: Ancestry,
}

struct TreeBuilder<'a> {
    session: &'a mut Session,
    viewport: &'a Viewport,
    nodes: Vec<ElementNode>,
    child_frame_count: usize,
}

/// Reads the elements that are visible in `viewport`.
pub fn read_tree(session: &mut Session, viewport: &Viewport) -> Result<ElementTree, CdpError> {
    let snapshot = Snapshot::capture(session, &Target::Tab)?;
    let document = (snapshot.decode_document(0))
        .ok_or_else(|| session.to_invalid_response("DOM snapshot", "no rendered document"))?;
    let scale = viewport.capture_scale() / viewport.page.metrics.layout_scale;
    let offset = viewport.page.visual_offset.cast_unit() * viewport.capture_scale();
    let frame = Frame {
        target: &Target::Tab,
        snapshot: &snapshot,
        image_from_layout: Transform2D::scale(scale, scale).then_translate(-offset),
        ancestry: Ancestry::new(None, viewport.capture_size.rect()),
    };
    let mut builder = TreeBuilder { session, viewport, nodes: Vec::new(), child_frame_count: 0 };
    builder.append_document(&frame, &document)?;
    Ok(ElementTree { nodes: builder.nodes })
}

impl TreeBuilder<'_> {
    fn append_document(&mut self, frame: &Frame, document: &Document) -> Result<(), CdpError> {
        let parameters = json!({"frameId": document.frame_id});
        let tree: AccessibilityTree =
            self.session.query(frame.target, "Accessibility.getFullAXTree", parameters)?;
        let accessibility_nodes: HashMap<_, _> =
            tree.nodes.iter().filter(|node| !node.ignored).map(|n| (n.backend_id, n)).collect();
        let default_accessibility = AccessibilityNode::default();

        let mut ancestries: Vec<Ancestry> = Vec::with_capacity(document.nodes.len());
        for node in &document.nodes {
            let mut ancestry = node.parent_index.map_or(frame.ancestry, |index| ancestries[index]);
            let parent = node.parent_index.map(|index| &document.nodes[index]);
            if let Some(layout_bounds) = node.bounds {
                let bounds = match parent {
                    Some(_) => frame.image_from_layout.outer_transformed_box(&layout_bounds),
                    None => frame.ancestry.clip,
                };
                let visible_bounds = apply_clip(node, bounds, frame, &mut ancestry);
                if let Some(visible_bounds) = visible_bounds {
                    let accessibility = (accessibility_nodes.get(&node.backend_id).copied())
                        .unwrap_or(&default_accessibility);
                    let is_clickable = self.has_click_behavior(node, parent, visible_bounds);
                    let mut element_node = create_node(node, accessibility, visible_bounds);
                    element_node.element.clickable |= is_clickable;
                    ancestry.parent_index = self.append_node(element_node, ancestry.parent_index);
                    let child_ancestry = Ancestry::new(ancestry.parent_index, visible_bounds);
                    match self.append_child_frame(frame, node, bounds, child_ancestry) {
                        // The frame is loading or was removed.
                        Err(error @ CdpError::Rejected { .. }) => {
                            tracing::debug!(%error, "cannot read a child frame");
                        }
                        result => result?,
                    }
                }
            }
            ancestries.push(ancestry);
        }
        Ok(())
    }

    /// Whether a script or a style makes `node` a control, whatever its role.
    fn has_click_behavior(&self, node: &Node, parent: Option<&Node>, bounds: Rect<Image>) -> bool {
        let has_pointer = |node: &Node| node.style(Style::Cursor) == "pointer";
        let max_area = self.viewport.capture_size.area() * MAX_LISTENER_AREA_FRACTION;
        let is_container = is_root(node) || bounds.area() > max_area;
        let is_control =
            node.handles_clicks || (has_pointer(node) && !parent.is_some_and(has_pointer));
        is_control && !is_container && node.tag != "#text"
    }

    /// Appends `node` unless it adds no information. Returns the parent index of its children.
    fn append_node(&mut self, mut node: ElementNode, parent_index: Option<usize>) -> Option<usize> {
        let is_disabled = node.attributes.iter().any(|(name, _)| name == "disabled");
        node.element.clickable &= !is_disabled;
        let parent = parent_index.map(|index| &self.nodes[index]);
        let Element { id, name, role, clickable, .. } = &node.element;
        let is_redundant = match role.as_str() {
            "generic" => !clickable && name.is_empty() && id.is_empty(),
            "StaticText" => {
                name.is_empty() || parent.is_some_and(|parent| parent.element.name == *name)
            }
            "LineBreak" | "ListMarker" => true,
            _ => false,
        };
        if is_redundant {
            return parent_index;
        }
        node.depth = parent.map_or(0, |parent| parent.depth + 1);
        self.nodes.push(node);
        Some(self.nodes.len() - 1)
    }

    /// Appends the content of `owner`, if it is a frame. `bounds` is its unclipped border box.
    fn append_child_frame(
        &mut self,
        frame: &Frame,
        owner: &Node,
        bounds: Rect<Image>,
        ancestry: Ancestry,
    ) -> Result<(), CdpError> {
        let is_frame = matches!(owner.tag.as_str(), "iframe" | "frame");
        if !is_frame || self.child_frame_count >= MAX_CHILD_FRAME_COUNT {
            return Ok(());
        }
        self.child_frame_count += 1;
        let (remote_target, remote_snapshot);
        let (target, snapshot) = if owner.content_document_index.is_some() {
            (frame.target, frame.snapshot)
        } else {
            let node = json!({"backendNodeId": owner.backend_id});
            let frame_id = self.session.read_frame_id(frame.target, node)?;
            remote_target = self.session.attach_frame(&frame_id)?;
            remote_snapshot = Snapshot::capture(self.session, &remote_target)?;
            (&remote_target, &remote_snapshot)
        };
        let Some(document) = snapshot.decode_document(owner.content_document_index.unwrap_or(0))
        else {
            return Ok(());
        };
        let read_inset =
            |styles| owner.sum_lengths(styles) * self.viewport.page.metrics.layout_scale;
        let left = read_inset([Style::BorderLeftWidth, Style::PaddingLeft]);
        let right = read_inset([Style::BorderRightWidth, Style::PaddingRight]);
        let top = read_inset([Style::BorderTopWidth, Style::PaddingTop]);
        let scale = bounds.width() / (left + document.viewport_width + right);
        let origin = bounds.min.to_vector() + Vector::new(left, top) * scale;
        let image_from_layout = Transform2D::scale(scale, scale).then_translate(origin);
        self.append_document(&Frame { target, snapshot, image_from_layout, ancestry }, &document)
    }
}

/// The overflow and the listeners of these nodes apply to the whole viewport.
fn is_root(node: &Node) -> bool {
    matches!(node.tag.as_str(), "#document" | "html" | "body")
}

/// Returns the visible part of `bounds`, and updates `ancestry` for the children of `node`.
fn apply_clip(
    node: &Node,
    bounds: Rect<Image>,
    frame: &Frame,
    ancestry: &mut Ancestry,
) -> Option<Rect<Image>> {
    // A text node has the styles of its parent, whose clip is already in `ancestry`.
    let position = if node.tag == "#text" { "static" } else { node.style(Style::Position) };
    let clip = match position {
        "fixed" => frame.ancestry.clip,
        "absolute" => ancestry.absolute_clip,
        _ => ancestry.clip,
    };
    let overlap = clip.intersection_unchecked(&bounds);
    ancestry.clip = clip;
    if !is_root(node) && node.style(Style::OverflowX) != "visible" {
        ancestry.clip.min.x = overlap.min.x;
        ancestry.clip.max.x = overlap.max.x;
    }
    if !is_root(node) && node.style(Style::OverflowY) != "visible" {
        ancestry.clip.min.y = overlap.min.y;
        ancestry.clip.max.y = overlap.max.y;
    }
    if position != "static" {
        ancestry.absolute_clip = ancestry.clip;
    }
    let is_hidden = matches!(node.style(Style::Visibility), "hidden" | "collapse");
    overlap.to_non_empty().filter(|_| !is_hidden)
}

fn create_node(node: &Node, accessibility: &AccessibilityNode, bounds: Rect<Image>) -> ElementNode {
    let role = Some(accessibility.role.to_text()).filter(|role| !role.is_empty());
    let role = role.unwrap_or_else(|| "generic".into());
    // BrowserGym's actions name an element by its `bid`.
    let id = node.find_attribute("bid").or_else(|| node.find_attribute("id"));
    let element = Element {
        id: id.unwrap_or_default().into(),
        name: accessibility.name.to_text(),
        clickable: CONTROL_ROLES.contains(&role.as_str()),
        role,
        bounds,
    };
    ElementNode { element, depth: 0, attributes: list_attributes(node, accessibility) }
}

/// The tag, the current value and states, and the HTML attributes that those do not supersede.
fn list_attributes(node: &Node, accessibility: &AccessibilityNode) -> Vec<(String, String)> {
    let is_password = ["type", "autocomplete"].iter().any(|name| {
        node.find_attribute(name).is_some_and(|value| value.to_lowercase().contains("password"))
    });
    let states = (accessibility.properties.iter())
        .filter(|property| STATE_NAMES.contains(&property.name.as_str()))
        .map(|property| (property.name.as_str(), property.value.to_text()));
    let value = Some(("value", accessibility.value.to_text())).filter(|(_, text)| !text.is_empty());
    let html_attributes = node.attributes.iter().map(|&(name, value)| (name, value.to_owned()));
    let candidates = [("tag", node.tag.clone())].into_iter().chain(value).chain(states);

    let mut attributes: Vec<(String, String)> = Vec::new();
    for (name, value) in candidates.chain(html_attributes) {
        let is_secret = is_password && name.contains("value");
        if !is_secret && attributes.iter().all(|(other, _)| other != name) {
            attributes.push((name.into(), value.chars().take(MAX_ATTRIBUTE_LENGTH).collect()));
        }
    }
    attributes
}
