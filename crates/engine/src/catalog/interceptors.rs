//! The time of arrival and the node's name, which the configuration can have added to each published message.

use leveret_model::{Properties, TableBuf, Time, Value};

const TIMESTAMP_HEADER: &str = "timestamp_in_ms";
const NODE_HEADER: &str = "x-routed-by";

/// One that is set says whether it overwrites the publisher's value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Interceptors {
    pub timestamp: Option<bool>,
    pub routing_node: Option<bool>,
}

impl Interceptors {
    #[inline]
    pub(crate) fn any(self) -> bool {
        self.timestamp.is_some() || self.routing_node.is_some()
    }

    /// Takes and returns encoded properties. Those that would grow past `max_bytes` stay as they are.
    pub(crate) fn apply(self, encoded: Vec<u8>, node_name: &str, now: Time, max_bytes: usize) -> Vec<u8> {
        if !self.any() {
            return encoded;
        }
        let mut properties = Properties::trusted(&encoded);
        let mut headers = properties.headers.unwrap_or_default().to_buf();
        if let Some(overwrites) = self.timestamp {
            set(&mut headers, TIMESTAMP_HEADER, Value::Integer(now.0.cast_signed()), overwrites);
            properties.timestamp = properties.timestamp.filter(|_| !overwrites).or(Some(now.0 / 1000));
        }
        if let Some(overwrites) = self.routing_node {
            set(&mut headers, NODE_HEADER, Value::text(node_name), overwrites);
        }
        let stamped = Properties { headers: Some(headers.as_table()), ..properties }.encode();
        if stamped.len() <= max_bytes { stamped } else { encoded }
    }
}

fn set(headers: &mut TableBuf, name: &str, value: Value<'_>, overwrites: bool) {
    if headers.as_table().get(name).is_some() {
        if !overwrites {
            return;
        }
        *headers = headers.as_table().entries().filter(|entry| entry.name != name.as_bytes()).collect();
    }
    headers.push(name, value);
}
