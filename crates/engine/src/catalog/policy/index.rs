//! Finds the policies that may match a name, so that a name is not tried against every pattern.

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use leveret_model::{Pattern, Policy};

#[derive(Debug)]
pub(crate) struct PolicyIndex {
    policies: Vec<Policy>,
    /// Searches for the texts that the patterns require.
    texts: AhoCorasick,
    /// The policy of each text.
    owners: Vec<usize>,
    /// The policies whose patterns require no text.
    unindexed: Vec<usize>,
}

impl PolicyIndex {
    pub fn new(policies: Vec<Policy>) -> Self {
        let (mut texts, mut owners, mut unindexed) = (Vec::new(), Vec::new(), Vec::new());
        for (index, policy) in policies.iter().enumerate() {
            match policy.pattern.required_texts() {
                Some(required) => {
                    texts.extend(required);
                    owners.resize(texts.len(), index);
                }
                None => unindexed.push(index),
            }
        }
        // The kind that is quickest to build, as each change to a policy builds it again.
        let texts = AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(texts);
        Self { texts: texts.expect("the patterns are far short of 2 GiB"), policies, owners, unindexed }
    }

    /// All that match the name are among these.
    pub fn candidates(&self, name: &[u8]) -> Vec<&Policy> {
        let subject = Pattern::subject(name);
        let found =
            self.texts.find_overlapping_iter(&*subject).map(|it| self.owners[it.pattern().as_usize()]);
        let mut indexes: Vec<_> = found.chain(self.unindexed.iter().copied()).collect();
        indexes.sort_unstable();
        indexes.dedup();
        indexes.into_iter().map(|index| &self.policies[index]).collect()
    }
}
