//! Random messages and values, from seeds.

use fastrand::Rng;
use leveret_model::{Envelope, MAX_TABLE_DEPTH, Properties, Table, TableBuf, Value as Field};

use super::written;
use crate::amqp10::{Descriptor, Section, Value, Writer};
use crate::{to_amqp091, write_amqp10};

fn text(random: &mut Rng, max_letters: usize) -> Vec<u8> {
    let letters =
        (0..random.usize(..=max_letters)).map(|_| random.choice("ab/% é".chars().collect::<Vec<_>>()));
    letters.flatten().collect::<String>().into()
}

/// A field of any type that comes back as it went.
fn push_field(random: &mut Rng, depth: usize, out: &mut Vec<u8>) {
    let letter = b"VtbBsuIilfdTSAF"[random.usize(..if depth < 4 { 15 } else { 13 })];
    out.push(letter);
    let mut content = Vec::new();
    match letter {
        b'V' => return,
        b't' => return out.push(random.bool().into()),
        b'T' => return out.extend(u64::from(random.u32(..)).to_be_bytes()),
        b'S' if random.bool() => content = text(random, 300),
        b'S' => content.resize_with(random.usize(..9), || random.u8(..)),
        b'A' => (0..random.u8(..4)).for_each(|_| push_field(random, depth + 1, &mut content)),
        b'F' => content = table(random, "", depth + 1),
        _ => {
            let width =
                [&b"bB"[..], b"su", b"Iif", b"ld"].iter().position(|it| it.contains(&letter)).unwrap();
            let number = random.i64(..) >> random.u8(..64);
            return out.extend(&number.to_be_bytes()[8 - (1 << width)..]);
        }
    }
    out.extend((content.len() as u32).to_be_bytes());
    out.extend(content);
}

fn table(random: &mut Rng, prefix: &str, depth: usize) -> Vec<u8> {
    let mut entries = Vec::new();
    for index in 0..random.u8(..5) {
        let name = [format!("{prefix}{index}").into_bytes(), text(random, 9)].concat();
        entries.push(name.len() as u8);
        entries.extend(name);
        push_field(random, depth, &mut entries);
    }
    entries
}

fn assert_comes_back(properties: Properties<'_>, body: &[u8], seed: u64) {
    let (encoded, mut amqp10) = (properties.encode(), Vec::new());
    let route = Envelope { exchange: b"ex", routing_key: "clé".as_bytes(), ..Envelope::default() };
    write_amqp10(&Envelope { properties: &encoded, body, ..route }, &mut amqp10);
    let back = to_amqp091(&amqp10).unwrap();
    assert_eq!(Properties::parse(&back.properties), Ok(properties), "seed {seed}");
    assert_eq!((back.exchange, back.routing_key), (Some(route.exchange), Some(route.routing_key)));
    assert_eq!(back.body, body);
}

#[test]
fn a_message_of_amqp_091_comes_back_from_amqp_10_as_it_was() {
    for seed in 0..1000 {
        let random = &mut Rng::with_seed(seed);
        let headers = [table(random, "x-", 1), table(random, "", 1)].concat();
        let texts: [_; 8] = std::array::from_fn(|_| random.bool().then(|| text(random, 30)));
        let [content_type, content_encoding, correlation_id, reply_to, message_id, kind, user_id, app_id] =
            texts.each_ref().map(Option::as_deref);
        let (expiration, urn) =
            (random.u32(..).to_string(), crate::uuid::to_urn(random.u128(..).to_be_bytes()));
        let properties = Properties {
            content_type,
            content_encoding,
            headers: Some(Table::parse(&headers).unwrap()).filter(|table| !table.is_empty()),
            delivery_mode: Some(random.u8(1..=2)),
            priority: random.bool().then(|| random.u8(..)),
            correlation_id,
            reply_to,
            expiration: random.bool().then_some(expiration.as_bytes()),
            message_id: if random.bool() { Some(&urn[..]) } else { message_id },
            timestamp: random.bool().then(|| random.u32(..).into()),
            kind,
            user_id,
            app_id,
            cluster_id: None,
        };
        assert_comes_back(properties, &text(random, 400), seed);
    }
}

#[test]
fn the_deepest_headers_come_back() {
    let nest = |inner: TableBuf, _| TableBuf::default().with("in", Field::Table(inner.as_table()));
    let deepest = (1..MAX_TABLE_DEPTH).fold(TableBuf::default(), nest);
    let headers = Some(deepest.as_table());
    assert_comes_back(Properties { headers, delivery_mode: Some(1), ..Properties::default() }, b"", 0);
}

fn write_value(kind: u8, random: &mut Rng, depth: usize, out: &mut Writer<'_>) {
    let any = |random: &mut Rng| random.u8(..if depth < 3 { 12 } else { 8 });
    let (count, number) = (random.u8(..4), random.i64(..) >> random.u8(..64));
    match kind {
        0 => out.value(Value::Null),
        1 => out.value(Value::Bool(random.bool())),
        2 => out.value(Value::ULong(number.cast_unsigned())),
        3 => out.value(Value::Int(number as i32)),
        4 => out.value(Value::Decimal64(number.to_be_bytes())),
        5 => out.value(Value::Char(number as u32)),
        6 => out.string(&text(random, 300)),
        7 => out.describe(Descriptor::Name(b"d")).describe(Descriptor::Code(300)).value(Value::Long(number)),
        8 => out.list(|list| (0..count).for_each(|_| write_value(any(random), random, depth + 1, list))),
        9 => {
            let kind = any(random);
            out.array(|array| (0..count).for_each(|_| write_value(kind, random, depth + 1, array)));
        }
        _ => out.map(|map| {
            for _ in 0..count {
                write_value(if random.bool() { 6 } else { any(random) }, random, depth + 1, map);
                write_value(any(random), random, depth + 1, map);
            }
        }),
    }
}

#[test]
fn any_value_is_copied_byte_for_byte_and_makes_sound_headers() {
    for seed in 0..1000 {
        let random = &mut Rng::with_seed(seed);
        let mut message = written(|out| {
            write_value(10, random, 0, out.describe(Section::ApplicationProperties.descriptor()))
        });
        let value = Value::read(&mut &message[..]).unwrap();
        assert_eq!(
            (value.check(), written(|out| out.value(value))),
            (Ok(()), message.clone()),
            "seed {seed}"
        );
        assert!(Properties::check(&to_amqp091(&message).unwrap().properties).is_ok(), "seed {seed}");

        let at = random.usize(..message.len());
        message[at] = random.u8(..);
        if let Ok(converted) = to_amqp091(&message) {
            assert!(Properties::check(&converted.properties).is_ok(), "seed {seed}");
        }
    }
}
