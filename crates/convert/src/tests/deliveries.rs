//! From a transfer to the store, and from there to a delivery.

use bytes::BytesMut;
use leveret_model::{
    ChunkBuilder, DEATH_HISTORY, Delivery, DeliveryAnnotations, DeliveryTag, EntryContent, Envelope, Format,
    Message, MessageId, Outbound, Properties, RECEIPT_TO, STAMP_HEADER, StreamDelivery, StreamRecipient,
    StreamSlice, TableBuf, Time, Value as Field,
};

use super::{hex, written};
use crate::amqp10::{Body, Descriptor, Section, Sections, Value};
use crate::{Amqp10Decoder, Amqp10Encoder, DecodeError, Payload, annotations_table, write_amqp10};

const MAX_PROPERTIES_BYTES: usize = 4000;

fn map(section: Section, pairs: &[(&str, Value<'_>)]) -> Vec<u8> {
    written(|out| {
        out.describe(section.descriptor()).map(|map| {
            for &(name, value) in pairs {
                match section {
                    Section::ApplicationProperties => map.string(name.as_bytes()),
                    _ => map.symbol(name.as_bytes()),
                }
                map.value(value);
            }
        })
    })
}

fn list(section: Section, fields: &[Value<'_>]) -> Vec<u8> {
    written(|out| {
        out.describe(section.descriptor()).list(|list| fields.iter().for_each(|&it| list.value(it)))
    })
}

fn data(content: &[u8]) -> Vec<u8> {
    written(|out| out.describe(Section::Data.descriptor()).binary(content))
}

fn store(envelope: &Envelope<'_>) -> Message {
    Message::new(envelope, Time(1), &mut BytesMut::new())
}

fn stored(sections: &[&[u8]]) -> Result<Message, DecodeError> {
    let (payload, mut decoder) = (sections.concat(), Amqp10Decoder::default());
    Ok(store(&decoder.decode(&payload, MAX_PROPERTIES_BYTES)?.publish(b"ex", b"key").envelope))
}

fn in_frames(payload: Payload<'_>, frame_bytes: usize) -> Vec<u8> {
    let mut out = Outbound::default();
    for start in (0..payload.len()).step_by(frame_bytes) {
        payload.write(start..payload.len().min(start + frame_bytes), &mut out);
    }
    out.slices(0).flat_map(|slice| slice.to_vec()).collect()
}

fn delivery(message: &Message, annotations: Option<DeliveryAnnotations>) -> Delivery {
    let (tag, message_id, annotations) =
        (DeliveryTag(1), MessageId::new(1, false), annotations.map(Box::new));
    Delivery { tag, message_id, message: message.clone(), redelivered: false, annotations }
}

fn delivered(message: &Message, annotations: Option<DeliveryAnnotations>) -> Vec<u8> {
    in_frames(Amqp10Encoder::default().delivery(&delivery(message, annotations)), usize::MAX / 2)
}

fn annotation_names(message: &[u8]) -> Vec<String> {
    let annotations = Sections::parse(message).unwrap().message_annotations;
    let mut names: Vec<_> =
        annotations.named().map(|it| String::from_utf8_lossy(it.0).into_owned()).collect();
    names.sort();
    names
}

#[test]
fn the_bare_message_comes_back_byte_for_byte_and_its_payload_is_stored_once() {
    let large: Vec<u8> = (0..40_000_u32).map(|n| (n % 251) as u8).collect();
    let by_name = written(|out| out.describe(Descriptor::Name(b"amqp:data:binary")).binary(&large));
    let value = written(|out| out.describe(Section::AmqpValue.descriptor()).string(&large));
    let bodies = [
        data(b""),
        hex("005375 40"),
        hex("005375 b0 00000002 6869"),
        data(&large),
        [data(b"ab"), data(b""), by_name, data(&large), data(b"c"), data(&large)].concat(),
        value,
        [list(Section::AmqpSequence, &[Value::Int(1)]), list(Section::AmqpSequence, &[])].concat(),
    ];
    let leading = [
        hex("005373 d0 00000009 00000001 a1036f6e65"),
        map(Section::ApplicationProperties, &[("n", Value::Short(1))]),
    ];
    for body in bodies {
        for footer in [vec![], map(Section::Footer, &[("x-crc", Value::UInt(7))])] {
            let bare = [&leading.concat()[..], &body, &footer].concat();
            let message = stored(&[&list(Section::Header, &[Value::Bool(true)]), &bare]).unwrap();
            assert!(message.encoded_len() < bare.len() + 100);
            let (delivery, mut encoder) = (delivery(&message, None), Amqp10Encoder::default());
            let kept = encoder.delivery(&delivery).keep();
            let whole = delivered(&message, None);
            assert_eq!(Sections::parse(&whole).unwrap().bare_and_footer, bare);
            for frame_bytes in [1, 500, 9000, 40_001] {
                assert_eq!(in_frames(kept.payload(), frame_bytes), whole);
            }
            assert_eq!(kept.payload().sections().application_properties.get("n"), Some(Value::Short(1)));
            assert!(encoder.capacity() < 1000, "a large body is not copied");
            let mut for_stream = Vec::new();
            write_amqp10(&message.envelope(), &mut for_stream);
            assert_eq!(for_stream, whole);
        }
    }
}

#[test]
fn a_message_is_durable_only_if_its_header_says_so() {
    let header = |fields: &[Value<'_>]| stored(&[&list(Section::Header, fields), &data(b"")]).unwrap();
    assert!(!stored(&[&data(b"")]).unwrap().envelope().persistent);
    assert!(!header(&[Value::Null, Value::UByte(3)]).envelope().persistent);
    let message =
        header(&[Value::Bool(true), Value::UByte(3), Value::UInt(500), Value::Null, Value::UInt(9)]);
    let Envelope { persistent, priority, ttl_ms, .. } = message.envelope();
    assert_eq!((persistent, priority, ttl_ms), (true, 3, Some(500)));
    assert_eq!(
        Sections::parse(&delivered(&message, None)).unwrap().header.fields(),
        [Value::Bool(true), Value::UByte(3), Value::UInt(500), Value::Bool(true), Value::UInt(0)]
    );
}

#[test]
fn every_id_has_a_message_id_of_its_own() {
    let (long, other) = ([b'a'; 300], [b'a'; 301]);
    let ids = [
        Value::String(b"ab"),
        Value::Binary(b"ab"),
        Value::String(b"6162"),
        Value::Binary(&long[..118]),
        Value::Binary(&long[..119]),
        Value::String(&long),
        Value::Binary(&long),
        Value::String(&other),
        Value::Uuid([1; 16]),
        Value::Binary(&[1; 16]),
        Value::ULong(u64::MAX),
        Value::Long(i64::MIN),
        Value::Timestamp(5),
    ];
    let id_of = |id| {
        let message = stored(&[&list(Section::Properties, &[id]), &data(b"")]).unwrap();
        message.envelope().message_id().map(|id| String::from_utf8(id.to_vec()).unwrap())
    };
    let found: std::collections::BTreeSet<_> = ids.iter().map(|&id| id_of(id).unwrap()).collect();
    assert_eq!(found.len(), ids.len());
    assert!(found.contains("urn:leveret:binary:6162") && found.contains(&i64::MIN.to_string()));
    assert_eq!((id_of(Value::Null), id_of(Value::Binary(b""))), (None, None));
}

#[test]
fn what_the_engine_could_not_check_is_refused() {
    let error = |leading: Vec<u8>| stored(&[&leading, &data(b"")]).unwrap_err();
    for user in [Value::Binary(b"admin\0"), Value::Binary(&[b'a'; 256]), Value::Symbol(b"admin")] {
        assert_eq!(error(list(Section::Properties, &[Value::Null, user])), DecodeError::BadUserId);
    }
    assert_eq!(error(map(Section::MessageAnnotations, &[("x-cc", Value::String(b"k"))])), DecodeError::BadCc);
    let footer = map(Section::Footer, &[("k", Value::Binary(&vec![0; 6 * MAX_PROPERTIES_BYTES]))]);
    assert_eq!(
        stored(&[&data(b""), &footer]).unwrap_err(),
        DecodeError::PropertiesTooLarge(MAX_PROPERTIES_BYTES)
    );
    let described_key = b"\x00\x53\x72\xc1\x08\x02\x00\x53\x01\xa3\x01x\x40";
    assert!(matches!(
        error(described_key.to_vec()),
        DecodeError::Malformed(crate::amqp10::Malformed::WrongType(_))
    ));
    for bytes in [MAX_PROPERTIES_BYTES, 100_000] {
        let properties = map(Section::ApplicationProperties, &[("k", Value::Binary(&vec![0; bytes]))]);
        assert_eq!(error(properties), DecodeError::PropertiesTooLarge(MAX_PROPERTIES_BYTES));
    }
    assert_eq!(stored(&[&list(Section::Header, &[])]).unwrap_err(), DecodeError::NoBody);
}

#[test]
fn application_properties_do_not_route() {
    let copies =
        map(Section::ApplicationProperties, &[("CC", Value::String(b"a@b")), ("BCC", Value::Int(1))]);
    let message = stored(&[&copies, &data(b"")]).unwrap();
    assert!(message.envelope().headers().is_empty());
    assert!(delivered(&message, None).ends_with(&[copies, data(b"")].concat()));
}

#[test]
fn sections_out_of_order_are_delivered_in_order() {
    let (properties, note) = (list(Section::Properties, &[Value::ULong(1)]), [("x-a", Value::Null)]);
    let message = stored(&[&properties, &map(Section::MessageAnnotations, &note), &data(b"")]).unwrap();
    assert_eq!(
        Sections::parse(&delivered(&message, None)).unwrap().bare_and_footer,
        [properties, data(b"")].concat()
    );
}

#[test]
fn a_request_for_a_receipt_is_seen_only_by_the_engine() {
    for section in [Section::MessageAnnotations, Section::ApplicationProperties] {
        let pairs = [(RECEIPT_TO, Value::String(b"outcomes")), ("x-kept", Value::Int(1))];
        let message = stored(&[&map(section, &pairs), &data(b"")]).unwrap();
        assert_eq!(message.envelope().header(RECEIPT_TO), Some(Field::text("outcomes")));
        let text = String::from_utf8_lossy(&delivered(&message, None)).into_owned();
        assert!(text.contains("x-kept") && !text.contains("outcomes"));
    }
}

#[test]
fn the_header_and_the_annotations_follow_what_the_engine_has_changed() {
    let annotations = [
        ("x-delay", Value::Int(500)),
        ("x-gone", Value::Int(1)),
        ("x-kept", Value::Uuid([7; 16])),
        ("x-note", Value::String(b"publisher")),
        ("x-exchange", Value::String(b"forged")),
        (STAMP_HEADER, Value::String(b"old")),
    ];
    let bare = [map(Section::ApplicationProperties, &[("x-own", Value::Int(1))]), data(b"body")].concat();
    let header = list(Section::Header, &[Value::Null, Value::Null, Value::UInt(9)]);
    let published = stored(&[&header, &map(Section::MessageAnnotations, &annotations), &bare]).unwrap();
    let unchanged =
        published.envelope().headers().entries().filter(|it| !matches!(it.name, b"x-delay" | b"x-gone"));
    let headers = unchanged
        .collect::<TableBuf>()
        .with("x-delay", Field::Integer(-500))
        .with("timestamp_in_ms", Field::Integer(77));
    let properties = &Properties { headers: Some(headers.as_table()), ..Properties::default() }.encode();
    let death = TableBuf::of([("queue", Field::text("work"))]);
    let history: leveret_model::ArrayBuf = [Field::Table(death.as_table())].into_iter().collect();
    let deaths = TableBuf::of([("x-death", history.as_value()), ("x-note", Field::text("death"))]);
    let notes = TableBuf::of([(DEATH_HISTORY, Field::Table(deaths.as_table()))]);
    let message = store(&Envelope { properties, annotations: notes.as_table(), ..published.envelope() });
    let added = Some(TableBuf::of([("x-note", Field::text("consumer"))]).as_table().into());
    let bytes = delivered(
        &message,
        Some(DeliveryAnnotations { failure_count: 2, stamps: "new".into(), added, ..Default::default() }),
    );

    let sections = Sections::parse(&bytes).unwrap();
    assert_eq!(
        sections.header.fields(),
        [Value::Bool(false), Value::Null, Value::Null, Value::Bool(false), Value::UInt(2)]
    );
    assert_eq!(sections.bare_and_footer, bare);
    let expected = [
        ("x-delay", Value::Long(-500)),
        ("x-delivery-count", Value::Long(2)),
        ("x-exchange", Value::String(b"ex")),
        ("x-kept", Value::Uuid([7; 16])),
        (STAMP_HEADER, Value::String(b"new")),
        ("x-note", Value::String(b"consumer")),
        ("x-opt-rabbitmq-received-time", Value::Timestamp(77)),
        ("x-routing-key", Value::String(b"key")),
    ];
    for (name, value) in expected {
        assert_eq!(sections.message_annotations.get(name), Some(value), "{name}");
    }
    assert!(matches!(sections.message_annotations.get("x-opt-deaths"), Some(Value::Array(_))));
    assert_eq!(annotation_names(&bytes).len(), expected.len() + 1);
}

#[test]
fn a_damaged_native_part_does_not_panic() {
    let leading = map(Section::MessageAnnotations, &[("x-a", Value::Int(1))]);
    let message = stored(&[&leading, &data(b"ab"), &data(b"cd")]).unwrap();
    let sound = message.envelope().native;
    for (at, byte) in (0..sound.len()).flat_map(|at| [(at, 0), (at, 0xb0), (at, 0xff)]) {
        let mut native = sound.to_vec();
        native[at] = byte;
        for native in [&native[..], &sound[..at]] {
            assert!(!delivered(&store(&Envelope { native, ..message.envelope() }), None).is_empty());
        }
    }
}

#[test]
fn a_response_topic_of_mqtt_becomes_an_address() {
    let headers = TableBuf::of([("x-reply-to-topic", Field::text("a b.c"))]);
    let view =
        Properties { headers: Some(headers.as_table()), correlation_id: Some(b"c"), ..Properties::default() };
    let message = Envelope {
        format: Format::Mqtt,
        exchange: b"amq.topic",
        properties: &view.encode(),
        ..Envelope::default()
    };
    let bytes = delivered(&store(&message), None);
    let [.., reply_to, correlation_id] = Sections::parse(&bytes).unwrap().properties.fields::<6>();
    assert_eq!(
        (reply_to, correlation_id),
        (Value::String(b"/exchanges/amq.topic/a%20b.c"), Value::Binary(b"c"))
    );
    assert_eq!(annotation_names(&bytes), ["x-exchange", "x-routing-key"]);
}

#[test]
fn each_offset_of_a_slice_has_a_delivery() {
    let forged =
        [map(Section::MessageAnnotations, &[("x-stream-offset", Value::Long(0))]), data(b"one")].concat();
    let batch = [b"two", b"six"].map(|body| [&[0, 0, 0, 8][..], &data(body)].concat()).concat();
    let mut builder = ChunkBuilder::default();
    builder.push(EntryContent::Amqp10(&forged), None);
    builder.push(EntryContent::Amqp10(b"raw"), None);
    builder
        .push(EntryContent::Batch { compression: 0, count: 2, uncompressed_bytes: 24, data: &batch }, None);
    let chunk = builder.finish(b"", b"events", Time(1));
    let slice =
        StreamSlice { chunk, first_offset: 10, start: Default::default(), skip: 0, count: 3, bytes: 0 };
    let recipient =
        StreamRecipient::Consumer { tag: b"c"[..].into(), first_tag: DeliveryTag(1), redelivered: false };
    let mut found = Vec::new();
    Amqp10Encoder::default()
        .stream_delivery(&StreamDelivery { recipient, chunk_id: MessageId::new(1, true), slice }, |it| {
            found.push(in_frames(it, 7))
        });
    assert_eq!(found.len(), 3);
    for ((bytes, body), offset) in found.iter().zip([b"one", b"raw", b"two"]).zip(10..) {
        let Sections { message_annotations: annotations, body: found, .. } = Sections::parse(bytes).unwrap();
        assert_eq!(
            (found, annotations.get("x-stream-offset")),
            (Body::Data(body), Some(Value::Long(offset)))
        );
        assert_eq!(annotations.get("x-conversion-error").is_some(), body == b"raw");
    }
}

#[test]
fn a_consumer_adds_annotations_but_not_the_brokers_own() {
    let table = |pairs: &[(&str, Value<'_>)]| {
        annotations_table(
            Sections::parse(&map(Section::MessageAnnotations, pairs)).unwrap().message_annotations,
        )
    };
    let given = [("x-why", Value::String(b"late")), (RECEIPT_TO, Value::String(b"mine"))];
    assert_eq!(table(&given), Ok(TableBuf::of([("x-why", Field::text("late"))])));
    assert_eq!(table(&[("why", Value::Null)]), Err(DecodeError::ReservedAnnotation("why".into())));
}
