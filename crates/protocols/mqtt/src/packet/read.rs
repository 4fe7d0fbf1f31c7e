//! Reading the packets that follow a CONNECT.

use leveret_convert::mqtt::properties::{self as property, Property, PropertyList, Value};
use leveret_convert::mqtt::wire::{Malformed, Reader, is_text};
use leveret_convert::mqtt::{Incoming, is_topic_name};
use leveret_model::{Name, TopicSubscription, split_shared_filter, text};

use super::{DUP, Fault, RETAIN, Reason, Version, kind};

/// Each becomes a request, which takes far more memory than a short filter does.
const MAX_FILTERS_IN_PACKET: usize = 10_000;

const PUBLISH_PROPERTIES: &[u8] = &[
    property::PAYLOAD_FORMAT,
    property::MESSAGE_EXPIRY,
    property::CONTENT_TYPE,
    property::RESPONSE_TOPIC,
    property::CORRELATION_DATA,
    property::TOPIC_ALIAS,
];
const DISCONNECT_PROPERTIES: &[u8] =
    &[property::SESSION_EXPIRY, property::REASON_STRING, property::SERVER_REFERENCE];

#[derive(Clone, Copy, Debug)]
pub(crate) struct FixedHeader {
    pub first_byte: u8,
    pub header_bytes: usize,
    /// With the header.
    pub packet_bytes: usize,
}

impl FixedHeader {
    /// Gives `None` until it is whole.
    #[inline]
    pub fn read(bytes: &[u8]) -> Result<Option<Self>, Malformed> {
        let mut reader = Reader(bytes);
        match reader.byte().and_then(|first_byte| Ok((first_byte, reader.varint()?))) {
            Ok((first_byte, length)) => {
                let header_bytes = bytes.len() - reader.0.len();
                Ok(Some(Self { first_byte, header_bytes, packet_bytes: header_bytes + length as usize }))
            }
            Err(Malformed::Truncated) => Ok(None),
            Err(malformed) => Err(malformed),
        }
    }
}

#[derive(Debug)]
pub(crate) enum ClientPacket<'a> {
    Publish(PublishPacket<'a>),
    PubAck(Ack),
    PubRec(Ack),
    PubRel(Ack),
    PubComp(Ack),
    Subscribe(u16, Vec<Requested>),
    Unsubscribe(u16, Vec<Name>),
    PingReq,
    Disconnect { reason: Reason, expiry_seconds: Option<u32> },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PublishPacket<'a> {
    /// 0 with QoS 0.
    pub packet_id: u16,

    /// Its topic is empty if an alias is to give it.
    pub message: Incoming<'a>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ack {
    pub packet_id: u16,
    pub reason: Reason,
}

#[derive(Debug)]
pub(crate) struct Requested {
    pub subscription: TopicSubscription,
    pub retain_handling: RetainHandling,
}

/// When a subscription gets the retained messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RetainHandling {
    Always,
    IfNew,
    Never,
}

#[inline]
pub(crate) fn read(first_byte: u8, body: &[u8], version: Version) -> Result<ClientPacket<'_>, Fault> {
    let (kind, flags, reader) = (first_byte >> 4, first_byte & 0xf, Reader(body));
    if kind == kind::PUBLISH {
        return read_publish(flags, reader, version);
    }
    let expected = if matches!(kind, kind::PUBREL | kind::SUBSCRIBE | kind::UNSUBSCRIBE) { 2 } else { 0 };
    // MQTT 3.1 marks any packet that it sends again.
    if (if version == Version::V31 { flags & !DUP } else { flags }) != expected {
        return Err(Fault::malformed(format!("0x{first_byte:02x} has flags that its packet type forbids")));
    }
    Ok(match kind {
        kind::PUBACK => ClientPacket::PubAck(read_ack(reader, version)?),
        kind::PUBREC => ClientPacket::PubRec(read_ack(reader, version)?),
        kind::PUBREL => ClientPacket::PubRel(read_ack(reader, version)?),
        kind::PUBCOMP => ClientPacket::PubComp(read_ack(reader, version)?),
        kind::SUBSCRIBE => read_subscribe(reader, version)?,
        kind::UNSUBSCRIBE => read_unsubscribe(reader, version)?,
        kind::PINGREQ => reader.finish().map(|()| ClientPacket::PingReq)?,
        kind::DISCONNECT => {
            let (reason, properties) = read_reason(reader, version, DISCONNECT_PROPERTIES)?;
            ClientPacket::Disconnect { reason, expiry_seconds: properties.number(property::SESSION_EXPIRY) }
        }
        kind::CONNECT => return Err(Fault::protocol("the client has sent a second CONNECT")),
        _ => {
            return Err(Fault::protocol(format!("a packet of type {kind} is not expected from this client")));
        }
    })
}

#[inline]
fn read_publish(flags: u8, mut reader: Reader<'_>, version: Version) -> Result<ClientPacket<'_>, Fault> {
    let (qos, retain, topic) = (flags >> 1 & 3, flags & RETAIN != 0, reader.binary()?);
    if qos == 3 || (qos == 0 && flags & DUP != 0) {
        return Err(Fault::malformed(format!("0x{flags:x} are not valid flags for PUBLISH")));
    }
    if !topic.is_empty() {
        check_topic(topic)?;
    }
    let packet_id = if qos == 0 { 0 } else { read_packet_id(&mut reader)? };
    let properties = read_properties(&mut reader, version, PUBLISH_PROPERTIES)?;
    let message = Incoming { topic, qos, retain, properties, payload: reader.0, publisher: None };
    Ok(ClientPacket::Publish(PublishPacket { packet_id, message }))
}

#[inline]
pub(super) fn check_topic(topic: &[u8]) -> Result<(), Fault> {
    if is_topic_name(topic) {
        Ok(())
    } else if is_text(topic) {
        Err(Fault::new(Reason::TOPIC_NAME_INVALID, format!("'{:.200}' is not a topic name", text(topic))))
    } else {
        Err(Malformed::NotText.into())
    }
}

#[inline]
fn read_packet_id(reader: &mut Reader<'_>) -> Result<u16, Fault> {
    Some(reader.u16()?).filter(|&id| id != 0).ok_or_else(|| Fault::protocol("a packet id is 0"))
}

#[inline]
fn read_ack(mut reader: Reader<'_>, version: Version) -> Result<Ack, Fault> {
    let packet_id = read_packet_id(&mut reader)?;
    Ok(Ack { packet_id, reason: read_reason(reader, version, &[property::REASON_STRING])?.0 })
}

/// The end of a packet, where MQTT 5 may have a reason code, and then properties.
#[inline]
fn read_reason<'a>(
    mut reader: Reader<'a>,
    version: Version,
    allowed: &[u8],
) -> Result<(Reason, PropertyList<'a>), Fault> {
    let (mut reason, mut properties) = (Reason::SUCCESS, PropertyList::default());
    if version == Version::V5 && !reader.0.is_empty() {
        reason = Reason(reader.byte()?);
        if !reader.0.is_empty() {
            properties = read_properties(&mut reader, version, allowed)?;
        }
    }
    reader.finish()?;
    Ok((reason, properties))
}

/// Any packet may have user properties, and each of the `allowed` ones once.
#[inline]
pub(super) fn read_properties<'a>(
    reader: &mut Reader<'a>,
    version: Version,
    allowed: &[u8],
) -> Result<PropertyList<'a>, Fault> {
    let length = if version == Version::V5 { reader.varint()? } else { 0 };
    let bytes = reader.take(length as usize)?;
    let (mut rest, mut seen) = (Reader(bytes), 0_u64);
    while !rest.0.is_empty() {
        let Property { id, value, .. } = Property::read(&mut rest)?;
        let complaint = match (id, value) {
            (property::USER_PROPERTY, _) => continue,
            _ if !allowed.contains(&id) => "is not allowed in this packet",
            _ if seen & 1 << id != 0 => "is given twice",
            _ if !is_valid(id, value) => "has a value that is not allowed",
            _ => {
                seen |= 1 << id;
                continue;
            }
        };
        return Err(Fault::protocol(format!("property 0x{id:02x} {complaint}")));
    }
    Ok(PropertyList(bytes))
}

fn is_valid(id: u8, value: Value<'_>) -> bool {
    use property::*;
    match (id, value) {
        (
            PAYLOAD_FORMAT | REQUEST_PROBLEM_INFORMATION | REQUEST_RESPONSE_INFORMATION,
            Value::Number(flag),
        ) => flag <= 1,
        (RECEIVE_MAXIMUM | MAXIMUM_PACKET_SIZE | SUBSCRIPTION_ID, Value::Number(number)) => number > 0,
        (RESPONSE_TOPIC, Value::Bytes(topic)) => is_topic_name(topic),
        _ => true,
    }
}

fn read_subscribe(mut reader: Reader<'_>, version: Version) -> Result<ClientPacket<'_>, Fault> {
    let packet_id = read_packet_id(&mut reader)?;
    let id = read_properties(&mut reader, version, &[property::SUBSCRIPTION_ID])?
        .number(property::SUBSCRIPTION_ID);
    let requested = read_filters(reader, |filter, reader| {
        let options = reader.byte()?;
        if options & (if version == Version::V5 { 0xc0 } else { 0xfc }) != 0 || options & 3 == 3 {
            return Err(Fault::malformed(format!("0x{options:02x} are not valid subscription options")));
        }
        let (mut qos, no_local, retain_as_published) = (options & 3, options & 4 != 0, options & 8 != 0);
        let mut retain_handling = match options >> 4 {
            0 => RetainHandling::Always,
            1 => RetainHandling::IfNew,
            2 => RetainHandling::Never,
            _ => return Err(Fault::protocol("Retain Handling is 3")),
        };
        if split_shared_filter(&filter).is_some() {
            if no_local {
                return Err(Fault::protocol("a shared subscription cannot have No Local"));
            }
            // QoS 2 would tie a message to one member of the group, however long that stays away.
            (qos, retain_handling) = (qos.min(1), RetainHandling::Never);
        }
        let subscription = TopicSubscription { filter, qos, no_local, retain_as_published, id };
        Ok(Requested { subscription, retain_handling })
    })?;
    Ok(ClientPacket::Subscribe(packet_id, requested))
}

fn read_unsubscribe(mut reader: Reader<'_>, version: Version) -> Result<ClientPacket<'_>, Fault> {
    let packet_id = read_packet_id(&mut reader)?;
    read_properties(&mut reader, version, &[])?;
    Ok(ClientPacket::Unsubscribe(packet_id, read_filters(reader, |filter, _| Ok(filter))?))
}

/// `finish` reads what follows each filter.
fn read_filters<T>(
    mut reader: Reader<'_>,
    finish: impl Fn(Name, &mut Reader<'_>) -> Result<T, Fault>,
) -> Result<Vec<T>, Fault> {
    if reader.0.is_empty() {
        return Err(Fault::protocol("the packet has no topic filter"));
    }
    let mut all = Vec::new();
    while !reader.0.is_empty() {
        let filter = reader.text()?;
        if !is_topic_filter(filter) {
            let text = format!("'{:.200}' is not a topic filter", text(filter));
            return Err(Fault::new(Reason::TOPIC_FILTER_INVALID, text));
        }
        if all.len() == MAX_FILTERS_IN_PACKET {
            let text = format!("a packet may have at most {MAX_FILTERS_IN_PACKET} topic filters");
            return Err(Fault::new(Reason::QUOTA_EXCEEDED, text));
        }
        all.push(finish(filter.into(), &mut reader)?);
    }
    Ok(all)
}

fn is_topic_filter(whole: &[u8]) -> bool {
    let filter = match split_shared_filter(whole) {
        Some((group, filter)) if is_topic_name(group) => filter,
        _ if whole.starts_with(b"$share/") => return false,
        _ => whole,
    };
    let is_level = |level: &[u8]| level == b"+" || !level.iter().any(|byte| matches!(byte, b'+' | b'#'));
    let mut levels = filter.rsplit(|&byte| byte == b'/');
    !filter.is_empty()
        && levels.next().is_some_and(|last| last == b"#" || is_level(last))
        && levels.all(is_level)
}
