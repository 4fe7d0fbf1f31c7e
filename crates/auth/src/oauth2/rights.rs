//! What a scope grants: `tag:TAG`, or `configure:`, `write:` or `read:` and `VHOST/NAME[/KEY]`.

use std::collections::BTreeSet;

use leveret_model::{Access, Scope, Wildcard, WildcardPart};
use percent_encoding::percent_decode_str;

use super::jwt::Claims;

const TAG: &str = "tag:";
const ACCESSES: [(&str, Access); 3] =
    [("configure:", Access::Configure), ("write:", Access::Write), ("read:", Access::Read)];
/// No name is longer, so a pattern with more text matches nothing.
const MAX_NAME_BYTES: usize = 255;

pub(super) fn has_known_kind(scope: &str) -> bool {
    scope.starts_with(TAG) || ACCESSES.iter().any(|(kind, _)| scope.starts_with(kind))
}

/// The tags and the permissions. A scope that is malformed grants nothing.
pub(super) fn read(scopes: &BTreeSet<String>, claims: &Claims) -> (Vec<String>, Vec<Scope>) {
    let tags = scopes.iter().filter_map(|scope| scope.strip_prefix(TAG));
    let tags = tags.filter(|tag| (1..=MAX_NAME_BYTES).contains(&tag.len())).map(String::from);
    (tags.collect(), scopes.iter().filter_map(|scope| permission(scope, claims)).collect())
}

fn permission(scope: &str, claims: &Claims) -> Option<Scope> {
    let (path, access) =
        ACCESSES.iter().find_map(|(kind, access)| Some((scope.strip_prefix(kind)?, *access)))?;
    let patterns = path.splitn(4, '/').map(|pattern| wildcard(pattern, Some(claims)));
    let mut patterns = patterns.collect::<Option<Vec<_>>>()?.into_iter();
    let scope =
        Scope { access, vhost: patterns.next()?, name: patterns.next()?, routing_key: patterns.next() };
    patterns.next().is_none().then_some(scope)
}

/// `*` is any text, `{vhost}` the virtual host, and `{NAME}` a claim. The rest is encoded as in a URL's query.
///
/// A claim's value stays plain text. Else a user who can choose its own name would choose `*`.
pub(super) fn wildcard(mut pattern: &str, claims: Option<&Claims>) -> Option<Wildcard> {
    let (mut parts, mut text_bytes) = (Vec::new(), 0);
    while !pattern.is_empty() {
        let (part, rest) = if pattern.starts_with('*') {
            (WildcardPart::Any, pattern.trim_start_matches('*'))
        } else if let Some(variable) = pattern.strip_prefix('{') {
            match variable.split_once('}')? {
                ("vhost", rest) => (WildcardPart::Vhost, rest),
                (name, rest) => {
                    let value = claims?.text(name).filter(|it| (1..=MAX_NAME_BYTES).contains(&it.len()))?;
                    (WildcardPart::Text(value.into()), rest)
                }
            }
        } else {
            let (text, rest) = pattern.split_at(pattern.find(['*', '{']).unwrap_or(pattern.len()));
            let bytes = Vec::from_iter(percent_decode_str(&text.replace('+', " ")));
            (WildcardPart::Text(bytes[..].into()), rest)
        };
        text_bytes += match &part {
            WildcardPart::Text(text) => text.len(),
            WildcardPart::Vhost => 1,
            WildcardPart::Any => 0,
        };
        if text_bytes > MAX_NAME_BYTES {
            return None;
        }
        parts.push(part);
        pattern = rest;
    }
    Some(Wildcard(parts))
}
