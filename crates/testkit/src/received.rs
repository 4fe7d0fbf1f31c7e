//! What a client has been sent: a method, with its content if it has any.

use std::fmt;

use leveret_amqp091::Method;
use leveret_model::{Properties, Value};

#[derive(Clone, Default)]
pub struct Received {
    pub channel: u16,
    pub payload: Vec<u8>,
    pub properties: Vec<u8>,
    pub body: Vec<u8>,
}

impl Received {
    pub fn method(&self) -> Method<'_> {
        Method::parse(&self.payload).expect("the broker sends well-formed methods")
    }

    pub fn name(&self) -> &'static str {
        self.method().name()
    }

    /// The body without its padding.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.body.trim_ascii_end()).into()
    }

    pub fn tag(&self) -> u64 {
        self.delivery().0
    }

    pub fn redelivered(&self) -> bool {
        self.delivery().1
    }

    fn delivery(&self) -> (u64, bool) {
        match self.method() {
            Method::BasicDeliver(deliver) => (deliver.delivery_tag, deliver.redelivered),
            Method::BasicGetOk(get_ok) => (get_ok.delivery_tag, get_ok.redelivered),
            _ => panic!("expected a delivery, not {self:?}"),
        }
    }

    pub fn header(&self, name: &str) -> Option<Value<'_>> {
        Properties::parse(&self.properties).unwrap().headers?.get(name)
    }

    /// The code and the text, if this closes a channel or a connection.
    pub fn refusal(&self) -> Option<(u16, String)> {
        let (code, text) = match self.method() {
            Method::ChannelClose(close) => (close.reply_code, close.reply_text),
            Method::ConnectionClose(close) => (close.reply_code, close.reply_text),
            _ => return None,
        };
        Some((code, String::from_utf8_lossy(text).into()))
    }

    pub fn has_content(&self) -> bool {
        matches!(self.name(), "basic.deliver" | "basic.get-ok" | "basic.return")
    }
}

impl fmt::Debug for Received {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.refusal() {
            Some((code, text)) => write!(out, "{} {code} {text}", self.name()),
            None => write!(out, "{:?} {:.40}", self.method(), self.text()),
        }
    }
}
