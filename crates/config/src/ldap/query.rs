//! RabbitMQ's language of LDAP queries. RabbitMQ finds a mistake in one only when it runs it, and then refuses the
//! client. Here each is checked at the start.

use super::template::{Stage, Template, Variable};
use crate::InvalidValue;
use crate::erlang::{Kind, Term, TermError};

const MEMBER: &str = "member";
const QUERIES: &str = "{constant, Bool}, {exists, DN}, {in_group, DN}, {in_group_nested, DN}, {for, [...]}, \
    {equals, A, B}, {match, A, Regex}, {'and', [...]}, {'or', [...]} or {'not', Query}";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    Constant(bool),
    Exists(Template),
    InGroup(Membership),
    InGroupNested(Membership, GroupScope),
    /// The first case whose variable has the value decides.
    For(Vec<Case>),
    Equals(Text, Text),
    /// The second is a regular expression.
    Match(Text, Text),
    And(Vec<Query>),
    Or(Vec<Query>),
    Not(Box<Query>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Membership {
    pub group: Template,
    /// The attribute in which a group lists its members.
    pub attribute: String,
}

/// Where groups are searched for, under the base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum GroupScope {
    Subtree,
    SingleLevel,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub variable: Variable,
    pub value: String,
    pub query: Query,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Text {
    Template(Template),
    /// The values of an attribute of the entry with this name.
    Attribute(Template, String),
}

impl Query {
    pub(crate) fn parse(text: &str, stage: Stage) -> Result<Self, InvalidValue> {
        parse_with(text, |term| query(term, stage))
    }

    /// `[{Tag, Query}, ...]`
    pub(crate) fn parse_tags(text: &str) -> Result<Vec<(String, Self)>, InvalidValue> {
        let tag = |term: &Term| match term.tagged() {
            Some((tag, [test])) => Ok((tag.to_owned(), query(test, Stage::Vhost)?)),
            _ => Err(term.error("expected {tag, Query}")),
        };
        parse_with(text, |term| list(term)?.iter().map(tag).collect())
    }

    /// This query and all within it.
    pub fn descendants(&self) -> Vec<&Self> {
        let inner: Vec<_> = match self {
            Self::For(cases) => cases.iter().map(|case| &case.query).collect(),
            Self::And(queries) | Self::Or(queries) => queries.iter().collect(),
            Self::Not(query) => vec![query],
            _ => Vec::new(),
        };
        [self].into_iter().chain(inner.into_iter().flat_map(Self::descendants)).collect()
    }
}

fn parse_with<T>(text: &str, read: impl Fn(&Term) -> Result<T, TermError>) -> Result<T, InvalidValue> {
    let invalid = |error: TermError| match text.trim().contains('\n') {
        true => InvalidValue::because(format_args!("in line {} of the query: {}", error.line, error.problem)),
        false => InvalidValue::because(error.problem),
    };
    let term = Term::parse(text).map_err(invalid)?.ok_or_else(|| InvalidValue::expected("a query"))?;
    read(&term).map_err(invalid)
}

fn query(term: &Term, stage: Stage) -> Result<Query, TermError> {
    let all = |terms| list(terms)?.iter().map(|term| query(term, stage)).collect::<Result<Vec<_>, _>>();
    let membership = |group, attribute: Option<&Term>| {
        Ok(Membership {
            group: template(group, stage)?,
            attribute: attribute.map_or(Ok(MEMBER.into()), name)?,
        })
    };
    Ok(match term.tagged() {
        Some(("constant", [value])) => match value.atom() {
            Some("true") => Query::Constant(true),
            Some("false") => Query::Constant(false),
            _ => return Err(value.error("expected true or false")),
        },
        Some(("exists", [entry])) => Query::Exists(template(entry, stage)?),
        Some(("in_group", [group, more @ ..])) if more.len() <= 1 => {
            Query::InGroup(membership(group, more.first())?)
        }
        Some(("in_group_nested", [group, more @ ..])) if more.len() <= 2 => Query::InGroupNested(
            membership(group, more.first())?,
            more.get(1).map_or(Ok(GroupScope::Subtree), scope)?,
        ),
        Some(("for", [cases])) => {
            Query::For(list(cases)?.iter().map(|each| case(each, stage)).collect::<Result<_, _>>()?)
        }
        Some(("equals", [one, other])) => Query::Equals(text(one, stage)?, text(other, stage)?),
        Some(("match", [subject, pattern])) => Query::Match(text(subject, stage)?, text(pattern, stage)?),
        Some(("and", [queries])) => Query::And(all(queries)?),
        Some(("or", [queries])) => Query::Or(all(queries)?),
        Some(("not", [inner])) => Query::Not(query(inner, stage)?.into()),
        _ => return Err(term.error(format_args!("expected {QUERIES}"))),
    })
}

/// RabbitMQ compares terms, so a value of another type never matches there. To match it here would change who may do what.
fn case(term: &Term, stage: Stage) -> Result<Case, TermError> {
    let Some((variable, [value, inner])) = term.tagged() else {
        return Err(term.error("expected {variable, Value, Query}"));
    };
    let variable = Variable::named(variable, stage).map_err(|problem| term.error(problem))?;
    let word = |words: [&str; 3]| {
        let word = value.atom().filter(|word| words.contains(word));
        word.map(String::from)
            .ok_or_else(|| value.error(format_args!("expected one of: {}", words.join(", "))))
    };
    let value = match (variable, &value.kind) {
        (Variable::Resource, _) => word(["exchange", "queue", "topic"])?,
        (Variable::Permission, _) => word(["configure", "write", "read"])?,
        (Variable::UserDn, Kind::String(text)) => text.clone(),
        (Variable::UserDn, _) => return Err(value.error("expected a string")),
        (_, Kind::Binary(text)) => text.clone(),
        _ => {
            return Err(
                value.error("expected a binary, such as <<\"name\">>: in RabbitMQ no other value matches")
            );
        }
    };
    Ok(Case { variable, value, query: query(inner, stage)? })
}

fn text(term: &Term, stage: Stage) -> Result<Text, TermError> {
    match term.tagged() {
        Some(("string", [text])) => template(text, stage).map(Text::Template),
        Some(("attribute", [entry, attribute])) => {
            Ok(Text::Attribute(template(entry, stage)?, name(attribute)?))
        }
        _ if term.text().is_some() => template(term, stage).map(Text::Template),
        _ => Err(term.error("expected a string, {string, Pattern} or {attribute, DN, Name}")),
    }
}

fn template(term: &Term, stage: Stage) -> Result<Template, TermError> {
    let text = term.text().ok_or_else(|| term.error("expected a string"))?;
    Template::parse(text, stage).map_err(|problem| term.error(problem))
}

fn name(term: &Term) -> Result<String, TermError> {
    let name = term.text().filter(|name| !name.is_empty());
    name.map(String::from).ok_or_else(|| term.error("expected the name of an attribute, as a string"))
}

fn scope(term: &Term) -> Result<GroupScope, TermError> {
    match term.atom() {
        Some("subtree") => Ok(GroupScope::Subtree),
        Some("single_level" | "singlelevel" | "one_level" | "onelevel") => Ok(GroupScope::SingleLevel),
        _ => Err(term.error("expected subtree or single_level")),
    }
}

fn list<'a>(term: &'a Term<'a>) -> Result<&'a [Term<'a>], TermError> {
    term.list().ok_or_else(|| term.error("expected a list"))
}
