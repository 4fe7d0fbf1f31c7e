//! A message as its sender remembers it. Its number is its id, and the first word of its body.

use std::fmt;
use std::rc::Rc;

use fastrand::Rng;
use leveret_model::{Properties, TableBuf, Value};

use crate::lanes::{Lane, RECEIPTS, Route};

const GROUPS: usize = 4;

/// Numbers rise in the order of sending.
pub type Number = usize;

/// The messages of one sender arrive in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sender {
    Confirmed,
    SecondConfirmed,
    Transacted,
}

#[derive(Clone)]
pub struct Message {
    pub number: Number,
    pub route: Route,
    pub body: Rc<[u8]>,
    pub priority: u8,
    pub is_persistent: bool,
    pub wants_receipts: bool,
    /// Workers of `Lane::Work` reject it in the end. That frees its key, so it is never sent again.
    pub is_poison: bool,
    delay_ms: i64,
}

impl Message {
    pub fn new(number: Number, route: Route, random: &mut Rng) -> Self {
        let mut body = format!("{number} ").into_bytes();
        // A few take several frames, and are larger than a segment.
        let most_bytes = match random.u8(..40) {
            0 => 40_000,
            1..4 => 6000,
            _ => 200,
        };
        let mut filling = vec![0; random.usize(..=most_bytes)];
        random.fill(&mut filling);
        body.append(&mut filling);
        let is_persistent =
            matches!(route.lanes, [Lane::Work | Lane::Retried | Lane::Results]) || random.u8(..6) > 0;
        Self {
            number,
            route,
            body: body.into(),
            priority: random.u8(..3),
            is_persistent,
            wants_receipts: is_persistent
                && !matches!(route.lanes, [Lane::Plain | Lane::Stray | Lane::Broken | Lane::Retried])
                && random.bool(),
            is_poison: random.u8(..5) == 0,
            delay_ms: random.i64(1..3000),
        }
    }

    pub fn may_vanish_from(&self, lane: Lane) -> bool {
        !self.is_persistent || lane == Lane::Careless
    }

    pub fn group(&self) -> usize {
        self.number % GROUPS
    }

    pub fn with_properties<T>(&self, act: impl FnOnce(Properties<'_>) -> T) -> T {
        let id = self.number.to_string();
        let headers = TableBuf::default()
            .with("group", Value::Integer(self.group() as i64))
            .with("x-delay", Value::Integer(self.delay_ms));
        let headers =
            if self.wants_receipts { headers.with("x-receipt-to", Value::text(RECEIPTS)) } else { headers };
        act(Properties {
            headers: Some(headers.as_table()),
            message_id: Some(id.as_bytes()),
            priority: Some(self.priority),
            delivery_mode: self.is_persistent.then_some(Properties::PERSISTENT),
            ..Properties::default()
        })
    }

    /// The broker adds headers and negates the delay, so those are not compared.
    pub fn matches(&self, properties: &[u8], body: &[u8]) -> bool {
        let Ok(found) = Properties::parse(properties) else { return false };
        body == &*self.body
            && found.message_id.and_then(number_in) == Some(self.number)
            && found.priority == Some(self.priority)
            && found.delivery_mode == self.is_persistent.then_some(Properties::PERSISTENT)
            && found.headers.and_then(|headers| headers.get("group"))
                == Some(Value::Integer(self.group() as i64))
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { route, is_persistent, wants_receipts, .. } = self;
        write!(
            out,
            "{} bytes by {route:?}, persistent: {is_persistent}, receipts: {wants_receipts}",
            self.body.len()
        )
    }
}

pub fn number_in(text: &[u8]) -> Option<Number> {
    str::from_utf8(text.split(|&byte| byte == b' ').next()?).ok()?.parse().ok()
}
