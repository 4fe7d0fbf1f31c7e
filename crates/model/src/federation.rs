//! Federation's policy keys, and the headers and arguments by which brokers keep it from looping.

use crate::error::Error;
use crate::name::text;
use crate::pattern::Pattern;
use crate::table::{Array, Table, Value};

/// The header that lists the upstreams that a message has left, the latest first.
pub const RECEIVED_FROM: &str = "x-received-from";
/// The argument that lists the downstreams that a binding has left, the latest first.
pub const BOUND_FROM: &str = "x-bound-from";
/// The argument of the queues and exchanges that a downstream declares for itself on its upstream.
pub const INTERNAL_PURPOSE: &str = "x-internal-purpose";
/// With the next two, the arguments of an `x-federation-upstream` exchange.
pub const MAX_HOPS: &str = "x-max-hops";
pub const DOWNSTREAM_NAME: &str = "x-downstream-name";
pub const DOWNSTREAM_VHOST: &str = "x-downstream-vhost";

pub const POLICY_KEYS: [&str; 3] =
    ["federation-upstream", "federation-upstream-set", "federation-upstream-pattern"];

/// The upstreams that a policy chooses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UpstreamChoice {
    Named(String),
    Set(String),
    Matching(String),
}

impl UpstreamChoice {
    pub fn of(definition: Table<'_>) -> Option<Self> {
        let [named, set, pattern] =
            POLICY_KEYS.map(|key| definition.get(key).and_then(Value::as_text).map(|it| text(it).into()));
        named.map(Self::Named).or(set.map(Self::Set)).or(pattern.map(Self::Matching))
    }

    /// Checks federation's keys in a policy's definition.
    pub fn check(definition: Table<'_>) -> Result<(), Error> {
        let mut given = POLICY_KEYS.into_iter().filter_map(|key| Some((key, definition.get(key)?)));
        let Some((key, value)) = given.next() else { return Ok(()) };
        if let Some((other, _)) = given.next() {
            return Err(Error::invalid(format!("a policy cannot have both '{key}' and '{other}'")));
        }
        match Self::of(definition) {
            None => {
                Err(Error::invalid(format!("'{value}' is not a valid value for '{key}': expected a text")))
            }
            Some(Self::Matching(pattern)) => Pattern::new(&pattern).map(drop),
            Some(_) => Ok(()),
        }
    }
}

/// One virtual host of one cluster.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    pub cluster: &'a [u8],
    pub vhost: &'a [u8],
}

impl Site<'_> {
    /// `path` is the value of [`RECEIVED_FROM`] or [`BOUND_FROM`].
    pub fn is_on(self, path: Array<'_>) -> bool {
        path.values().filter_map(Value::as_table).any(|hop| {
            hop.get("cluster-name") == Some(Value::Text(self.cluster))
                && hop.get("vhost") == Some(Value::Text(self.vhost))
        })
    }

    /// Whether a message with these headers may come here over a link that allows `max_hops`.
    pub fn may_receive(self, headers: Table<'_>, max_hops: i64) -> bool {
        let path = headers.get(RECEIVED_FROM).and_then(Value::as_array);
        path.is_none_or(|path| (path.values().count() as i64) < max_hops && !self.is_on(path))
    }
}
