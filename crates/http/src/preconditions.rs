//! `ETag`, `If-Match`, `If-None-Match` and `max-messages`. A precondition that is ignored would let a request do
//! more than its sender has agreed to, so one that is not understood, or that the route cannot check, is refused.

use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use leveret_model::{Expected, Preconditions, Version, Versioned};

use crate::Error;
use crate::query::{Parameter, Query};

pub(crate) const MAX_MESSAGES: Parameter = Parameter::number(
    "max-messages",
    "Only if it removes no more messages than this, or puts no more at risk. Otherwise the status is 412.",
);

pub(crate) fn entity_tag(Version(version): Version) -> HeaderValue {
    format!("\"{version:016x}\"").parse().expect("these characters are allowed in a header")
}

/// A proxy that compresses an answer marks its tag with `W/`, or adds a suffix such as `-gzip`.
fn version_in(tag: &str) -> Option<Version> {
    let digits = tag.trim_start_matches("W/").trim_matches('"').split('-').next()?;
    u64::from_str_radix(digits, 16).ok().map(Version)
}

fn tags_in(headers: &HeaderMap, name: HeaderName) -> Vec<String> {
    let lines = headers.get_all(name).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(|line| line.split(',').map(|tag| tag.trim().to_owned()).collect::<Vec<_>>()).collect()
}

fn expected(headers: &HeaderMap) -> Result<Option<Expected>, Error> {
    match (&tags_in(headers, IF_MATCH)[..], &tags_in(headers, IF_NONE_MATCH)[..]) {
        ([], []) => Ok(None),
        ([], [any]) if any == "*" => Ok(Some(Expected::Absent)),
        ([], _) => Err(Error::bad_request("If-None-Match takes only *")),
        ([any], []) if any == "*" => Ok(Some(Expected::Present)),
        (tags, []) => Ok(Some(Expected::OneOf(tags.iter().filter_map(|tag| version_in(tag)).collect()))),
        _ => Err(Error::bad_request("give If-Match or If-None-Match, and not both")),
    }
}

/// Those of a request that changes `object`, on a route with these parameters.
pub(crate) fn parse(
    headers: &HeaderMap,
    query: &Query,
    object: Option<Versioned>,
    parameters: &[Parameter],
) -> Result<Preconditions, Error> {
    query.beginning_with("max").allow_only(parameters)?;
    let unversioned = || Error::bad_request("this route takes no If-Match or If-None-Match");
    let version =
        expected(headers)?.map(|expected| Ok::<_, Error>((object.ok_or_else(unversioned)?, expected)));
    Ok(Preconditions {
        version: version.transpose()?,
        max_messages: query.parsed(MAX_MESSAGES, "a whole number of 0 or more")?,
    })
}
