use amq_protocol::types::parsing::parse_field_table;
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable};
use leveret_model::{ArrayBuf, MAX_TABLE_DEPTH, Malformed, Table, TableBuf, Value};

use crate::second_opinion;

fn holding(value: AMQPValue) -> FieldTable {
    let mut table = FieldTable::default();
    table.insert("name".into(), value);
    table
}

fn with_length(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Calls `check` with the types that the codec writes as well as reads.
fn for_each_written_type(mut check: impl FnMut(AMQPValue, Value<'_>, &str)) {
    let array = ArrayBuf::from_iter([Value::Integer(1), Value::Void]);
    let table = TableBuf::default().with("name", Value::Bool(false));
    let decimal = AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 314 });
    check(AMQPValue::Void, Value::Void, "void");
    check(AMQPValue::Boolean(true), Value::Bool(true), "bool");
    check(AMQPValue::LongLongInt(i64::MIN), Value::Integer(i64::MIN), "long");
    check(AMQPValue::Double(-0.1), Value::Float(-0.1), "double");
    check(decimal, Value::Decimal { scale: 2, digits: 314 }, "decimal");
    check(AMQPValue::Timestamp(u64::MAX), Value::Timestamp(u64::MAX), "timestamp");
    check(AMQPValue::LongString("größe".into()), Value::text("größe"), "longstr");
    check(AMQPValue::ByteArray(vec![0, 255].into()), Value::Bytes(&[0, 255]), "binary");
    let values = vec![AMQPValue::LongLongInt(1), AMQPValue::Void];
    check(AMQPValue::FieldArray(values.into()), array.as_value(), "array");
    check(AMQPValue::FieldTable(holding(AMQPValue::Boolean(false))), Value::Table(table.as_table()), "table");
}

fn assert_reads(theirs: AMQPValue, ours: Value<'_>, type_name: &str) {
    let bytes = second_opinion::table(&holding(theirs));
    let table = Table::parse(&bytes).unwrap();
    assert_eq!(table.get("name"), Some(ours));
    assert_eq!(table.entry("name").unwrap().type_name(), type_name);
    assert_eq!(table.entries().collect::<TableBuf>().as_table().as_bytes(), bytes, "a copy keeps the type");
    for length in 1..bytes.len() {
        assert_eq!(Table::parse(&bytes[..length]), Err(Malformed::Truncated));
    }
}

#[test]
fn every_type_is_read_as_amq_protocol_writes_it() {
    for_each_written_type(assert_reads);
    assert_reads(AMQPValue::ShortShortInt(-128), Value::Integer(-128), "byte");
    assert_reads(AMQPValue::ShortShortUInt(255), Value::Integer(255), "unsignedbyte");
    assert_reads(AMQPValue::ShortInt(-300), Value::Integer(-300), "short");
    assert_reads(AMQPValue::ShortUInt(65_000), Value::Integer(65_000), "unsignedshort");
    assert_reads(AMQPValue::LongInt(-70_000), Value::Integer(-70_000), "signedint");
    assert_reads(AMQPValue::LongUInt(u32::MAX), Value::Integer(u32::MAX.into()), "unsignedint");
    assert_reads(AMQPValue::Float(1.5), Value::Float(1.5), "float");
}

#[test]
fn every_type_is_written_as_amq_protocol_reads_it() {
    for_each_written_type(|theirs, ours, _| {
        let bytes = with_length(TableBuf::default().with("name", ours).as_table().as_bytes());
        assert_eq!(parse_field_table(&bytes[..]).unwrap(), (&[][..], holding(theirs)));
    });
}

#[test]
fn the_specifications_letters_for_short_and_long_are_read_too() {
    let table = Table::parse(b"\x01aU\xff\xfe\x01bL\0\0\0\0\0\0\0\x09").unwrap();
    assert_eq!((table.get("a"), table.get("b")), (Some(Value::Integer(-2)), Some(Value::Integer(9))));
}

#[test]
fn an_unknown_type_is_refused_even_inside_an_array() {
    assert_eq!(Table::parse(b"\x01a?"), Err(Malformed::UnknownType(b'?')));
    assert_eq!(Table::parse(b"\x01aA\0\0\0\x01?"), Err(Malformed::UnknownType(b'?')));
}

#[test]
fn order_and_repeated_names_survive_and_the_first_wins() {
    let table =
        TableBuf::default().with("z", Value::Integer(1)).with("a", Value::Void).with("z", Value::Void);
    let names: Vec<_> = table.as_table().entries().map(|entry| entry.name).collect();
    assert_eq!(names, [b"z", b"a", b"z"]);
    assert_eq!(table.as_table().get("z"), Some(Value::Integer(1)));
}

#[test]
fn tables_and_arrays_nest_up_to_the_limit() {
    for (letter, name) in [(b"F", &b"\x01n"[..]), (b"A", b"")] {
        let nested = |depth| {
            let wrap = |inner: Vec<u8>, name: &[u8]| [name, letter, &with_length(&inner)].concat();
            wrap((2..depth).fold(Vec::new(), |inner, _| wrap(inner, name)), b"\x01n")
        };
        assert!(Table::parse(&nested(MAX_TABLE_DEPTH)).is_ok());
        assert_eq!(Table::parse(&nested(MAX_TABLE_DEPTH + 1)), Err(Malformed::TooDeep));
        assert_eq!(Table::parse(&nested(10_000)), Err(Malformed::TooDeep));
    }
}
