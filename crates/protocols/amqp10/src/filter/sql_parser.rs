//! The grammar of an SQL filter. Each method reads what binds tighter than the one before it.

use std::iter::Peekable;
use std::vec::IntoIter;

use super::like::Pattern;
use super::operand::Literal;
use super::sql_expression::{Arithmetic, Comparison, Expression};
use super::sql_tokens::{self, Token};

const COMPARISONS: [(&str, Comparison); 7] = [
    ("=", Comparison::Equal),
    ("<>", Comparison::Unequal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];
const SUMS: [(&str, Arithmetic); 2] = [("+", Arithmetic::Add), ("-", Arithmetic::Subtract)];
const PRODUCTS: [(&str, Arithmetic); 3] =
    [("*", Arithmetic::Multiply), ("/", Arithmetic::Divide), ("%", Arithmetic::Remainder)];

pub(super) fn parse(text: &[u8]) -> Option<Expression> {
    let mut parser = Parser(sql_tokens::split(text)?.into_iter().peekable());
    parser.or().filter(|_| parser.0.next().is_none())
}

struct Parser(Peekable<IntoIter<Token>>);

impl Parser {
    fn skip(&mut self, wanted: &str) -> bool {
        self.0.next_if(|token| matches!(token, Token::Fixed(found) if *found == wanted)).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Option<()> {
        self.skip(wanted).then_some(())
    }

    fn operator<T: Copy>(&mut self, known: &[(&str, T)]) -> Option<T> {
        known.iter().find(|(sign, _)| self.skip(sign)).map(|it| it.1)
    }

    fn text(&mut self) -> Option<String> {
        if let Token::Text(text) = self.0.next()? { Some(text) } else { None }
    }

    fn or(&mut self) -> Option<Expression> {
        let mut left = self.and()?;
        while self.skip("OR") {
            left = Expression::Or([left, self.and()?].into());
        }
        Some(left)
    }

    fn and(&mut self) -> Option<Expression> {
        let mut left = self.not()?;
        while self.skip("AND") {
            left = Expression::And([left, self.not()?].into());
        }
        Some(left)
    }

    fn not(&mut self) -> Option<Expression> {
        if self.skip("NOT") { Some(Expression::Not(self.not()?.into())) } else { self.comparison() }
    }

    fn comparison(&mut self) -> Option<Expression> {
        let left = self.sum()?;
        if let Some(comparison) = self.operator(&COMPARISONS) {
            return Some(Expression::Compare(comparison, [left, self.sum()?].into()));
        }
        let (asks_for_null, is_negated) = (self.skip("IS"), self.skip("NOT"));
        let test = if asks_for_null {
            let Expression::Field(field) = left else { return None };
            self.expect("NULL").map(|()| Expression::IsNull(field))?
        } else if self.skip("LIKE") {
            Expression::Like(left.into(), self.pattern()?.into())
        } else if self.skip("IN") {
            Expression::In(left.into(), self.list()?)
        } else {
            return (!is_negated).then_some(left);
        };
        Some(if is_negated { Expression::Not(test.into()) } else { test })
    }

    fn pattern(&mut self) -> Option<Pattern> {
        let pattern = self.text()?;
        let escape = if self.skip("ESCAPE") { Some(self.text()?.parse().ok()?) } else { None };
        Pattern::parse(&pattern, escape)
    }

    fn list(&mut self) -> Option<Vec<Expression>> {
        self.expect("(")?;
        let mut list = vec![self.sum()?];
        while self.skip(",") {
            list.push(self.sum()?);
        }
        self.expect(")").map(|()| list)
    }

    fn sum(&mut self) -> Option<Expression> {
        self.chain(&SUMS, Self::product)
    }

    fn product(&mut self) -> Option<Expression> {
        self.chain(&PRODUCTS, Self::signed)
    }

    fn chain(
        &mut self,
        operators: &[(&str, Arithmetic)],
        operand: fn(&mut Self) -> Option<Expression>,
    ) -> Option<Expression> {
        let mut left = operand(self)?;
        while let Some(operator) = self.operator(operators) {
            left = Expression::Calculate(operator, [left, operand(self)?].into());
        }
        Some(left)
    }

    fn signed(&mut self) -> Option<Expression> {
        let Some(sign) = self.operator(&SUMS) else { return self.primary() };
        Some(Expression::Calculate(sign, [Expression::Literal(Literal::Integer(0)), self.primary()?].into()))
    }

    fn primary(&mut self) -> Option<Expression> {
        match self.0.next()? {
            Token::Literal(literal) => Some(Expression::Literal(literal)),
            Token::Text(text) => Some(Expression::Literal(Literal::Bytes(text.into_bytes().into()))),
            Token::Field(field) => Some(Expression::Field(field)),
            Token::Fixed("(") => self.or().filter(|_| self.skip(")")),
            Token::Fixed("UTC") => (self.skip("(") && self.skip(")")).then_some(Expression::Now),
            Token::Fixed(_) => None,
        }
    }
}
