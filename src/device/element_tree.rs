//! The elements of a live screen, with their nesting and attributes.

use std::sync::Arc;

use crate::{
    geometry::{Image, Point},
    model::Element,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ElementNode {
    /// Its bounds are in the pixels of the device's capture.
    pub element: Element,
    /// The number of its ancestors in the tree.
    pub depth: usize,
    /// Names and values as the device reports them. A password's text is omitted.
    pub attributes: Vec<(String, String)>,
}

impl ElementNode {
    /// Whether its label or an attribute's value contains `lowercase_query`, ignoring case.
    pub fn matches(&self, lowercase_query: &str) -> bool {
        let Element { id, name, role, .. } = &self.element;
        let values = self.attributes.iter().map(|(_, value)| value);
        let mut texts = [id, name, role].into_iter().chain(values);
        texts.any(|text| text.to_lowercase().contains(lowercase_query))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ElementTree {
    /// In pre-order: the descendants of a node directly follow it.
    pub nodes: Vec<ElementNode>,
}

impl ElementTree {
    pub fn to_elements(&self) -> Arc<[Element]> {
        self.nodes.iter().map(|node| node.element.clone()).collect()
    }

    /// The index of the node that a click at `point` reaches.
    pub fn find_at(&self, point: Point<Image>) -> Option<usize> {
        Element::find_index_at(self.nodes.iter().map(|node| &node.element), point)
    }

    pub fn has_children(&self, index: usize) -> bool {
        self.nodes.get(index + 1).is_some_and(|next| next.depth > self.nodes[index].depth)
    }

    /// The indices of the ancestors of node `index`, nearest first.
    pub fn list_ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&child| {
            self.nodes[..child].iter().rposition(|node| node.depth < self.nodes[child].depth)
        })
        .skip(1)
    }
}

impl FromIterator<Element> for ElementTree {
    /// A tree with no nesting.
    fn from_iter<T: IntoIterator<Item = Element>>(elements: T) -> Self {
        let to_node = |element| ElementNode { element, ..ElementNode::default() };
        Self { nodes: elements.into_iter().map(to_node).collect() }
    }
}
