//! Filter expressions, which choose a link's messages by their properties. They are the part of OASIS's *AMQP Filter
//! Expressions* that RabbitMQ 4.2 has. Trying one on a message takes time linear in the message's properties.

mod like;
mod operand;
mod properties;
mod sql_expression;
mod sql_parser;
mod sql_tokens;
#[cfg(test)]
mod tests;

use leveret_convert::amqp10::{Descriptor, Malformed, Map, Sections, Value};

use properties::PropertyFilter;
use sql_expression::Expression;

/// The only key under which a set may have an SQL filter.
const SQL_KEY: &[u8] = b"sql-filter";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Properties,
    ApplicationProperties,
    Sql,
}

impl Kind {
    fn of(descriptor: Descriptor<'_>) -> Option<Self> {
        match descriptor {
            Descriptor::Code(0x173) | Descriptor::Name(b"amqp:properties-filter") => Some(Self::Properties),
            Descriptor::Code(0x174) | Descriptor::Name(b"amqp:application-properties-filter") => {
                Some(Self::ApplicationProperties)
            }
            Descriptor::Code(0x120) | Descriptor::Name(b"amqp:sql-filter") => Some(Self::Sql),
            _ => None,
        }
    }

    /// A set has one SQL filter, or at most one for each section.
    fn goes_with(self, other: Self) -> bool {
        self != other && self != Self::Sql && other != Self::Sql
    }
}

#[derive(Debug)]
enum Test {
    Properties(PropertyFilter),
    Sql(Expression),
}

#[derive(Debug)]
struct InForce {
    key: Box<[u8]>,
    kind: Kind,
    test: Test,
    field_count: usize,
}

/// The expressions of one filter set. A message must pass all.
#[derive(Debug)]
pub struct Filter(Vec<InForce>);

impl Filter {
    /// The most memory that an SQL filter within these bytes takes once it is parsed. `LIKE` multiplies it.
    pub(crate) fn most_bytes_for_sql(encoded: &[u8]) -> usize {
        const BYTES_PER_CHARACTER: usize = 80;
        let has_sql = encoded.windows(SQL_KEY.len()).any(|window| window == SQL_KEY);
        if has_sql { BYTES_PER_CHARACTER * encoded.len().min(sql_tokens::MAX_CHARS) } else { 0 }
    }

    /// Passes over entries of other kinds, and over those that are invalid: the client sees which are echoed. Of entries
    /// that exclude each other, the last valid one counts, as in RabbitMQ.
    pub fn parse(filter_set: Map<'_>) -> Result<Option<Self>, Malformed> {
        /// A set may be as large as a frame, and each of its expressions costs a parse.
        const MAX_TRIED: usize = 16;
        Value::Map(filter_set).check()?;
        let expressions = filter_set.pairs().filter_map(|pair| {
            let (Value::Symbol(key), Value::Described(described)) = pair else { return None };
            let (descriptor, value) = described.split();
            Kind::of(descriptor)
                .filter(|&kind| (kind == Kind::Sql) == (key == SQL_KEY))
                .map(|kind| (key, kind, value))
        });
        let mut in_force: Vec<InForce> = Vec::new();
        for (key, kind, value) in expressions.take(MAX_TRIED) {
            let test = match (kind, value) {
                (Kind::Properties, Value::Map(map)) => PropertyFilter::of_fields(map).map(Test::Properties),
                (Kind::ApplicationProperties, Value::Map(map)) => {
                    PropertyFilter::of_application(map).map(Test::Properties)
                }
                (Kind::Sql, Value::String(text)) => sql_parser::parse(text).map(Test::Sql),
                _ => None,
            };
            if let Some(test) = test {
                in_force.retain(|earlier| earlier.kind.goes_with(kind));
                let field_count = match &test {
                    Test::Properties(filter) => filter.field_count(),
                    Test::Sql(expression) => expression.field_count(),
                };
                in_force.push(InForce { key: key.into(), kind, test, field_count });
            }
        }
        Ok((!in_force.is_empty()).then_some(Self(in_force)))
    }

    /// Whether the set's entry with this key is to be echoed.
    pub fn is_in_force(&self, key: &[u8]) -> bool {
        self.0.iter().any(|it| *it.key == *key)
    }

    /// How often trying it on a message may read that message's properties.
    pub fn passes(&self) -> usize {
        self.0.iter().map(|it| it.field_count).sum()
    }

    /// `now_ms` is the value of `UTC()`.
    pub fn matches(&self, message: &Sections<'_>, now_ms: u64) -> bool {
        self.0.iter().all(|it| match &it.test {
            Test::Properties(filter) => filter.matches(message),
            Test::Sql(expression) => expression.matches(message, now_ms),
        })
    }
}
