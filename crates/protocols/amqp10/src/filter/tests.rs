use leveret_convert::amqp10::{Descriptor, Section, Sections, Value, Writer};

use super::Filter;
use super::like::Pattern;

const NOW_MS: u64 = 5000;

type Pairs<'a> = &'a [(&'a str, Value<'a>)];

enum Entry<'a> {
    Sql(&'a str),
    Fields(Pairs<'a>),
    Application(Pairs<'a>),
}

fn write_pairs(pairs: Pairs<'_>, key: fn(&[u8]) -> Value<'_>, out: &mut Writer<'_>) {
    out.map(|map| {
        pairs.iter().flat_map(|&(name, value)| [key(name.as_bytes()), value]).for_each(|it| map.value(it))
    });
}

fn filter(entries: &[(&str, Entry<'_>)]) -> Option<Filter> {
    let mut bytes = Vec::new();
    Writer::new(&mut bytes).map(|set| {
        for (key, entry) in entries {
            set.symbol(key.as_bytes());
            match entry {
                Entry::Sql(text) => set.describe(Descriptor::Code(0x120)).string(text.as_bytes()),
                Entry::Fields(pairs) => write_pairs(
                    pairs,
                    |it| Value::Symbol(it),
                    set.describe(Descriptor::Name(b"amqp:properties-filter")),
                ),
                Entry::Application(pairs) => {
                    write_pairs(pairs, |it| Value::String(it), set.describe(Descriptor::Code(0x174)))
                }
            }
        }
    });
    let Ok(Value::Map(set)) = Value::read(&mut &bytes[..]) else { unreachable!() };
    Filter::parse(set).unwrap()
}

/// `None` if the filter is not in force.
fn outcome(entry: Entry<'_>) -> Option<bool> {
    let mut message = Vec::new();
    let out = &mut Writer::new(&mut message);
    let fields = [Value::ULong(7), Value::Binary(b"ann"), Value::Null, Value::String(b"order.paid")];
    out.describe(Section::Properties.descriptor()).list(|list| {
        fields
            .into_iter()
            .chain([Value::Null; 5])
            .chain([Value::Timestamp(4000)])
            .for_each(|it| list.value(it));
    });
    let properties = [
        ("region", Value::String("zürich".as_bytes())),
        ("price", Value::Float(2.5)),
        ("count", Value::UByte(10)),
        ("large", Value::ULong(u64::MAX)),
        ("urgent", Value::Bool(true)),
        ("raw", Value::Binary(&[0xff, 1])),
        ("a [b]", Value::String(b"it's 5%")),
        ("and", Value::String(b"&x")),
    ];
    write_pairs(
        &properties,
        |it| Value::String(it),
        out.describe(Section::ApplicationProperties.descriptor()),
    );
    let key = if matches!(entry, Entry::Sql(_)) { "sql-filter" } else { "any" };
    Some(filter(&[(key, entry)])?.matches(&Sections::parse(&message).unwrap(), NOW_MS))
}

#[test]
fn sql_that_is_true_matches_and_its_negation_does_not() {
    for text in [
        "urgent",
        "region = 'zürich' AND price < 3 AND count = 10.0",
        "a.count + 2 * 3 = 16 AND count - 2 - 3 = 5 AND -count = 0 - 10",
        "count / 4 = price AND count % 4 = 2 AND 1.0E1 = +count",
        "large = 18446744073709551615 AND large - 1 < large AND large * large * large > large",
        "missing = 1 OR urgent",
        "NOT (missing = 1 AND FALSE)",
        "TRUE OR FALSE AND FALSE",
        "NOT count = 9 AND NOT NOT TRUE",
        "missing IS NULL AND region IS NOT NULL AND p.to IS NULL",
        "count IN (missing, 5 + 5) AND region NOT IN ('bern', \"basel\")",
        "region LIKE 'z_r%' AND region NOT LIKE 'z__r%' AND region > 'z'",
        "[a [[b]]] LIKE 'it''s _!%' ESCAPE '!' AND [and] = '&x'",
        "raw = 0xFF01 AND count != 'ten' AND NOT count < 'ten'",
        "h.priority = 4 AND properties.message_id = 7 AND p.user_id = 'ann'",
        "p.creation_time = UTC() - 1000",
    ] {
        assert_eq!(outcome(Entry::Sql(text)), Some(true), "{text}");
        assert_eq!(outcome(Entry::Sql(&format!("NOT ({text})"))), Some(false), "{text}");
    }
}

#[test]
fn sql_that_is_unknown_matches_neither_way() {
    for text in [
        "missing = 1",
        "missing IN (1)",
        "missing = 1 AND TRUE",
        "FALSE OR count",
        "count / 0 = 1",
        "count % 0 = 1",
        "price % 2 = 0.5",
        "-region = 1",
        "count LIKE '%'",
        "raw LIKE '_%'",
    ] {
        assert_eq!(outcome(Entry::Sql(text)), Some(false), "{text}");
        assert_eq!(outcome(Entry::Sql(&format!("NOT ({text})"))), Some(false), "{text}");
    }
}

#[test]
fn invalid_sql_is_not_in_force() {
    let invalid = "|a =|a = 1 = 1|(a|a)|a and b|date = 1|a = 'b|[a[b] = 1|0xF = a|0x = a|1. = a|1.0E = a|1.0E999 = a|- -1 = a\
        |1 IS NULL|a NOT|a IN ()|a LIKE b|a LIKE 'b!' ESCAPE '!'|a LIKE 'b' ESCAPE '!!'|a LIKE '\n'|h.ttl = 1|m.a = 1\
        |p.other = 1|UTC = 1|é = 1";
    for text in invalid.split('|') {
        assert_eq!(outcome(Entry::Sql(text)), None, "{text}");
    }
}

#[test]
fn sql_is_bounded_in_length_and_depth() {
    let is_valid = |text: String| outcome(Entry::Sql(&text)).is_some();
    let of_length = |chars: usize| format!("a='{}'", "é".repeat(chars - 4));
    assert!(is_valid(of_length(4096)) && !is_valid(of_length(4097)));
    assert!(is_valid("NOT ".repeat(199) + "a") && !is_valid("NOT ".repeat(200) + "a"));
    assert!(is_valid(format!("{}a{}", "(".repeat(99), ")".repeat(99))) && !is_valid("(".repeat(200)));
    let searched = |chars| format!("a LIKE '%{}%'", "_".repeat(chars));
    assert!(is_valid(searched(128)) && !is_valid(searched(129)));
}

#[test]
fn like_agrees_with_a_matcher_that_tries_everything() {
    fn plain(pattern: &[char], text: &[char]) -> bool {
        match (pattern, text) {
            (['%', rest @ ..], _) => (0..=text.len()).any(|skipped| plain(rest, &text[skipped..])),
            ([wanted, rest @ ..], [found, after @ ..]) => {
                (*wanted == '_' || wanted == found) && plain(rest, after)
            }
            _ => pattern.is_empty() && text.is_empty(),
        }
    }
    fn all(letters: &[char], most: u32) -> impl Iterator<Item = Vec<char>> {
        let word = |length, n: usize| {
            (0..length).map(|at| letters[n / letters.len().pow(at) % letters.len()]).collect()
        };
        (0..=most).flat_map(move |length| (0..letters.len().pow(length)).map(move |n| word(length, n)))
    }
    for pattern in all(&['a', 'é', '%', '_'], 5) {
        let parsed = Pattern::parse(&String::from_iter(&pattern), None).unwrap();
        for text in all(&['a', 'é'], 5) {
            let found = parsed.matches(String::from_iter(&text).as_bytes());
            assert_eq!(found, Some(plain(&pattern, &text)), "{pattern:?} {text:?}");
        }
    }
}

#[test]
fn a_property_filter_matches_if_all_its_fields_do() {
    let text = |text: &'static str| Value::String(text.as_bytes());
    for (name, value, expected) in [
        ("subject", text("order.paid"), Some(true)),
        ("subject", text("order"), Some(false)),
        ("subject", text("&p:order."), Some(true)),
        ("subject", text("&s:.paid"), Some(true)),
        ("subject", text("&s:order"), Some(false)),
        ("to", text("&p:"), Some(false)),
        ("creation-time", Value::Timestamp(4000), Some(true)),
        ("subject", text("&x:"), None),
        ("subject", Value::Symbol(b"order.paid"), None),
        ("other", text(""), None),
    ] {
        assert_eq!(
            outcome(Entry::Fields(&[("message-id", Value::ULong(7)), (name, value)])),
            expected,
            "{value:?}"
        );
    }
    for (name, value, expected) in [
        ("count", Value::Double(10.0), true),
        ("count", text("10"), false),
        ("count", Value::Null, true),
        ("missing", Value::Null, false),
        ("urgent", Value::Bool(false), false),
        ("and", text("&&x"), true),
    ] {
        assert_eq!(outcome(Entry::Application(&[(name, value)])), Some(expected), "{name} {value:?}");
    }
    let many = [("count", Value::Null); 17];
    assert_eq!(
        [0, 16, 17].map(|count| outcome(Entry::Application(&many[..count]))),
        [None, Some(true), None]
    );
}

#[test]
fn of_filters_that_exclude_each_other_the_last_is_in_force() {
    let pairs = &[("subject", Value::String(b"s"))];
    let in_force = |entries: &[(&str, Entry<'_>)]| {
        let filter = filter(entries).unwrap();
        ["a", "b", "c", "sql-filter"]
            .into_iter()
            .filter(|key| filter.is_in_force(key.as_bytes()))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        in_force(&[
            ("a", Entry::Fields(pairs)),
            ("b", Entry::Application(pairs)),
            ("c", Entry::Fields(pairs))
        ]),
        ["b", "c"]
    );
    assert_eq!(in_force(&[("a", Entry::Fields(pairs)), ("sql-filter", Entry::Sql("TRUE"))]), ["sql-filter"]);
    assert_eq!(
        in_force(&[
            ("sql-filter", Entry::Sql("TRUE")),
            ("a", Entry::Fields(pairs)),
            ("b", Entry::Sql("TRUE"))
        ]),
        ["a"]
    );
}
