//! Field tables, and the properties that carry them. What is accepted must read to its end, and come out as
//! it went in.

use leveret_model::{ArrayBuf, MAX_TABLE_DEPTH, Properties, Table, TableBuf, Value};

pub fn check(input: &[u8]) {
    let copy: TableBuf = Table::trusted(input).entries().collect();
    assert!(input.starts_with(copy.as_table().as_bytes()), "an unchecked table ends at its first fault");
    if let Ok(table) = Table::parse(input) {
        check_table(table, 1);
    }
    let skimmed = Properties::trusted(input);
    if let Ok(properties) = Properties::parse(input) {
        assert_eq!((properties, &properties.encode()[..]), (skimmed, input));
        check_table(properties.headers.unwrap_or_default(), 1);
    }
}

fn check_table(table: Table<'_>, depth: usize) {
    assert!(depth <= MAX_TABLE_DEPTH);
    assert_eq!(table.entries().collect::<TableBuf>().as_table(), table);
    for entry in table.entries() {
        assert_eq!(entry.type_name() == "void", entry.value == Value::Void);
        check_value(entry.value, depth);
    }
}

fn check_value(value: Value<'_>, depth: usize) {
    let written = TableBuf::default().with("name", value);
    let read = Table::parse(written.as_table().as_bytes()).unwrap().get("name").unwrap();
    assert!(read == value || matches!(value, Value::Float(float) if float.is_nan()));
    assert_eq!(read.to_string(), value.to_string());
    match value {
        Value::Table(table) => check_table(table, depth + 1),
        Value::Array(array) => {
            assert!(depth < MAX_TABLE_DEPTH);
            array.values().for_each(|value| check_value(value, depth + 1));
        }
        _ => {}
    }
}

pub(crate) fn sample() -> TableBuf {
    let inner = TableBuf::default().with("text", Value::text("abc")).with("flag", Value::Bool(true));
    let array = ArrayBuf::from_iter([Value::Table(inner.as_table()), Value::Float(0.5), Value::Void]);
    inner.with("array", array.as_value()).with("price", Value::Decimal { scale: 2, digits: 1999 })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let nest = |inner: TableBuf, _| TableBuf::default().with("", Value::Table(inner.as_table()));
    let deepest = (1..MAX_TABLE_DEPTH).fold(TableBuf::default(), nest);
    let table = sample();
    let properties =
        Properties { headers: Some(table.as_table()), priority: Some(1), ..Properties::default() };
    let mut seeds = vec![properties.encode()];
    seeds.extend([&table, &deepest, &nest(deepest.clone(), 0)].map(|it| it.as_table().as_bytes().to_vec()));
    seeds
}
