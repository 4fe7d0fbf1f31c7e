use bytes::BytesMut;
use leveret_model::{
    Delivery, DeliveryAnnotations, Envelope, Format, MORE_KEYS, Message, Properties, Publish, TableBuf, Time,
    Value,
};

use super::properties::{self as mqtt, PropertyList};
use super::wire::{MAX_VARINT, Reader, put_varint, varint_bytes};
use super::{Converter, Incoming, Outgoing, PropertiesTooLarge};

const ARRIVAL: Time = Time(1000);

fn list(properties: &[(u8, mqtt::Value<'_>)]) -> Vec<u8> {
    let mut out = Vec::new();
    properties.iter().for_each(|&(id, value)| mqtt::put(&mut out, id, value));
    out
}

fn user<'a>(name: &'a str, value: &'a str) -> (u8, mqtt::Value<'a>) {
    (mqtt::USER_PROPERTY, mqtt::Value::Pair(name.as_bytes(), value.as_bytes()))
}

fn delivery_of(envelope: &Envelope<'_>) -> Delivery {
    let (message, (tag, message_id)) =
        (Message::new(envelope, ARRIVAL, &mut BytesMut::new()), Default::default());
    Delivery { tag, message_id, message, redelivered: false, annotations: None }
}

fn published(topic: &str, properties: &[u8]) -> Delivery {
    let message = Incoming {
        topic: topic.as_bytes(),
        qos: 2,
        properties: PropertyList(properties),
        ..Incoming::default()
    };
    delivery_of(&Converter::default().publish(b"amq.topic", &message, 1000).unwrap().envelope)
}

fn shown(delivery: &Delivery, now: Time) -> Vec<u8> {
    let mut out = Vec::new();
    Outgoing::of(delivery).write_properties(b"amq.topic", now, &mut out);
    out
}

#[test]
fn a_variable_byte_integer_has_the_length_that_is_foretold() {
    for value in [0, 127, 128, 16_383, 16_384, 2_097_151, 2_097_152, MAX_VARINT] {
        let mut out = Vec::new();
        put_varint(&mut out, value);
        assert_eq!((out.len(), Reader(&out).varint()), (varint_bytes(value), Ok(value as u32)));
    }
}

#[test]
fn the_native_part_keeps_its_stored_layout() {
    assert_eq!(published("a/b", &[]).message.envelope().native, [2]);
    let properties = PropertyList(b"\x23\0\x01\x01\x01\x18\0\0\0\x09");
    let message =
        Incoming { topic: b"a.b", qos: 1, retain: true, properties, payload: b"", publisher: Some(b"me") };
    let mut converter = Converter::default();
    assert_eq!(
        converter.publish(b"x", &message, 1000).unwrap().envelope.native,
        b"\x1d\0\x03a.b\0\x02me\x01\x01"
    );
}

#[test]
fn a_topic_with_dots_comes_back_until_its_key_changes() {
    let delivery = published("v1.0/a", &[]);
    let envelope = delivery.message.envelope();
    assert_eq!(envelope.routing_key, b"v1.0.a");
    assert!(envelope.array_annotation(MORE_KEYS).unwrap().texts().eq([b"v1/0.a"]));
    assert_eq!(*Outgoing::of(&delivery).topic(), *b"v1.0/a");
    let dead_letter = delivery_of(&Envelope { routing_key: b"dead.a", ..envelope });
    assert_eq!(*Outgoing::of(&dead_letter).topic(), *b"dead/a");
}

#[test]
fn properties_come_back_as_they_came_and_have_a_view_for_amqp() {
    let properties = list(&[
        user("b", "1"),
        (mqtt::CORRELATION_DATA, mqtt::Value::Bytes(b"\xff")),
        user("a", "2"),
        (mqtt::CONTENT_TYPE, mqtt::Value::Bytes("tëxt".as_bytes())),
        user("b", "3"),
        user("CC", "4"),
        (mqtt::RESPONSE_TOPIC, mqtt::Value::Bytes(b"reply/to")),
    ]);
    let delivery = published("t", &properties);
    assert_eq!(shown(&delivery, ARRIVAL), properties);
    let headers = TableBuf::of([
        ("a", Value::text("2")),
        ("b", Value::text("1")),
        ("x-correlation-id", Value::Text(b"\xff")),
        ("x-reply-to-topic", Value::text("reply.to")),
    ]);
    let view =
        Properties { headers: Some(headers.as_table()), delivery_mode: Some(2), ..Properties::default() };
    assert_eq!(Properties::parse(delivery.message.envelope().properties), Ok(view));
}

#[test]
fn properties_have_a_limit() {
    let properties = list(&[user("a", "0123456789")]);
    let message = Incoming { topic: b"t", properties: PropertyList(&properties), ..Incoming::default() };
    let bytes = |limit| {
        Converter::default().publish(b"x", &message, limit).err().map(|it: PropertiesTooLarge| it.bytes)
    };
    assert_eq!([bytes(15), bytes(16), bytes(24)], [Some(16), Some(24), None]);
}

#[test]
fn expiry_counts_down_in_whole_seconds() {
    let expiry = |seconds| list(&[(mqtt::MESSAGE_EXPIRY, mqtt::Value::Number(seconds))]);
    for seconds in [60, u32::MAX] {
        let delivery = published("t", &expiry(seconds));
        assert_eq!(shown(&delivery, ARRIVAL.plus_ms(999)), expiry(seconds));
        assert_eq!(shown(&delivery, ARRIVAL.plus_ms(7500)), expiry(seconds - 7));
    }
    let retained = published("t", &expiry(60));
    let with_ttl = |ttl_ms| delivery_of(&Envelope { ttl_ms, ..retained.message.envelope() });
    assert_eq!(shown(&with_ttl(Some(20_000)), ARRIVAL), expiry(20));
    assert_eq!(shown(&with_ttl(None), ARRIVAL), b"");
}

#[test]
fn a_delivery_shows_what_its_queue_adds_and_hides_the_request_for_a_receipt() {
    let mut delivery =
        published("t", &list(&[user("x-receipt-to", "q"), user("x-delivery-count", "9"), user("a", "b")]));
    delivery.annotations =
        Some(DeliveryAnnotations { failure_count: 2, ..DeliveryAnnotations::default() }.into());
    assert_eq!(shown(&delivery, ARRIVAL), list(&[user("a", "b"), user("x-delivery-count", "2")]));
}

#[test]
fn headers_of_amqp_become_text_if_they_can() {
    let headers = TableBuf::of([
        ("float", Value::Float(-1.5)),
        ("time", Value::Timestamp(7)),
        ("bytes", Value::Bytes(b"a")),
        ("null", Value::text("a\0")),
        ("x-correlation-id", Value::Bytes(b"\xff")),
        ("x-reply-to-topic", Value::text("no.#")),
    ]);
    let view =
        Properties { headers: Some(headers.as_table()), expiration: Some(b"2500"), ..Properties::default() }
            .encode();
    let delivery = delivery_of(&Publish::new(b"x", b"k", &view, b"").envelope);
    let expected = [
        (mqtt::MESSAGE_EXPIRY, mqtt::Value::Number(3)),
        (mqtt::CORRELATION_DATA, mqtt::Value::Bytes(b"\xff")),
        user("float", "-1.50000000000000000000e+00"),
        user("time", "7"),
    ];
    assert_eq!((shown(&delivery, ARRIVAL), Outgoing::of(&delivery).qos()), (list(&expected), 0));
}

#[test]
fn a_message_of_amqp_10_has_its_reply_address_and_its_encoded_body_named() {
    let shown_for = |address: &str| {
        let view = Properties {
            reply_to: Some(address.as_bytes()),
            kind: Some(b"amqp-1.0"),
            ..Properties::default()
        };
        let view = view.encode();
        shown(
            &delivery_of(&Envelope { format: Format::Amqp10, properties: &view, ..Envelope::default() }),
            ARRIVAL,
        )
    };
    let content_type = (mqtt::CONTENT_TYPE, mqtt::Value::Bytes(b"message/vnd.rabbitmq.amqp"));
    let response_topic = (mqtt::RESPONSE_TOPIC, mqtt::Value::Bytes(b"a b/c"));
    assert_eq!(shown_for("/exchanges/amq.topic/a%20b.c"), list(&[content_type, response_topic]));
    assert_eq!(shown_for("/exchanges/amq.topics/a"), list(&[content_type]));
}
