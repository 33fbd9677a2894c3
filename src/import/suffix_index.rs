//! An index of paths by suffix: a trie over their components, last component first.

use std::collections::HashMap;

/// Aggregates over the paths that share one suffix.
#[derive(Default)]
pub struct Node<T> {
    /// Aggregate of the paths that equal the suffix.
    pub exact: T,
    /// Aggregate of the paths that end with the suffix, including those that equal it.
    pub subtree: T,
}

/// Insertion and lookup take time linear in the component count of one path.
#[derive(Default)]
pub struct SuffixIndex<T> {
    nodes: Vec<Node<T>>,
    /// Node index by parent index and component. File names have no parent.
    edges: HashMap<(Option<usize>, String), usize>,
}

impl<T: Default> SuffixIndex<T> {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Calls `update` on each aggregate that includes the path. `components` start at the file name.
    pub fn insert(
        &mut self,
        components: impl Iterator<Item = String>,
        mut update: impl FnMut(&mut T),
    ) {
        let mut parent = None;
        for component in components {
            let index = *self.edges.entry((parent, component)).or_insert_with(|| {
                self.nodes.push(Node::default());
                self.nodes.len() - 1
            });
            update(&mut self.nodes[index].subtree);
            parent = Some(index);
        }
        if let Some(index) = parent {
            update(&mut self.nodes[index].exact);
        }
    }

    /// The node of each indexed suffix of a path, shortest first.
    pub fn find_suffixes(&self, components: impl Iterator<Item = String>) -> Vec<&Node<T>> {
        let mut parent = None;
        components
            .map_while(|component| {
                let index = *self.edges.get(&(parent, component))?;
                parent = Some(index);
                Some(&self.nodes[index])
            })
            .collect()
    }
}
