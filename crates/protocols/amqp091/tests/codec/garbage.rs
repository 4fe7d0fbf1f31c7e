//! No input may cause a panic, and whatever is accepted must be consistent.

use fastrand::Rng;
use leveret_amqp091::Method;
use leveret_amqp091::frame::Frame;
use leveret_model::{ArrayBuf, Properties, Table, TableBuf, Value};

use crate::methods;
use crate::streams::{random_stream, split};

/// Leans to the bytes that mean something: small lengths, type letters and the end marker.
fn byte(random: &mut Rng) -> u8 {
    match random.u8(..3) {
        0 => random.u8(..),
        1 => *random.choice(b"\xce\xffVtbBsuIilfdDTSxAF").unwrap(),
        _ => random.u8(..4),
    }
}

fn mutate(random: &mut Rng, mut bytes: Vec<u8>) -> Vec<u8> {
    for _ in 0..random.u8(1..4) {
        // Most of a stream is bodies, where a change is harmless, so the start gets more than its share.
        let reach = if random.bool() { bytes.len().min(100) } else { bytes.len() };
        let at = random.usize(..reach);
        match random.u8(..6) {
            0 => bytes.insert(at, byte(random)),
            1 => drop(bytes.remove(at)),
            _ => bytes[at] = byte(random),
        }
    }
    bytes
}

fn decode_every_way(bytes: &[u8]) {
    if let Ok(method) = Method::parse(bytes) {
        let mut again = Vec::new();
        method.write(&mut again, 1);
        assert_eq!(Method::parse(Frame::parse(&again, u32::MAX).unwrap().unwrap().payload), Ok(method));
    }
    let skimmed = Properties::trusted(bytes);
    if let Ok(properties) = Properties::parse(bytes) {
        assert_eq!((properties, &properties.encode()[..]), (skimmed, bytes));
    }
    let copy: TableBuf = Table::trusted(bytes).entries().collect();
    assert!(bytes.starts_with(copy.as_table().as_bytes()));
    if let Ok(table) = Table::parse(bytes) {
        assert_eq!(copy.as_table(), table);
    }
}

#[test]
fn random_bytes() {
    for seed in 0..50_000 {
        let mut random = Rng::with_seed(seed);
        let bytes: Vec<u8> = (0..random.usize(..40)).map(|_| byte(&mut random)).collect();
        decode_every_way(&bytes);
        assert_eq!(split(&bytes, || 3), split(&bytes, || usize::MAX), "seed {seed}");
    }
}

#[test]
fn mutated_methods_tables_and_properties() {
    let inner = TableBuf::default().with("text", Value::text("abc")).with("flag", Value::Bool(true));
    let array = ArrayBuf::from_iter([Value::Table(inner.as_table()), Value::Float(0.5)]);
    let table = inner.with("array", array.as_value());
    let properties = Properties { headers: Some(table.as_table()), priority: Some(1), ..Default::default() };
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let mut samples = methods::payloads(&mut random);
        samples.extend(vec![[table.as_table().as_bytes().to_vec(), properties.encode()]; 20].concat());
        for sample in samples {
            decode_every_way(&mutate(&mut random, sample));
        }
    }
}

#[test]
fn mutated_streams_split_the_same_however_they_are_cut() {
    for seed in 0..5000 {
        let mut random = Rng::with_seed(seed);
        let (stream, _) = random_stream(&mut random, 10);
        let stream = mutate(&mut random, stream);
        assert_eq!(split(&stream, || random.usize(1..200)), split(&stream, || usize::MAX), "seed {seed}");
    }
}
