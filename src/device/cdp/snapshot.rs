//! The result of `DOMSnapshot.captureSnapshot`: every node of one process, with its box.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::json;
use strum::VariantNames;

use super::{
    CdpError,
    session::{Session, Target},
};
use crate::geometry::{Rect, Vector};

/// The snapshot's pixels, from the corner of a frame's layout viewport.
#[derive(Clone, Copy, Debug)]
pub enum Layout {}

/// An index into [`Snapshot::strings`], or -1 for none.
type StringIndex = i64;

/// The computed styles that a snapshot holds, in order.
#[derive(Clone, Copy, Debug, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum Style {
    Cursor,
    Visibility,
    Position,
    OverflowX,
    OverflowY,
    BorderLeftWidth,
    BorderRightWidth,
    BorderTopWidth,
    PaddingLeft,
    PaddingRight,
    PaddingTop,
}

#[derive(Deserialize)]
pub struct Snapshot {
    /// The first is the root.
    documents: Vec<DocumentTable>,
    strings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DocumentTable {
    frame_id: StringIndex,
    nodes: NodeTable,
    layout: LayoutTable,
    #[serde(default)]
    scroll_offset_x: f64,
    #[serde(default)]
    scroll_offset_y: f64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeTable {
    parent_index: Vec<i64>,
    node_name: Vec<StringIndex>,
    backend_node_id: Vec<i64>,
    /// Alternating names and values.
    attributes: Vec<Vec<StringIndex>>,
    content_document_index: SparseColumn,
    is_clickable: SparseColumn,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SparseColumn {
    index: Vec<usize>,
    value: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LayoutTable {
    node_index: Vec<usize>,
    /// X, y, width and height, relative to the document. The first is the viewport.
    bounds: Vec<[f64; 4]>,
    styles: Vec<Vec<StringIndex>>,
}

pub struct Document<'a> {
    pub frame_id: &'a str,
    pub viewport_width: f64,
    /// In pre-order.
    pub nodes: Vec<Node<'a>>,
}

pub struct Node<'a> {
    pub parent_index: Option<usize>,
    pub backend_id: i64,
    /// In lower case.
    pub tag: String,
    pub attributes: Vec<(&'a str, &'a str)>,
    /// `None` if the node is not rendered.
    pub bounds: Option<Rect<Layout>>,
    /// Whether it has a click listener or a default action.
    pub handles_clicks: bool,
    /// The index of the document that it embeds, if that is in the same process.
    pub content_document_index: Option<usize>,
    styles: Vec<&'a str>,
}

impl Node<'_> {
    pub fn style(&self, style: Style) -> &str {
        self.styles.get(style as usize).copied().unwrap_or_default()
    }

    pub fn find_attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|attribute| attribute.0 == name).map(|attribute| attribute.1)
    }

    /// The sum of the lengths `styles`, in CSS pixels.
    pub fn sum_lengths(&self, styles: [Style; 2]) -> f64 {
        let parse = |&style| self.style(style).strip_suffix("px")?.parse::<f64>().ok();
        styles.iter().filter_map(parse).sum()
    }
}

impl Snapshot {
    pub fn capture(session: &mut Session, target: &Target) -> Result<Self, CdpError> {
        let parameters = json!({"computedStyles": Style::VARIANTS});
        session.query(target, "DOMSnapshot.captureSnapshot", parameters)
    }

    fn resolve_string(&self, index: StringIndex) -> &str {
        let string = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        string.map_or("", String::as_str)
    }

    /// Returns `None` if there is no such document, or if its columns differ in length.
    pub fn decode_document(&self, index: usize) -> Option<Document<'_>> {
        let table = self.documents.get(index)?;
        let DocumentTable { nodes: columns, layout, .. } = table;
        let clickable_indices: HashSet<_> = columns.is_clickable.index.iter().collect();
        let SparseColumn { index: owner_indices, value } = &columns.content_document_index;
        let document_indices: HashMap<_, _> = owner_indices.iter().zip(value).collect();
        let decode_node = |(index, &parent_index): (usize, &i64)| {
            let pairs = columns.attributes.get(index)?.as_chunks().0.iter();
            Some(Node {
                parent_index: usize::try_from(parent_index).ok().filter(|&parent| parent < index),
                backend_id: *columns.backend_node_id.get(index)?,
                tag: self.resolve_string(*columns.node_name.get(index)?).to_lowercase(),
                attributes: pairs
                    .map(|&[name, value]| (self.resolve_string(name), self.resolve_string(value)))
                    .collect(),
                bounds: None,
                handles_clicks: clickable_indices.contains(&index),
                content_document_index: document_indices.get(&index).map(|index| **index),
                styles: Vec::new(),
            })
        };
        let mut nodes: Vec<_> =
            columns.parent_index.iter().enumerate().map(decode_node).collect::<Option<_>>()?;

        let scroll_offset = Vector::new(table.scroll_offset_x, table.scroll_offset_y);
        let boxes = layout.node_index.iter().zip(&layout.bounds).zip(&layout.styles);
        for ((&index, &[x, y, width, height]), styles) in boxes {
            let node = nodes.get_mut(index)?;
            let bounds = Rect::from_origin_and_size([x, y].into(), [width, height].into())
                .translate(-scroll_offset);
            node.bounds = Some(node.bounds.map_or(bounds, |other| other.union(&bounds)));
            node.styles = styles.iter().map(|&index| self.resolve_string(index)).collect();
        }
        let frame_id = self.resolve_string(table.frame_id);
        Some(Document { frame_id, viewport_width: layout.bounds.first()?[2], nodes })
    }
}
