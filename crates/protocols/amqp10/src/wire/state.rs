//! The states of deliveries: as clients give them, and as the broker reports them in dispositions.

use leveret_convert::amqp10::{Map, Value, Writer};
use leveret_model::Disposition;

use super::composite::{Composite, bad_field, or_default, required, write_nulls};
use super::frame::Channel;
use crate::fault::Fault;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Accepted,
    Rejected(Option<Fault>),
    Released,
    Modified { has_failed: bool, is_undeliverable: bool },
    Declared(TransactionId),
}

impl Outcome {
    /// What it means when a consumer gives it.
    pub fn disposition(&self) -> Disposition {
        match self {
            Self::Accepted => Disposition::Accepted,
            Self::Rejected(_) | Self::Modified { is_undeliverable: true, .. } => Disposition::Rejected,
            Self::Modified { has_failed: true, .. } => Disposition::Failed,
            Self::Released | Self::Modified { .. } | Self::Declared(_) => Disposition::Released,
        }
    }

    fn write(&self, channel: Channel, out: &mut Writer<'_>) {
        match *self {
            Self::Accepted => Composite::Accepted.write(out, |_| {}),
            Self::Rejected(ref fault) => {
                Composite::Rejected.write(out, |fields| channel.write_error(fields, fault.as_ref()))
            }
            Self::Released => Composite::Released.write(out, |_| {}),
            Self::Modified { has_failed, is_undeliverable } => Composite::Modified.write(out, |fields| {
                fields.value(Value::Bool(has_failed));
                fields.value(Value::Bool(is_undeliverable));
            }),
            Self::Declared(id) => Composite::Declared.write(out, |fields| id.write(fields)),
        }
    }
}

/// It counts from 1 in each connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TransactionId(pub u64);

impl TransactionId {
    /// Bytes that the broker has not made give an id that no transaction has.
    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.try_into().map_or(0, u64::from_be_bytes))
    }

    fn write(self, out: &mut Writer<'_>) {
        out.binary(&self.0.to_be_bytes());
    }
}

#[derive(Debug, Default)]
pub(crate) struct DeliveryState<'a> {
    /// `None` if the state is not terminal.
    pub outcome: Option<Outcome>,
    /// Those of `modified`.
    pub annotations: Map<'a>,
    pub transaction: Option<&'a [u8]>,
}

impl<'a> DeliveryState<'a> {
    #[inline]
    pub fn parse(state: Value<'a>) -> Result<Self, Fault> {
        if let Value::Null = state {
            return Ok(Self::default());
        }
        let (kind, list) = Composite::of(state).ok_or_else(|| bad_field("state"))?;
        let of = |outcome| Self { outcome: Some(outcome), ..Self::default() };
        Ok(match kind {
            Composite::Accepted => of(Outcome::Accepted),
            Composite::Rejected => of(Outcome::Rejected(None)),
            Composite::Released => of(Outcome::Released),
            Composite::Received => Self::default(),
            Composite::Modified => {
                let [failed, undeliverable, annotations] = list.fields();
                let has_failed = or_default(failed, "delivery-failed")?;
                let is_undeliverable = or_default(undeliverable, "undeliverable-here")?;
                let annotations = or_default(annotations, "message-annotations")?;
                Self { annotations, ..of(Outcome::Modified { has_failed, is_undeliverable }) }
            }
            Composite::TransactionalState => {
                let [id, outcome] = list.fields();
                Self { transaction: Some(required(id, "txn-id")?), ..Self::parse(outcome)? }
            }
            _ => return Err(bad_field("state")),
        })
    }
}

/// A disposition of the broker's.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    /// The broker's role.
    pub is_receiver: bool,
    pub first: u32,
    pub last: u32,
    pub is_settled: bool,
    pub outcome: Outcome,
    /// The outcome holds only if this commits.
    pub transaction: Option<TransactionId>,
}

impl Report {
    /// Settles a delivery that the client has got.
    pub fn to_receiver(id: u32, outcome: Outcome) -> Self {
        Self { is_receiver: false, first: id, last: id, is_settled: true, outcome, transaction: None }
    }

    /// Takes in the next report, if that only goes on with its range.
    #[inline]
    pub fn absorb(&mut self, next: &Self) -> bool {
        let continues = next.first == self.last.wrapping_add(1)
            && (self.is_receiver, self.is_settled) == (next.is_receiver, next.is_settled)
            && (&self.outcome, self.transaction) == (&next.outcome, next.transaction);
        if continues {
            self.last = next.last;
        }
        continues
    }

    pub fn write(&self, channel: Channel, out: &mut Vec<u8>) {
        channel.write(out, Composite::Disposition, |fields| {
            fields.value(Value::Bool(self.is_receiver));
            fields.value(Value::UInt(self.first));
            if self.last == self.first {
                write_nulls(fields, 1)
            } else {
                fields.value(Value::UInt(self.last))
            }
            fields.value(Value::Bool(self.is_settled));
            match self.transaction {
                None => self.outcome.write(channel, fields),
                Some(id) => Composite::TransactionalState.write(fields, |state| {
                    id.write(state);
                    self.outcome.write(channel, state);
                }),
            }
        });
    }
}
