//! Finds a key's row in the table, or the key that was probably meant.

use std::sync::LazyLock;

use crate::keys::{
    BACKEND_PREFIXES, KEYS, Rule, SECURITY_FAMILIES, SOCKET_PREFIXES, TLS_PREFIXES, WEB_PREFIXES,
};
use crate::syntax::Key;

const PREFIXES: [(&str, &str); 4] = [
    ("TLS", TLS_PREFIXES),
    ("BACKEND", BACKEND_PREFIXES),
    ("SOCKET", SOCKET_PREFIXES),
    ("WEB", WEB_PREFIXES),
];

/// A row of the table with its alternatives spelt out.
pub(crate) struct Row {
    pub pattern: String,
    pub rule: Rule,
}

pub(crate) static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    let rows = |&(pattern, rule): &(&str, Rule)| {
        expand(pattern).into_iter().map(move |pattern| Row { pattern, rule })
    };
    KEYS.iter().flat_map(rows).collect()
});

pub(crate) fn expand(pattern: &str) -> Vec<String> {
    if let Some((before, rest)) = pattern.split_once('{')
        && let Some((alternatives, after)) = rest.split_once('}')
    {
        alternatives.split(',').flat_map(|each| expand(&format!("{before}{each}{after}"))).collect()
    } else if let Some((name, prefixes)) = PREFIXES.iter().find(|(name, _)| pattern.contains(name)) {
        expand(&pattern.replace(name, prefixes))
    } else {
        vec![pattern.to_owned()]
    }
}

/// The key's row, and the word in the place of its `*`.
pub(crate) fn find(key: &Key) -> Option<(&'static Row, &str)> {
    ROWS.iter().find_map(|row| Some((row, matched_name(&row.pattern, key)?)))
}

pub(crate) fn concerns_security(key: &Key) -> bool {
    expand(SECURITY_FAMILIES).iter().any(|pattern| matched_name(pattern, key).is_some())
}

fn matched_name<'a>(pattern: &str, key: &'a Key) -> Option<&'a str> {
    let mut name = "";
    let mut words = key.0.iter();
    for expected in pattern.split('.') {
        match (expected, words.next()) {
            ("**", _) => return Some(name),
            ("*", Some(word)) => name = word,
            (_, Some(word)) if word.eq_ignore_ascii_case(expected) => {}
            _ => return None,
        }
    }
    words.next().is_none().then_some(name)
}

/// The known keys of which a quarter of the letters or fewer differ, each with that number.
fn near_keys(key: &Key) -> Vec<(usize, String)> {
    let written = key.to_string().to_lowercase();
    let near = |row: &Row| {
        let candidate = filled_in(&row.pattern, key);
        // Words that a wildcard copied are no sign of likeness.
        let copied = candidate.len().saturating_sub(row.pattern.replace('*', "").len());
        let allowed = (written.len().max(candidate.len()) - copied) / 4;
        if written.len().abs_diff(candidate.len()) > allowed {
            return None;
        }
        let edits = strsim::osa_distance(&written, &candidate);
        (edits <= allowed).then_some((edits, candidate))
    };
    ROWS.iter().filter_map(near).collect()
}

pub(crate) fn is_near_a_known_key(key: &Key) -> bool {
    !near_keys(key).is_empty()
}

/// What is left of two keys without the words that both begin or end with. `tls` counts as `ssl`.
fn differing_words(one: &str, other: &str) -> [String; 2] {
    let [one, other] = [one, other].map(|key| Vec::from_iter(key.split('.')));
    let start = one.iter().zip(&other).take_while(|(a, b)| a == b).count();
    let end = one[start..].iter().rev().zip(other[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    [one, other].map(|words| words[start..words.len() - end].join(".").replace("tls", "ssl"))
}

/// The nearest known key whose differing words look like a misspelling, or else are a longer or shorter form. Failing
/// that, an honoured key of which `key` is the beginning, or the other way round.
pub(crate) fn suggest(key: &Key) -> Option<String> {
    let (written, near) = (key.to_string().to_lowercase(), near_keys(key));
    let honoured = || ROWS.iter().filter(|row| matches!(row.rule, Rule::Honoured(_) | Rule::Password(_)));
    let is_misspelt = |candidate: &str| {
        let [given, known] = differing_words(&written, candidate);
        2 * strsim::osa_distance(&given, &known) <= given.len().max(known.len())
    };
    let is_other_form = |candidate: &String| {
        let [given, known] = differing_words(&written, candidate);
        let has_part = |long: &str, short: &str| {
            !long.contains('.')
                && (long.starts_with(&format!("{short}_")) || long.ends_with(&format!("_{short}")))
        };
        has_part(&given, &known) || has_part(&known, &given)
    };
    let nearest = near.iter().filter(|(_, it)| is_misspelt(it)).min_by_key(|(edits, _)| *edits);
    let other_form = || {
        let forms = honoured().map(|row| filled_in(&row.pattern, key)).filter(is_other_form);
        forms.min_by_key(String::len).filter(|_| !near.is_empty())
    };
    nearest.map(|(_, candidate)| candidate.clone()).or_else(other_form).or_else(|| {
        let extends =
            |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| rest.starts_with('.'));
        let related = |row: &&Row| extends(&row.pattern, &written) || extends(&written, &row.pattern);
        honoured().find(related).map(|row| row.pattern.clone())
    })
}

/// The pattern with the key's own words for its wildcards, so that those do not count as mistakes.
fn filled_in(pattern: &str, key: &Key) -> String {
    let mut words = Vec::new();
    for (position, expected) in pattern.split('.').enumerate() {
        match expected {
            "**" => words.extend(key.0.iter().skip(position).map(String::as_str)),
            "*" => words.push(key.0.get(position).map_or("*", String::as_str)),
            _ => words.push(expected),
        }
    }
    words.join(".").to_lowercase()
}
