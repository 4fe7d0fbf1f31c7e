//! The native part of a message in `Format::Mqtt`. It is stored, so its layout never changes.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | its QoS, plus 4 if it has the retain flag, 8 if the topic follows, and 16 if the client id does |
//! | 2 and the rest of an MQTT string | the topic, if it has a dot. Any other is the routing key with `/` for `.` |
//! | the same | the publisher's client id, if that may have a subscription with No Local |
//! | the rest | its properties as they came, without their length, a topic alias or a will's delay |

use super::properties::{PropertyList, TOPIC_ALIAS, WILL_DELAY};
use super::wire::{Reader, put_binary};

const QOS: u8 = 3;
const RETAIN: u8 = 4;
const HAS_TOPIC: u8 = 8;
const HAS_PUBLISHER: u8 = 16;
/// The usual native parts, which need no buffer.
static ONLY_FLAGS: [u8; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Native<'a> {
    pub qos: u8,
    pub retain: bool,
    pub topic: Option<&'a [u8]>,
    pub publisher: Option<&'a [u8]>,
    pub properties: PropertyList<'a>,
}

impl<'a> Native<'a> {
    #[inline]
    pub fn encode<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b [u8] {
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let flags = self.qos & QOS
            | flag(self.retain, RETAIN)
            | flag(self.topic.is_some(), HAS_TOPIC)
            | flag(self.publisher.is_some(), HAS_PUBLISHER);
        if let Some(only) = ONLY_FLAGS.get(usize::from(flags)).filter(|_| self.properties.0.is_empty()) {
            return std::slice::from_ref(only);
        }
        buffer.clear();
        buffer.push(flags);
        [self.topic, self.publisher].into_iter().flatten().for_each(|text| put_binary(buffer, text));
        for property in self.properties.iter().filter(|it| !matches!(it.id, TOPIC_ALIAS | WILL_DELAY)) {
            buffer.extend_from_slice(property.encoded);
        }
        buffer
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(bytes);
        let flags = reader.byte().ok()?;
        let mut field = |flag| (flags & flag != 0).then(|| reader.binary()).transpose().ok();
        let (topic, publisher) = (field(HAS_TOPIC)?, field(HAS_PUBLISHER)?);
        let (qos, retain) = ((flags & QOS).min(2), flags & RETAIN != 0);
        Some(Self { qos, retain, topic, publisher, properties: PropertyList(reader.0) })
    }
}
