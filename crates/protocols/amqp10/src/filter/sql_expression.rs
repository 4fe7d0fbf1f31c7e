//! An SQL filter's value for a message. `None` is SQL's *unknown*, which a missing field has, and which does not match.

use std::cmp::Ordering;

use leveret_convert::amqp10::Sections;

use super::like::Pattern;
use super::operand::{Field, Literal, Operand};

#[derive(Debug)]
pub(super) enum Expression {
    Literal(Literal),
    Field(Field),
    Now,
    Not(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    Compare(Comparison, Box<[Self; 2]>),
    Calculate(Arithmetic, Box<[Self; 2]>),
    IsNull(Field),
    In(Box<Self>, Vec<Self>),
    Like(Box<Self>, Box<Pattern>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

type Known<'a> = Operand<&'a [u8]>;

impl Expression {
    pub fn matches(&self, message: &Sections<'_>, now_ms: u64) -> bool {
        matches!(self.value(message, now_ms), Some(Operand::Bool(true)))
    }

    pub fn field_count(&self) -> usize {
        let of_all = |all: &[Self]| all.iter().map(Self::field_count).sum::<usize>();
        match self {
            Self::Literal(_) | Self::Now => 0,
            Self::Field(_) | Self::IsNull(_) => 1,
            Self::Not(inner) | Self::Like(inner, _) => inner.field_count(),
            Self::And(sides) | Self::Or(sides) | Self::Compare(_, sides) | Self::Calculate(_, sides) => {
                of_all(&sides[..])
            }
            Self::In(sought, list) => sought.field_count() + of_all(list),
        }
    }

    fn value<'a>(&'a self, message: &Sections<'a>, now_ms: u64) -> Option<Known<'a>> {
        let value = |of: &'a Self| of.value(message, now_ms);
        let truth = |of: &'a Self| value(of)?.as_bool();
        // One side with the deciding value is enough, even if the other is unknown.
        let either = |[left, right]: &'a [Self; 2], deciding: bool| match truth(left) {
            Some(left) if left == deciding => Some(deciding),
            left => truth(right).filter(|&right| right == deciding || left.is_some()),
        };
        Some(Operand::Bool(match self {
            Self::Literal(literal) => return Some(literal.borrowed()),
            Self::Field(field) => return field.get(message),
            Self::Now => return Some(Operand::Integer(now_ms.into())),
            Self::Calculate(operator, sides) => return operator.apply(value(&sides[0])?, value(&sides[1])?),
            Self::Not(inner) => !truth(inner)?,
            Self::And(sides) => either(sides, false)?,
            Self::Or(sides) => either(sides, true)?,
            Self::Compare(comparison, sides) => comparison.holds(&value(&sides[0])?, &value(&sides[1])?),
            Self::IsNull(field) => field.get(message).is_none(),
            Self::In(sought, list) => {
                let sought = value(sought)?;
                list.iter().filter_map(value).any(|it| it.equals(&sought))
            }
            Self::Like(text, pattern) => pattern.matches(value(text)?.as_bytes()?)?,
        }))
    }
}

impl Comparison {
    fn holds(self, left: &Known<'_>, right: &Known<'_>) -> bool {
        let wanted = match self {
            Self::Equal => return left.equals(right),
            Self::Unequal => return !left.equals(right),
            Self::Less => Ordering::is_lt,
            Self::AtMost => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::AtLeast => Ordering::is_ge,
        };
        left.order(right).is_some_and(wanted)
    }
}

impl Arithmetic {
    /// A quotient is always a float, and so is an integer that needs more than 128 bits.
    fn apply<'a>(self, left: Known<'_>, right: Known<'_>) -> Option<Known<'a>> {
        let exact = match (self, left, right) {
            (Self::Add, Operand::Integer(left), Operand::Integer(right)) => left.checked_add(right),
            (Self::Subtract, Operand::Integer(left), Operand::Integer(right)) => left.checked_sub(right),
            (Self::Multiply, Operand::Integer(left), Operand::Integer(right)) => left.checked_mul(right),
            (Self::Remainder, Operand::Integer(left), Operand::Integer(right)) => left.checked_rem(right),
            _ => None,
        };
        exact.map(Operand::Integer).or_else(|| {
            let (left, right) = (left.as_float()?, right.as_float()?);
            let result = match self {
                Self::Add => left + right,
                Self::Subtract => left - right,
                Self::Multiply => left * right,
                Self::Divide => left / right,
                Self::Remainder => return None,
            };
            result.is_finite().then_some(Operand::Float(result))
        })
    }
}
