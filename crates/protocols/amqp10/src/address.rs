//! RabbitMQ's addresses, in both of their formats.

use std::borrow::Cow;

use leveret_model::{Name, text};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use crate::fault::{Fault, INVALID_FIELD};

pub(crate) const MANAGEMENT: &[u8] = b"/management";
const TOPIC_EXCHANGE: &str = "amq.topic";
/// All but the unreserved characters of a URI.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) fn escape(name: &[u8]) -> impl std::fmt::Display {
    percent_encode(name, ESCAPED)
}

/// `None` if a `%` is not followed by two hexadecimal digits.
#[inline]
pub(crate) fn unescape(segment: &[u8]) -> Option<Cow<'_, [u8]>> {
    let is_escape = |after: &[u8]| after.get(..2).is_some_and(|it| it.iter().all(u8::is_ascii_hexdigit));
    segment.split(|&byte| byte == b'%').skip(1).all(is_escape).then(|| percent_decode(segment).into())
}

pub(crate) fn of_queue(name: &[u8]) -> String {
    format!("/queues/{}", escape(name))
}

/// An exchange and a routing key. A queue is its name as a key of the default exchange.
pub(crate) type Route<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

/// Reads an address of version 2, which is all that a message's `to` may have.
#[inline]
pub(crate) fn route(address: &[u8]) -> Option<Route<'_>> {
    if let Some(queue) = address.strip_prefix(b"/queues/") {
        return Some((Cow::default(), unescape(queue).filter(|name| !name.is_empty())?));
    }
    let mut segments = address.strip_prefix(b"/exchanges/")?.split(|&byte| byte == b'/');
    let exchange = segments.next().filter(|name| !matches!(*name, b"" | b"amq.default"))?;
    let key = segments.next().unwrap_or_default();
    segments.next().is_none().then_some((unescape(exchange)?, unescape(key)?))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Queue {
        name: Name,
        is_declared: bool,
    },
    /// Without a key, each message's `subject` is its routing key.
    Exchange {
        name: Name,
        key: Option<Name>,
    },
}

impl Address {
    pub fn of_target(address: &[u8]) -> Result<Self, Fault> {
        if address.starts_with(b"/queues/") || address.starts_with(b"/exchanges/") {
            return Self::of_version_2(address).ok_or_else(|| bad("bad_address_string", address));
        }
        Self::of_version_1(address)
    }

    /// JMS has one address for both ends of a topic, so a source that `is_topic` may be an exchange of version 2.
    pub fn of_source(address: &[u8], is_topic: bool) -> Result<Self, Fault> {
        if address.starts_with(b"/queues/") || (is_topic && address.starts_with(b"/exchanges/")) {
            return Self::of_version_2(address).ok_or_else(|| bad("bad_address", address));
        }
        match Self::of_version_1(address)? {
            Self::Exchange { name, .. } if name.is_empty() => Err(bad("invalid_destination", address)),
            source => Ok(source),
        }
    }

    fn of_version_2(address: &[u8]) -> Option<Self> {
        Some(match route(address)? {
            (exchange, queue) if exchange.is_empty() => {
                Self::Queue { name: (*queue).into(), is_declared: false }
            }
            (exchange, key) => Self::Exchange { name: (*exchange).into(), key: Some((*key).into()) },
        })
    }

    fn of_version_1(address: &[u8]) -> Result<Self, Fault> {
        let name = |segment: &str| Name::from(segment.replace("%2F", "/").as_str());
        let key = |segment: &str| (!segment.is_empty()).then(|| name(segment));
        Ok(match text(address).splitn(5, '/').collect::<Vec<_>>()[..] {
            [queue] | ["", "queue", queue] if !queue.is_empty() => {
                Self::Queue { name: name(queue), is_declared: true }
            }
            ["", "amq", "queue", queue] if !queue.is_empty() => {
                Self::Queue { name: name(queue), is_declared: false }
            }
            ["", "queue"] => Self::Exchange { name: Name::default(), key: None },
            ["", "topic", topic] if !topic.is_empty() => {
                Self::Exchange { name: TOPIC_EXCHANGE.into(), key: key(topic) }
            }
            ["", "exchange", exchange] if !exchange.is_empty() => {
                Self::Exchange { name: name(exchange), key: None }
            }
            ["", "exchange", exchange, routing_key] if !exchange.is_empty() => {
                Self::Exchange { name: name(exchange), key: key(routing_key) }
            }
            ["", "queue" | "topic" | "exchange", ..] | ["", "amq", "queue", ..] => {
                return Err(bad("invalid_destination", address));
            }
            _ => return Err(bad("unknown_destination", address)),
        })
    }
}

pub(crate) fn bad(complaint: &str, address: &[u8]) -> Fault {
    Fault::new(INVALID_FIELD, format!("Attach refused: {{{complaint},<<\"{}\">>}}", text(address)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue(name: &str, is_declared: bool) -> Option<Address> {
        Some(Address::Queue { name: name.into(), is_declared })
    }

    fn exchange(name: &str, key: Option<&str>) -> Option<Address> {
        Some(Address::Exchange { name: name.into(), key: key.map(Name::from) })
    }

    #[test]
    fn targets_are_read_in_both_formats() {
        for (address, expected) in [
            ("/queues/a%20b%2Fc", queue("a b/c", false)),
            ("/exchanges/x", exchange("x", Some(""))),
            ("/exchanges/x/", exchange("x", Some(""))),
            ("/exchanges/x/%C3%A9", exchange("x", Some("é"))),
            ("work", queue("work", true)),
            ("/queue/a%2Fb%20", queue("a/b%20", true)),
            ("/amq/queue/q", queue("q", false)),
            ("/queue", exchange("", None)),
            ("/topic/a.b", exchange("amq.topic", Some("a.b"))),
            ("/exchange/x", exchange("x", None)),
            ("/exchange/x/k", exchange("x", Some("k"))),
        ] {
            assert_eq!(Address::of_target(address.as_bytes()).ok(), expected, "{address}");
        }
    }

    #[test]
    fn bad_targets_are_refused() {
        let version_2 =
            ["/queues/", "/queues/%", "/queues/%4g", "/exchanges/", "/exchanges//k", "/exchanges/x/k/l"];
        let others = ["/exchanges/amq.default/q", "", "/", "a/b", "/queue/", "/queue/a/b", "/amq/queue/a/b"];
        for address in version_2.iter().chain(&others) {
            assert_eq!(Address::of_target(address.as_bytes()).ok(), None, "{address}");
        }
    }

    #[test]
    fn an_exchange_of_version_2_is_a_source_only_for_a_topic() {
        assert_eq!(Address::of_source(b"/exchanges/x/k", true).ok(), exchange("x", Some("k")));
        assert_eq!(Address::of_source(b"/exchanges/x/k", false).ok(), None);
        assert_eq!(Address::of_source(b"/queue", false).ok(), None);
    }
}
