//! The rules of `docs/conversions.md`, one by one.

use leveret_model::{ArrayBuf, DEATH_HISTORY, DEATHS, Envelope, Properties, TableBuf, Value as Field};

use super::{hex, written};
use crate::amqp10::{Body, Section, Sections, Value, Writer};
use crate::{to_amqp091, write_amqp10};

const URN: &[u8] = b"urn:uuid:550e8400-e29b-41d4-a716-446655440000";

fn as_amqp10(properties: Properties<'_>, body: &[u8]) -> Vec<u8> {
    let (properties, mut out) = (properties.encode(), Vec::new());
    let route = Envelope { exchange: b"ex", routing_key: b"key", ..Envelope::default() };
    write_amqp10(&Envelope { properties: &properties, body, ..route }, &mut out);
    out
}

fn with_headers(headers: &TableBuf) -> Properties<'_> {
    Properties { headers: Some(headers.as_table()), ..Properties::default() }
}

fn map_section(out: &mut Writer<'_>, section: Section, pairs: &[(&str, Value<'_>)]) {
    out.describe(section.descriptor()).map(|map| {
        for &(name, value) in pairs {
            map.symbol(name.as_bytes());
            map.value(value);
        }
    });
}

fn properties_of(message: &[u8]) -> Vec<u8> {
    to_amqp091(message).unwrap().properties.into()
}

#[test]
fn a_bare_message_gets_a_header_and_its_route() {
    let annotations = "a30a 782d65786368616e6765 a102 6578  a30d 782d726f7574696e672d6b6579 a103 6b6579";
    let expected = format!("005370 c00605 4240404143  005372 c12504 {annotations}  005375 a002 6869");
    assert_eq!(as_amqp10(Properties::default(), b"hi"), hex(&expected));
}

#[test]
fn each_property_finds_its_place_in_amqp_10() {
    let properties = Properties {
        delivery_mode: Some(2),
        priority: Some(5),
        expiration: Some(b"60000"),
        message_id: Some(URN),
        correlation_id: Some(b"\xff"),
        reply_to: Some(b"a/b c"),
        timestamp: Some(7),
        kind: Some(b"order"),
        app_id: Some(b"shop"),
        ..Properties::default()
    };
    let message = as_amqp10(properties, b"");
    let sections = Sections::parse(&message).unwrap();
    assert_eq!(sections.header.fields(), [Value::Bool(true), Value::UByte(5), Value::UInt(60_000)]);
    let [id, _, _, _, reply_to, correlation_id, _, _, _, time, group] = sections.properties.fields();
    assert_eq!(id, Value::Uuid(hex("550e8400e29b41d4a716446655440000").try_into().unwrap()));
    assert_eq!((reply_to, correlation_id), (Value::String(b"/queues/a%2Fb%20c"), Value::Binary(b"\xff")));
    assert_eq!((time, group), (Value::Timestamp(7000), Value::String(b"shop")));
    assert_eq!(sections.message_annotations.get("x-basic-type"), Some(Value::String(b"order")));
}

#[test]
fn headers_are_split_by_name_and_a_publisher_cannot_forge_its_route() {
    let (keys, long) = (ArrayBuf::from_iter([Field::text("k")]), "x".repeat(4097));
    let headers = TableBuf::of([
        ("x-exchange", Field::text("forged")),
        ("x-receipt-to", Field::text("receipts")),
        ("x-region", Field::text("eu")),
        ("CC", keys.as_value()),
        ("list", keys.as_value()),
        ("long", Field::text(&long)),
        ("price", Field::Decimal { scale: 2, digits: (-1999_i32).cast_unsigned() }),
    ]);
    let message = as_amqp10(with_headers(&headers), b"");
    let Sections { message_annotations, application_properties: plain, .. } =
        Sections::parse(&message).unwrap();
    let names: Vec<_> = message_annotations.named().map(|(name, _)| str::from_utf8(name).unwrap()).collect();
    assert_eq!(names, ["x-region", "x-cc", "x-exchange", "x-routing-key"]);
    assert_eq!(message_annotations.get("x-exchange"), Some(Value::String(b"ex")));
    assert!(matches!(plain.get("list"), Some(Value::List(list)) if list.fields() == [Value::String(b"k")]));
    assert_eq!(plain.get("long"), Some(Value::Binary(long.as_bytes())));
    assert_eq!(plain.get("price"), Some(Value::String(b"-1999e-2")));
}

#[test]
fn a_dead_letter_keeps_its_history_both_ways() {
    let keys = ArrayBuf::from_iter([Field::text("a"), Field::text("b")]);
    let death = TableBuf::of([
        ("count", Field::Integer(2)),
        ("reason", Field::text("expired")),
        ("queue", Field::text("orders")),
        ("time", Field::Timestamp(1_800_000_000)),
        ("exchange", Field::text("")),
        ("routing-keys", keys.as_value()),
        ("original-expiration", Field::text("50")),
    ]);
    let history = ArrayBuf::from_iter([Field::Table(death.as_table()); 2]);
    let headers =
        TableBuf::of([(DEATHS, history.as_value()), ("x-first-death-queue", Field::text("orders"))]);
    let annotations = TableBuf::of([(DEATH_HISTORY, Field::Table(headers.as_table()))]);
    let mut message = Vec::new();
    write_amqp10(&Envelope { annotations: annotations.as_table(), ..Envelope::default() }, &mut message);
    let annotations = Sections::parse(&message).unwrap().message_annotations;
    assert!(matches!(annotations.get("x-opt-deaths"), Some(Value::Array(it)) if it.values().count() == 2));
    assert_eq!(Properties::parse(&properties_of(&message)).unwrap().headers, Some(headers.as_table()));
}

#[test]
fn a_message_from_the_go_client_is_converted() {
    let message = hex(
        "005372d10000001600000002a30d782d726f7574696e672d6b6579a1016b005373d0000000370000000c5307404040a10d2f717565\
         7565732f612532306240a30a746578742f706c61696e4040830000018bcfe56be7a10473686f7043005374d10000000900000002a1\
         016e5405005375a0026869",
    );
    let mut headers = TableBuf::default();
    headers.push_narrow("n", 5);
    let expected = Properties {
        message_id: Some(b"7"),
        reply_to: Some(b"a b"),
        content_type: Some(b"text/plain"),
        timestamp: Some(1_700_000_000),
        app_id: Some(b"shop"),
        ..with_headers(&headers)
    };
    let converted = to_amqp091(&message).unwrap();
    assert_eq!(Properties::parse(&converted.properties), Ok(expected));
    assert_eq!((converted.exchange, converted.routing_key), (None, Some(&b"k"[..])));
    assert_eq!(converted.body[..], *b"hi");
}

#[test]
fn what_amqp_091_has_no_room_for_moves_to_a_header_or_is_left_out() {
    let long = "n".repeat(256);
    let message = written(|out| {
        let annotations =
            [("x-both", Value::Long(1)), ("plain", Value::Null), ("x-basic-priority", Value::UByte(3))];
        map_section(out, Section::MessageAnnotations, &annotations);
        let (text, none) = (Value::String(long.as_bytes()), Value::Null);
        let fields = [Value::Binary(b"id"), Value::Binary(b"\xff"), none, none, text, text];
        out.describe(Section::Properties.descriptor())
            .list(|list| fields.into_iter().for_each(|it| list.value(it)));
        let properties = [
            ("x-both", Value::Long(2)),
            (&long, Value::Null),
            ("decimal", Value::Decimal32([0; 4])),
            ("huge", Value::ULong(u64::MAX)),
            ("uuid", Value::Uuid(hex("550e8400e29b41d4a716446655440000").try_into().unwrap())),
            ("char", Value::Char('é'.into())),
        ];
        map_section(out, Section::ApplicationProperties, &properties);
    });
    let headers = TableBuf::of([
        ("x-both", Field::Integer(1)),
        ("x-message-id", Field::Bytes(b"id")),
        ("x-correlation-id", Field::text(&long)),
        ("huge", Field::text("18446744073709551615")),
        ("uuid", Field::Text(URN)),
        ("char", Field::text("é")),
    ]);
    let expected = Properties { priority: Some(3), ..with_headers(&headers) };
    assert_eq!(Properties::parse(&properties_of(&message)), Ok(expected));
}

#[test]
fn data_sections_are_joined_and_any_other_body_stays_encoded() {
    assert_eq!(to_amqp091(&hex("005375a00161 005375a00162 005378c10100")).unwrap().body[..], *b"ab");
    assert_eq!(to_amqp091(&hex("00537045")).unwrap().body[..], *b"");

    let value = hex("005377a1026869");
    let converted = to_amqp091(&value).unwrap();
    let properties = Properties::parse(&converted.properties).unwrap();
    assert_eq!((properties.kind, &converted.body[..]), (Some(&b"amqp-1.0"[..]), &value[..]));
    assert_eq!(Sections::parse(&as_amqp10(properties, &value)).unwrap().body, Body::Encoded(&value));
    for false_claim in [&b"plain"[..], b"", &hex("00537345 005377a1026869"), &hex("005377 c00201ff")] {
        assert_eq!(
            Sections::parse(&as_amqp10(properties, false_claim)).unwrap().body,
            Body::Data(false_claim)
        );
    }
}
