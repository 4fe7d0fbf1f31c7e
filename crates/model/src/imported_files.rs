//! Which definition files have been imported, so that a restart does not undo what was changed since.
//!
//! The nodes of a cluster get a new file one after another, and restart in any order. So each node's
//! files are remembered apart: one that still has the old file must not import it over the new one.

use std::collections::{BTreeMap, BTreeSet};

use minicbor::{Decode, Encode};

/// A file is known by the digest of its content.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct ImportedFiles {
    /// What each node had at its last start.
    #[n(0)]
    by_node: BTreeMap<String, BTreeSet<String>>,
    /// What the last node that imported a file had.
    #[n(1)]
    latest: BTreeSet<String>,
}

impl ImportedFiles {
    /// Whether the file has changed on that node, and no other node has just brought the same change.
    pub fn is_new(&self, node: &str, digest: &str) -> bool {
        let is_unchanged = match self.by_node.get(node) {
            Some(own) => own.contains(digest),
            None => self.by_node.values().any(|others| others.contains(digest)),
        };
        !is_unchanged && !self.latest.contains(digest)
    }

    /// The node has started with these files, and the new ones have been imported.
    pub fn note(&mut self, node: &str, digests: BTreeSet<String>) {
        if digests.iter().any(|digest| self.is_new(node, digest)) {
            self.latest.clone_from(&digests);
        }
        self.by_node.insert(node.into(), digests);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_is_imported_once_in_whatever_order_the_nodes_get_it() {
        let mut files = ImportedFiles::default();
        for (node, file, is_imported) in [
            ("a", "first", true),
            ("b", "first", false),
            ("a", "first", false),
            ("a", "second", true),
            ("b", "first", false),
            ("c", "first", false),
            ("b", "second", false),
            // The change is taken back, before it has reached c.
            ("a", "first", true),
            ("b", "second", false),
            ("b", "first", false),
            ("c", "first", false),
        ] {
            assert_eq!(files.is_new(node, file), is_imported, "{file} on {node}, with {files:?}");
            files.note(node, [file.into()].into());
        }
    }
}
