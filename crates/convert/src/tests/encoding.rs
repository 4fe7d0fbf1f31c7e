//! The reader and the writer against the encodings that the specification gives.

use super::{hex, written};
use crate::amqp10::{Body, Descriptor, MAX_DEPTH, Malformed, Section, Sections, Value, Writer};

fn checked(mut bytes: &[u8]) -> Result<Value<'_>, Malformed> {
    let value = Value::read(&mut bytes)?;
    assert!(bytes.is_empty());
    value.check().map(|()| value)
}

#[test]
fn a_value_is_written_in_its_shortest_encoding_and_read_from_any() {
    let cases: [(Value<'_>, &[&str]); 24] = [
        (Value::Null, &["40"]),
        (Value::Bool(true), &["41", "5601"]),
        (Value::Bool(false), &["42", "5600"]),
        (Value::UByte(200), &["50c8"]),
        (Value::UShort(258), &["600102"]),
        (Value::UInt(0), &["43", "5200", "7000000000"]),
        (Value::UInt(255), &["52ff", "70000000ff"]),
        (Value::UInt(256), &["7000000100"]),
        (Value::ULong(0), &["44", "5300"]),
        (Value::ULong(255), &["53ff", "8000000000000000ff"]),
        (Value::Byte(-1), &["51ff"]),
        (Value::Short(-2), &["61fffe"]),
        (Value::Int(-128), &["5480", "71ffffff80"]),
        (Value::Int(128), &["7100000080"]),
        (Value::Long(-1), &["55ff", "81ffffffffffffffff"]),
        (Value::Float(1.0), &["723f800000"]),
        (Value::Double(1.0), &["823ff0000000000000"]),
        (Value::Decimal32([1; 4]), &["7401010101"]),
        (Value::Char(0x41), &["7300000041"]),
        (Value::Timestamp(1_311_704_463_521), &["830000013167adb8a1"]),
        (Value::Uuid([0xab; 16]), &["98abababababababababababababababab"]),
        (Value::Binary(b"hi"), &["a0026869", "b0000000026869"]),
        (Value::String(b"hi"), &["a1026869", "b1000000026869"]),
        (Value::Symbol(b"hi"), &["a3026869", "b3000000026869"]),
    ];
    for (value, encodings) in cases {
        assert_eq!(written(|out| out.value(value)), hex(encodings[0]), "{value:?}");
        for bytes in encodings.iter().map(|encoding| hex(encoding)) {
            assert_eq!(checked(&bytes), Ok(value));
            assert!((0..bytes.len()).all(|length| checked(&bytes[..length]) == Err(Malformed::Truncated)));
        }
    }
}

#[test]
fn a_composite_leaves_out_only_the_nulls_at_its_end() {
    let fields =
        |values: &[Value<'_>]| written(|out| out.fields(|it| values.iter().for_each(|&v| it.value(v))));
    assert_eq!(fields(&[Value::Null, Value::Bool(true), Value::Null]), hex("c0 03 02 40 41"));
    assert_eq!(fields(&[Value::Null]), hex("45"));
}

#[test]
fn the_size_of_a_list_widens_once_it_passes_a_byte() {
    let list = |bytes| written(|out| out.list(|list| list.binary(&vec![0; bytes])));
    assert_eq!(list(252)[..5], hex("c0 ff 01 a0 fc"));
    assert_eq!(list(253)[..11], hex("d0 00000103 00000001 a0 fd"));
}

#[test]
fn the_elements_of_an_array_share_their_descriptor_and_their_format() {
    let element = |array: &mut Writer<'_>, n| array.describe(Descriptor::Name(b"d")).value(Value::UInt(n));
    let bytes = written(|out| out.array(|array| [0, 300].into_iter().for_each(|n| element(array, n))));
    assert_eq!(bytes, hex("e0 0e 02 00 a30164 70 00000000 0000012c"));
    let Ok(Value::Array(array)) = checked(&bytes) else { panic!("no array") };
    let Some(Value::Described(last)) = array.values().last() else { panic!("no descriptor") };
    assert_eq!(last.split(), (Descriptor::Name(b"d"), Value::UInt(300)));
}

#[test]
fn a_bad_value_is_refused_for_its_cause() {
    for (bytes, cause) in [
        ("ff", Malformed::UnknownType(0xff)),
        ("b1 ffffffff 00", Malformed::Truncated),
        ("c0 00", Malformed::Truncated),
        ("d0 00000005 ffffffff 40", Malformed::Truncated),
        ("c0 03 01 40 40", Malformed::TrailingBytes),
        ("c1 02 01 40", Malformed::OddMap),
        ("00 a10164 40", Malformed::BadDescriptor),
        ("f0 00000005 ffffffff 40", Malformed::TooManyEmptyElements),
        ("c0 09 02 e002ff40 e002ff40", Malformed::TooManyEmptyElements),
    ] {
        assert_eq!(checked(&hex(bytes)), Err(cause), "{bytes}");
    }
    assert!(checked(&hex("e0 02 ff 41")).is_ok());
}

#[test]
fn nesting_and_descriptors_have_a_limit() {
    let nested = |depth: usize| {
        let prefix = |level: usize| format!("d0 {:08x} 00000001", 9 * level - 4);
        hex(&((1..depth).rev().map(prefix).collect::<String>() + "45"))
    };
    let described = |depth| hex(&("0044".repeat(depth) + "40"));
    for make in [&nested as &dyn Fn(usize) -> Vec<u8>, &described] {
        assert!(checked(&make(MAX_DEPTH)).is_ok());
        assert_eq!(checked(&make(MAX_DEPTH + 1)), Err(Malformed::TooDeep));
        assert_eq!(checked(&make(100_000)), Err(Malformed::TooDeep));
    }
}

#[test]
fn the_sections_are_found_by_code_or_by_name() {
    let bare = hex("005373 c0020140  00 a310 616d71703a646174613a62696e617279 a00178  005378 c10100");
    let message = [hex("00 800000000000000070 c0020141"), bare.clone()].concat();
    let sections = Sections::parse(&message).unwrap();
    assert_eq!((sections.header.fields(), sections.body), ([Value::Bool(true)], Body::Data(b"x")));
    assert_eq!((sections.bare_and_footer, sections.body_and_footer), (&bare[..], &bare[7..]));
}

#[test]
fn a_bad_message_is_refused_for_its_cause() {
    for (bytes, cause) in [
        ("68656c6c6f", Malformed::NotASection),
        ("005379 40", Malformed::NotASection),
        ("005375 a10178", Malformed::WrongType(Section::Data)),
        ("005370 c10100", Malformed::WrongType(Section::Header)),
        ("005370 45 005370 45", Malformed::Misplaced(Section::Header)),
        ("005375 a000 005373 45", Malformed::Misplaced(Section::Properties)),
        ("005378 c10100 005375 a000", Malformed::Misplaced(Section::Data)),
        ("005374 c10302 40ff", Malformed::UnknownType(0xff)),
    ] {
        assert_eq!(Sections::parse(&hex(bytes)), Err(cause), "{bytes}");
    }
}
