//! Messages of AMQP 1.0, and properties of 0-9-1. Whatever is accepted converts to something well-formed, and that
//! converts back.

use leveret_convert::amqp10::{Section, Value, Writer};
use leveret_convert::{to_amqp091, write_amqp10};
use leveret_model::{Envelope, Properties};

use crate::tables;

pub fn check(input: &[u8]) {
    if let Ok(value) = Value::read(&mut &input[..])
        && value.check().is_ok()
    {
        let copy = encode(value);
        let read = Value::read(&mut &copy[..]).unwrap();
        assert_eq!((read.check(), &encode(read)), (Ok(()), &copy));
    }
    if let Ok(message) = to_amqp091(input) {
        check_amqp091(&message.properties, &message.body);
    }
    if Properties::check(input).is_ok() {
        check_amqp091(input, b"body");
    }
}

fn encode(value: Value<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    Writer::new(&mut bytes).value(value);
    bytes
}

fn as_amqp10(properties: &[u8], body: &[u8]) -> Vec<u8> {
    let mut message = Vec::new();
    write_amqp10(&Envelope { routing_key: b"key", properties, body, ..Envelope::default() }, &mut message);
    message
}

fn check_amqp091(properties: &[u8], body: &[u8]) {
    let kind = Properties::parse(properties).unwrap().kind;
    let message = as_amqp10(properties, body);
    let back = to_amqp091(&message).unwrap();
    assert_eq!((Properties::check(&back.properties), back.routing_key), (Ok(()), Some(&b"key"[..])));
    assert!(back.body == body || kind == Some(b"amqp-1.0"));
}

fn sample() -> Vec<u8> {
    let headers = tables::sample().with("x-region", leveret_model::Value::text("eu"));
    Properties {
        headers: Some(headers.as_table()),
        message_id: Some(b"urn:uuid:550e8400-e29b-41d4-a716-446655440000"),
        reply_to: Some(b"a queue"),
        expiration: Some(b"1000"),
        kind: Some(b"order"),
        ..Properties::default()
    }
    .encode()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut deaths = Vec::new();
    Writer::new(&mut deaths).describe(Section::MessageAnnotations.descriptor()).map(|map| {
        map.symbol(b"x-opt-deaths");
        map.array(|array| array.map(|death| [&b"queue"[..], b"q"].iter().for_each(|it| death.symbol(it))));
    });
    vec![sample(), as_amqp10(&sample(), b"body"), deaths, b"\x00\x53\x77\xe0\x04\x02\x50\x01\x02".into()]
}
