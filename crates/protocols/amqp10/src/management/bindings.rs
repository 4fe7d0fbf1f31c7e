//! How a path or a query names a binding.

use leveret_model::{Arguments, BindingRequest, DestinationKind, Name};
use siphasher::sip128::SipHasher13;

use super::Refusal;
use crate::address::{escape, unescape};

/// Stands for a binding's arguments in its path. It is empty if there are none.
pub(super) fn digest(arguments: &Arguments) -> String {
    if arguments.is_empty() {
        return String::new();
    }
    format!("{:032x}", SipHasher13::new().hash(arguments.table().as_bytes()).as_u128())
}

pub(super) fn location(ends: &BindingRequest, arguments: &Arguments) -> String {
    let kind = if ends.destination_kind == DestinationKind::Queue { 'q' } else { 'e' };
    let (source, key) = (escape(&ends.source), escape(&ends.routing_key));
    let destination = escape(ends.destination.as_deref().unwrap_or_default());
    format!("/bindings/src={source};dst{kind}={destination};key={key};args={}", digest(arguments))
}

/// Reads the last segment of a `location`. Returns the binding without its arguments, and their digest.
pub(super) fn parse_segment(segment: &str) -> Result<(BindingRequest, &str), Refusal> {
    let parse = || {
        let (ends, digest) = segment.rsplit_once(";args=")?;
        Some((of_parameters(ends.split(';'), false)?, digest))
    };
    parse().ok_or_else(|| Refusal::bad_request(format!("bad binding path segment '{segment}'")))
}

pub(super) fn parse_query(query: &str) -> Result<BindingRequest, Refusal> {
    of_parameters(query.split('&'), true).ok_or_else(|| {
        Refusal::bad_request(format!("missing 'src', 'key', or 'dste' or 'dstq' in query: {query}"))
    })
}

fn of_parameters<'a>(
    parameters: impl Iterator<Item = &'a str> + Clone,
    is_query: bool,
) -> Option<BindingRequest> {
    let find = |wanted: &str| {
        let (_, value) =
            parameters.clone().filter_map(|it| it.split_once('=')).find(|(name, _)| *name == wanted)?;
        let value = if is_query { value.replace('+', " ") } else { value.into() };
        unescape(value.as_bytes()).map(|name| Name::from(&*name))
    };
    let exchange = find("dste").map(|name| (name, DestinationKind::Exchange));
    let (destination, destination_kind) =
        exchange.or_else(|| Some((find("dstq")?, DestinationKind::Queue)))?;
    let (source, routing_key, destination) = (find("src")?, find("key")?, Some(destination));
    Some(BindingRequest {
        source,
        destination,
        destination_kind,
        routing_key,
        arguments: Arguments::default(),
    })
}
