//! A filter set of AMQP 1.0 and then a message, or else the text of an SQL filter. No such filter matches a message
//! together with its negation.

use leveret_amqp10::Filter;
use leveret_convert::amqp10::{Descriptor, Section, Sections, Value, Writer};

pub fn check(input: &[u8]) {
    let mut rest = input;
    if let Ok(Value::Map(set)) = Value::read(&mut rest)
        && let Ok(Some(filter)) = Filter::parse(set)
        && let Ok(message) = Sections::parse(rest)
    {
        filter.matches(&message, 0);
    }
    if let Some(matches) = sql_matches(input) {
        assert!(!matches || sql_matches(&[b"NOT (", input, b")"].concat()) != Some(true));
    }
}

fn set_of(key: &[u8], code: u64, filter: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    let out = &mut Writer::new(&mut bytes);
    out.map(|set| {
        set.symbol(key);
        filter(set.describe(Descriptor::Code(code)));
    });
    out.describe(Section::ApplicationProperties.descriptor()).map(|map| {
        for (name, value) in [
            (b"n", Value::Long(i64::MIN)),
            (b"f", Value::Double(0.5)),
            (b"s", Value::String("aéa".as_bytes())),
        ] {
            map.string(name);
            map.value(value);
        }
    });
    bytes
}

fn sql_matches(text: &[u8]) -> Option<bool> {
    let bytes = set_of(b"sql-filter", 0x120, |out| out.string(text));
    let mut rest = &bytes[..];
    let Ok(Value::Map(set)) = Value::read(&mut rest) else { unreachable!() };
    Some(Filter::parse(set).unwrap()?.matches(&Sections::parse(rest).unwrap(), 1))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        "n * n % -7 <> f / 1.5E-3 OR NOT (s LIKE '%_!%a%' ESCAPE '!' AND [a ]]b] IS NOT NULL)",
        "p.subject NOT IN (\"a\"\"\", 0x00FF, TRUE) AND h.priority >= UTC() + a.n",
    ];
    let sets = [
        set_of(b"a", 0x173, |out| {
            out.map(|map| {
                [Value::Symbol(b"subject"), Value::String(b"&s:a")].into_iter().for_each(|it| map.value(it))
            })
        }),
        set_of(b"b", 0x174, |out| {
            out.map(|map| [b"s", &b"&p:a"[..]].into_iter().for_each(|it| map.string(it)))
        }),
    ];
    texts.into_iter().map(Vec::from).chain(sets).collect()
}
