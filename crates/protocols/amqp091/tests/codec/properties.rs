use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::basic::AMQPProperties;
use amq_protocol::types::{AMQPValue, FieldTable};
use leveret_amqp091::frame::{self, ContentHeader, Frame};
use leveret_model::{Malformed, Properties, Table};

use crate::second_opinion;

#[test]
fn every_set_of_properties_round_trips_and_agrees_with_amq_protocol() {
    let mut headers = FieldTable::default();
    headers.insert("attempt".into(), AMQPValue::ShortInt(3));
    let header_bytes = second_opinion::table(&headers);
    for chosen in 0..1 << 14 {
        let (mut ours, mut theirs) = (Properties::default(), AMQPProperties::default());
        let mut choices = (0..14).map(|bit| chosen >> bit & 1 == 1);
        macro_rules! choose {
            ($($field:ident $setter:ident),*) => {$(
                choose!($field $setter = stringify!($field).as_bytes(), stringify!($field).into());
            )*};
            ($field:ident $setter:ident = $our:expr, $their:expr) => {
                if choices.next().unwrap() {
                    ours.$field = Some($our);
                    theirs = theirs.$setter($their);
                }
            };
        }
        choose!(content_type with_content_type, content_encoding with_content_encoding, kind with_type);
        choose!(correlation_id with_correlation_id, reply_to with_reply_to, expiration with_expiration);
        choose!(message_id with_message_id, user_id with_user_id, app_id with_app_id);
        choose!(cluster_id with_cluster_id);
        choose!(headers with_headers = Table::parse(&header_bytes).unwrap(), headers.clone());
        choose!(delivery_mode with_delivery_mode = 2, 2);
        choose!(priority with_priority = 9, 9);
        choose!(timestamp with_timestamp = 1 << 40, 1 << 40);

        let mut bytes = Vec::new();
        frame::write_content_header(&mut bytes, 5, &ours.encode(), 70_000);
        let header = AMQPContentHeader { class_id: 60, body_size: 70_000, properties: theirs };
        assert_eq!(bytes, second_opinion::frame(&AMQPFrame::Header(5, header)), "{ours:?}");
        let header = ContentHeader::parse(Frame::parse(&bytes, 4096).unwrap().unwrap().payload).unwrap();
        assert_eq!((header.class, header.body_size), (60, 70_000));
        assert_eq!(Properties::parse(header.properties), Ok(ours));
        assert_eq!(Properties::trusted(header.properties), ours);
    }
}

#[test]
fn bad_properties_are_refused() {
    for (bytes, cause) in [
        (&b"\x00"[..], Malformed::Truncated),
        (b"\x10\x00", Malformed::Truncated),
        (b"\x00\x00\x00", Malformed::TrailingBytes),
        (b"\x00\x01", Malformed::UnknownProperty),
        (b"\x00\x02", Malformed::UnknownProperty),
        (b"\x20\x00\0\0\0\x03\x01a?", Malformed::UnknownType(b'?')),
    ] {
        assert_eq!(Properties::parse(bytes), Err(cause));
    }
}
