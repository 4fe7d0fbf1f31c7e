//! A message as its publisher made it.

use fastrand::Rng;

use super::rules::{WORK_QUEUES, duration_ms};
use crate::harness::*;

pub const TOPICS: &str = "topics";
pub const DELAYS: &str = "delays";

#[derive(Clone, Debug)]
pub struct Message {
    /// No two publishes have the same, whereas ids and keys repeat.
    pub number: u64,
    pub id: Option<String>,
    pub key: Option<String>,
    pub group: Option<String>,
    /// A queue, `all` or `none`, then a dot and a digit.
    pub routing_key: String,
    pub priority: u8,
    pub ttl_ms: Option<u64>,
    pub delay_ms: Option<u64>,
    pub receipt_to: Option<&'static str>,
    pub is_persistent: bool,
}

impl Message {
    pub fn random(random: &mut Rng, number: u64) -> Self {
        let earlier = if random.u8(0..3) == 0 { random.u64(0..12) } else { 0 };
        let [a, b, c] = WORK_QUEUES;
        let target = random.choice([a, a, a, a, b, b, b, c, c, "all", "all", "none"]).unwrap();
        Self {
            number,
            id: (random.u8(0..12) > 0).then(|| format!("m{}", number.saturating_sub(earlier))),
            key: (random.u8(0..5) > 0).then(|| format!("k{}", random.u8(0..8))),
            group: (random.u8(0..5) > 0).then(|| format!("g{}", random.u8(0..3))),
            routing_key: format!("{target}.{}", random.u8(0..3)),
            priority: random.u8(0..4),
            ttl_ms: (random.u8(0..4) == 0).then(|| duration_ms(random, 6)),
            delay_ms: (random.u8(0..6) == 0).then(|| duration_ms(random, 5)),
            receipt_to: match random.u8(0..60) {
                0 => Some("missing"),
                1..30 => Some("receipts"),
                _ => None,
            },
            is_persistent: true,
        }
    }

    pub fn is_for(&self, queue: &str) -> bool {
        [queue, "all"].contains(&self.routing_key.split('.').next().unwrap())
    }

    pub fn body(&self) -> Vec<u8> {
        padded(self.number, if self.number.is_multiple_of(11) { 9000 } else { 40 })
    }

    pub fn write(&self, client: &Client) {
        let texts = [("key", self.key.as_deref()), ("group", self.group.as_deref())];
        let texts = texts.into_iter().chain([("x-receipt-to", self.receipt_to)]);
        let mut headers: Vec<_> = texts.filter_map(|(name, it)| Some((name, Value::text(it?)))).collect();
        headers.extend(self.delay_ms.map(|ms| ("x-delay", Value::Integer(ms.cast_signed()))));
        let (headers, expiration) = (arguments(&headers), self.ttl_ms.map(|ms| ms.to_string()));
        let properties = Properties {
            headers: Some(headers.as_table()),
            message_id: self.id.as_deref().map(str::as_bytes),
            priority: Some(self.priority),
            expiration: expiration.as_deref().map(str::as_bytes),
            ..if self.is_persistent { *PERSISTENT } else { *TRANSIENT }
        };
        let exchange = if self.delay_ms.is_some() { DELAYS } else { TOPICS }.as_bytes();
        let publish =
            BasicPublish { exchange, routing_key: self.routing_key.as_bytes(), ..Default::default() };
        client.write_message(publish, &properties.encode(), &self.body());
    }
}
