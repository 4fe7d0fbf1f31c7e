//! The payload of a transfer of AMQP 1.0. Whatever is accepted has a well-formed view, and is delivered with its bare
//! message unchanged. The same bytes as a native part cause no panic.

use bytes::BytesMut;
use leveret_convert::amqp10::{Section, Sections, Value, Writer};
use leveret_convert::{Amqp10Decoder, Amqp10Encoder, annotations_table};
use leveret_model::{
    Delivery, DeliveryAnnotations, DeliveryTag, Envelope, Format, Message, MessageId, Outbound, Properties,
    RECEIPT_TO, Table, Time,
};

use crate::conversions;

const MAX_PROPERTIES_BYTES: usize = 4000;
const FRAME_BYTES: usize = 100;

pub fn check(input: &[u8]) {
    delivered(&Envelope { format: Format::Amqp10, native: input, ..Envelope::default() }, None);
    let mut decoder = Amqp10Decoder::default();
    let Ok(decoded) = decoder.decode(input, MAX_PROPERTIES_BYTES) else { return };
    let (stored, sent) = (decoded.publish(b"exchange", b"key").envelope, Sections::parse(input).unwrap());
    assert!(Properties::check(stored.properties).is_ok() && stored.properties.len() <= MAX_PROPERTIES_BYTES);
    let added = annotations_table(sent.message_annotations).unwrap_or_default();
    let added = Some(Table::parse(added.as_table().as_bytes()).unwrap().into());
    let annotations = DeliveryAnnotations { failure_count: 1, added, ..DeliveryAnnotations::default() };
    let with_another_view = Envelope { properties: &[0, 0], ..stored };
    for bytes in [delivered(&stored, None), delivered(&with_another_view, Some(annotations))] {
        let got = Sections::parse(&bytes).unwrap();
        assert_eq!((got.properties, got.body_and_footer), (sent.properties, sent.body_and_footer));
        assert_eq!(got.message_annotations.get("x-routing-key"), Some(Value::String(b"key")));
        if sent.application_properties.get(RECEIPT_TO).is_none() {
            assert_eq!(got.application_properties, sent.application_properties);
        }
    }
}

fn delivered(message: &Envelope<'_>, annotations: Option<DeliveryAnnotations>) -> Vec<u8> {
    let delivery = Delivery {
        tag: DeliveryTag(1),
        message_id: MessageId::new(1, false),
        message: Message::new(message, Time(1), &mut BytesMut::new()),
        redelivered: false,
        annotations: annotations.map(Box::new),
    };
    let (mut encoder, mut out) = (Amqp10Encoder::default(), Outbound::default());
    let payload = encoder.delivery(&delivery);
    for start in (0..payload.len()).step_by(FRAME_BYTES) {
        payload.write(start..payload.len().min(start + FRAME_BYTES), &mut out);
    }
    out.slices(0).flat_map(|slice| slice.to_vec()).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut several = Vec::new();
    let out = &mut Writer::new(&mut several);
    out.describe(Section::Properties.descriptor()).list(|fields| fields.binary(b"id"));
    out.describe(Section::ApplicationProperties.descriptor())
        .map(|map| [RECEIPT_TO, "outcomes"].into_iter().for_each(|it| map.string(it.as_bytes())));
    for content in [&b"small"[..], &[7; 8200]] {
        out.describe(Section::Data.descriptor()).binary(content);
    }
    out.describe(Section::Footer.descriptor()).map(|_| {});
    [conversions::seeds(), vec![several]].concat()
}
