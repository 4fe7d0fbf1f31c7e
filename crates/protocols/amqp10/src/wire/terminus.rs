//! The two ends of a link: its source and its target.

use leveret_convert::amqp10::{List, Map, Value, Writer};

use super::composite::{Composite, has_symbol, optional, or_default, write_nulls, write_symbols};
use crate::fault::{Fault, INVALID_FIELD};

const OUTCOMES: [&str; 4] =
    ["amqp:accepted:list", "amqp:rejected:list", "amqp:released:list", "amqp:modified:list"];
const COORDINATOR_CAPABILITIES: [&str; 3] =
    ["amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"];

/// Says where in a stream a receiver begins.
pub(crate) const OFFSET_FILTER: &[u8] = b"rabbitmq:stream-offset-spec";

/// A source or a target. Their first six fields are the same.
#[derive(Debug)]
pub(crate) struct Terminus<'a> {
    pub address: Option<&'a [u8]>,
    /// It is durable, and never expires.
    pub outlasts_link: bool,
    pub is_dynamic: bool,
    /// Its distribution mode is `copy`.
    pub browses: bool,
    pub filters: Map<'a>,
    capabilities: Value<'a>,
    fields: List<'a>,
}

/// What the broker has made for a dynamic terminus.
#[derive(Debug)]
pub(crate) struct DynamicNode {
    pub address: String,
    pub capability: &'static str,
}

impl<'a> Terminus<'a> {
    /// `kind` is `Source` or `Target`.
    pub fn parse(value: Value<'a>, kind: Composite) -> Result<Self, Fault> {
        let is_source = kind == Composite::Source;
        let Some((_, fields)) = Composite::of(value).filter(|found| found.0 == kind) else {
            let name = if is_source { "source" } else { "target" };
            return Err(Fault::new(INVALID_FIELD, format!("Attach refused: {name}_required")));
        };
        let [address, durable, expiry_policy, _, dynamic, _, seventh, filters, _, _, eleventh] =
            fields.fields();
        Ok(Self {
            address: optional(address, "address")?,
            outlasts_link: or_default::<u32>(durable, "durable")? > 0
                && expiry_policy.as_text() == Some(b"never"),
            is_dynamic: or_default(dynamic, "dynamic")?,
            browses: is_source && seventh.as_text() == Some(b"copy"),
            filters: or_default(filters, "filter")?,
            capabilities: if is_source { eleventh } else { seventh },
            fields,
        })
    }

    pub fn has_capability(&self, name: &str) -> bool {
        has_symbol(self.capabilities, name)
    }

    pub fn write_as_target(&self, out: &mut Writer<'_>, node: Option<&DynamicNode>) {
        Composite::Target.write(out, |fields| {
            self.write_shared_fields(fields, node);
            self.write_capabilities(fields, node);
        });
    }

    /// It has the filters for which `is_in_force` holds.
    pub fn write_as_source(
        &self,
        out: &mut Writer<'_>,
        node: Option<&DynamicNode>,
        is_in_force: impl Fn(&[u8], Value<'_>) -> bool,
    ) {
        let [.., distribution_mode, filters] = self.fields.fields::<8>();
        Composite::Source.write(out, |fields| {
            self.write_shared_fields(fields, node);
            fields.value(if node.is_some() { Value::Symbol(b"move") } else { distribution_mode });
            if filters == Value::Null {
                write_nulls(fields, 1);
            } else {
                fields.map(|map| {
                    for (key, filter) in self.filters.named().filter(|&(key, it)| is_in_force(key, it)) {
                        map.symbol(key);
                        map.value(filter);
                    }
                });
            }
            Composite::Released.write(fields, |_| {});
            write_symbols(fields, OUTCOMES);
            self.write_capabilities(fields, node);
        });
    }

    fn write_shared_fields(&self, out: &mut Writer<'_>, node: Option<&DynamicNode>) {
        let Some(node) = node else {
            return self.fields.fields::<6>().into_iter().for_each(|field| out.value(field));
        };
        out.string(node.address.as_bytes());
        out.value(Value::UInt(0));
        out.symbol(b"link-detach");
        out.value(Value::UInt(0));
        out.value(Value::Bool(true));
        out.map(|properties| {
            properties.symbol(b"lifetime-policy");
            Composite::DeleteOnClose.write(properties, |_| {});
            properties.symbol(b"supported-dist-modes");
            write_symbols(properties, ["move"]);
        });
    }

    fn write_capabilities(&self, out: &mut Writer<'_>, node: Option<&DynamicNode>) {
        match node {
            Some(node) => write_symbols(out, [node.capability]),
            None => out.value(self.capabilities),
        }
    }
}

pub(crate) fn write_coordinator(out: &mut Writer<'_>) {
    Composite::Coordinator.write(out, |fields| write_symbols(fields, COORDINATOR_CAPABILITIES));
}
