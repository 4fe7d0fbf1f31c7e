//! Permissions that come with a login, such as the scopes of a token. They are journalled, so their field numbers
//! never change.

use minicbor::{Decode, Encode};

use crate::accounts::Access;
use crate::name::{Name, text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum WildcardPart {
    #[n(0)]
    Text(#[n(0)] Name),
    /// Any bytes, or none.
    #[n(1)]
    Any,
    /// The name of the virtual host that is asked about, as plain text.
    #[n(2)]
    Vhost,
}

/// A pattern that must match the whole of a name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
#[cbor(transparent)]
pub struct Wildcard(#[n(0)] pub Vec<WildcardPart>);

impl Wildcard {
    pub fn everything() -> Self {
        Self(vec![WildcardPart::Any])
    }

    pub fn matches_everything(&self) -> bool {
        let is_empty_text = |part: &WildcardPart| matches!(part, WildcardPart::Text(text) if text.is_empty());
        self.0.contains(&WildcardPart::Any)
            && self.0.iter().all(|part| *part == WildcardPart::Any || is_empty_text(part))
    }

    /// Without anchors, in the syntax that PCRE and JavaScript share.
    pub(crate) fn to_regex(&self, vhost: &[u8]) -> String {
        let escaped = |bytes: &[u8]| -> String {
            let escape =
                |letter| r"^$\.*+?()[]{}|".contains(letter).then_some('\\').into_iter().chain([letter]);
            text(bytes).chars().flat_map(escape).collect()
        };
        let parts = self.0.iter().map(|part| match part {
            WildcardPart::Text(text) => escaped(text),
            WildcardPart::Any => ".*".into(),
            WildcardPart::Vhost => escaped(vhost),
        });
        parts.collect()
    }

    /// It never goes back, so no pattern can make it slow.
    pub fn matches(&self, name: &[u8], vhost: &[u8]) -> bool {
        let join = |parts: &[WildcardPart]| -> Vec<u8> {
            let bytes = parts.iter().flat_map(|part| match part {
                WildcardPart::Text(text) => text,
                _ => vhost,
            });
            bytes.copied().collect()
        };
        let mut texts = self.0.split(|part| *part == WildcardPart::Any).map(join);
        let Some(rest) = name.strip_prefix(&*texts.next().unwrap_or_default()) else { return false };
        let Some(last) = texts.next_back() else { return rest.is_empty() };
        let after = |rest, text: Vec<u8>| -> Option<&[u8]> {
            let start = <[u8]>::windows(rest, text.len()).position(|window| window == text)?;
            Some(&rest[start + text.len()..])
        };
        let middle = rest.strip_suffix(&*last);
        middle.and_then(|middle| texts.filter(|text| !text.is_empty()).try_fold(middle, after)).is_some()
    }
}

/// One permission. It also lets its holder into the virtual hosts that it matches.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Scope {
    #[n(0)]
    pub access: Access,
    #[n(1)]
    pub vhost: Wildcard,
    /// Of queues and exchanges alike.
    #[n(2)]
    pub name: Wildcard,
    /// Without one, it permits no key at a topic exchange.
    #[n(3)]
    pub routing_key: Option<Wildcard>,
}

impl Scope {
    pub(crate) fn bytes(&self) -> usize {
        let parts = [&self.vhost, &self.name].into_iter().chain(&self.routing_key).flat_map(|it| &it.0);
        let text = |part: &WildcardPart| if let WildcardPart::Text(text) = part { text.len() } else { 0 };
        size_of::<Self>() + parts.map(|part| size_of::<WildcardPart>() + text(part)).sum::<usize>()
    }

    pub fn covers_vhost(&self, vhost: &[u8]) -> bool {
        self.vhost.matches(vhost, vhost)
    }

    pub fn covers(&self, access: Access, vhost: &[u8], name: &[u8]) -> bool {
        self.access == access && self.covers_vhost(vhost) && self.name.matches(name, vhost)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wildcard(source: &str) -> Wildcard {
        let part = |text: &str| match text {
            "*" => WildcardPart::Any,
            "{vhost}" => WildcardPart::Vhost,
            text => WildcardPart::Text(text.into()),
        };
        Wildcard(source.split_whitespace().map(part).collect())
    }

    #[test]
    fn a_wildcard_matches_whole_names() {
        for (source, matching, others) in [
            ("", &[""][..], &["a"][..]),
            ("ab", &["ab"], &["a", "abc", "cab"]),
            ("* *", &["", "a"], &[]),
            ("a * a", &["aa", "aba"], &["a", "aab"]),
            ("* ab * ab *", &["abab", "xabyabz"], &["aba", "aab"]),
            ("q- {vhost} *", &["q-v*", "q-v*1"], &["q-v1"]),
        ] {
            let matches = |name: &&str| wildcard(source).matches(name.as_bytes(), b"v*");
            assert!(matching.iter().all(matches) && !others.iter().any(matches), "{source}");
            let regex = crate::Pattern::new(&format!("^{}$", wildcard(source).to_regex(b"v*"))).unwrap();
            let matches = |name: &&str| regex.matches(name.as_bytes());
            assert!(matching.iter().all(matches) && !others.iter().any(matches), "{source}");
        }
    }
}
