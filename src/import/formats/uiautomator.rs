//! Android's `uiautomator dump`: the UI elements of one screen.

use std::collections::HashMap;

use super::{Format, Reader};
use crate::{
    action::MAX_DEPTH,
    geometry::rect_from_corners,
    import::{context::Context, json::RawJson},
    model::{Diagnostic, Element, SourceFormat},
    support::file,
};

pub const FORMAT: Format = Format {
    id: SourceFormat::Uiautomator,
    reader: Reader::Text { recognize, read },
    companions: &[],
};

/// The attributes that label a node, in order of preference.
const LABEL_ATTRIBUTES: [&str; 2] = ["text", "content-desc"];

fn recognize(head: &str) -> bool {
    head.trim_start().starts_with('<') && head.contains("<hierarchy")
}

fn read(context: &mut Context) -> Result<(), Diagnostic> {
    let text =
        file::read_text(&context.source).map_err(|error| context.create_diagnostic(error))?;
    let elements = parse_elements(&text).map_err(|error| context.create_diagnostic(error))?;
    let mut step = context.create_step(|_| {});
    step.metadata_mut().elements = Some(elements.into());
    // The root node is the app's window, not the screen, so only a screenshot gives the size.
    let image = context.source.with_extension("png");
    step.image_name = image.file_name().map(|name| name.to_string_lossy().into());
    step.is_attempted = false;
    context.steps.push(step);
    Ok(())
}

#[derive(Debug, thiserror::Error)]
pub enum UiautomatorError {
    #[error("nested past the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("not valid XML: {0}")]
    InvalidXml(#[from] roxmltree::Error),
}

/// A node of a dump that has an area on the screen.
#[derive(Clone, Debug, PartialEq)]
pub struct UiautomatorNode {
    pub element: Element,
    /// The number of its ancestors that have an area.
    pub depth: usize,
    /// Names and values. A password field's label is omitted.
    pub attributes: Vec<(String, String)>,
}

/// The UI elements in the XML of a `uiautomator dump`.
pub fn parse_elements(dump: &str) -> Result<Vec<Element>, UiautomatorError> {
    Ok(parse_nodes(dump)?.into_iter().map(|node| node.element).collect())
}

/// The nodes in the XML of a `uiautomator dump`, in pre-order.
pub fn parse_nodes(dump: &str) -> Result<Vec<UiautomatorNode>, UiautomatorError> {
    let end = dump.rfind('>').map_or(0, |offset| offset + 1);
    let xml = dump.get(dump.find('<').unwrap_or(0)..end).unwrap_or_default();
    if is_too_deep(xml) {
        return Err(UiautomatorError::TooDeep);
    }
    let document = roxmltree::Document::parse(xml)?;
    let mut depths = HashMap::new();
    let nodes = document.descendants().filter_map(|node| {
        let element = parse_element(node)?;
        let parent_depth = node.ancestors().find_map(|ancestor| depths.get(&ancestor.id()));
        let depth = parent_depth.map_or(0, |depth| depth + 1);
        depths.insert(node.id(), depth);
        Some(UiautomatorNode { element, depth, attributes: list_attributes(node) })
    });
    Ok(nodes.collect())
}

fn list_attributes(node: roxmltree::Node) -> Vec<(String, String)> {
    node.attributes()
        .filter(|attribute| !(LABEL_ATTRIBUTES.contains(&attribute.name()) && is_password(node)))
        .map(|attribute| (attribute.name().into(), attribute.value().into()))
        .collect()
}

fn is_password(node: roxmltree::Node) -> bool {
    node.attribute("password") == Some("true")
}

/// The XML parser recurses, so depth is checked first.
fn is_too_deep(xml: &str) -> bool {
    let mut depth = 0usize;
    xml.split('<').any(|tag| {
        let is_leaf = tag.trim_end().ends_with("/>") || tag.starts_with(['?', '!']);
        if tag.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !is_leaf {
            depth += 1;
        }
        // The text before the first tag counts as one level.
        depth > MAX_DEPTH + 1
    })
}

fn parse_element(node: roxmltree::Node) -> Option<Element> {
    let [left, top, right, bottom] = RawJson(node.attribute("bounds")?).to_array()?;
    let get_last_segment = |name, separator| {
        node.attribute(name)
            .and_then(|text: &str| text.rsplit(separator).next())
            .unwrap_or_default()
            .into()
    };
    let clickable = node.attribute("clickable") == Some("true");
    // The clickable node is often its label's parent.
    let name = if clickable { node.descendants().find_map(get_label) } else { get_label(node) };
    // Android's right and bottom edges are exclusive.
    (right > left && bottom > top).then(|| Element {
        id: get_last_segment("resource-id", '/'),
        name: name.unwrap_or_default(),
        role: get_last_segment("class", '.'),
        bounds: rect_from_corners([left, top, right - 1.0, bottom - 1.0]),
        clickable,
    })
}

/// The text or content description of `node`. A password field has none.
fn get_label(node: roxmltree::Node) -> Option<String> {
    if is_password(node) {
        return None;
    }
    let mut labels = LABEL_ATTRIBUTES.into_iter().filter_map(|name| node.attribute(name));
    labels.find(|label| !label.is_empty()).map(str::to_owned)
}
