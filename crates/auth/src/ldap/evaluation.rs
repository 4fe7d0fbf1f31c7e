//! Runs a query for one user.
//!
//! A test can be undecided, as when its group does not exist. That counts as "no", and `not` leaves it so: a mistake
//! in the name of a list of banned users must not let them all in.

use std::collections::{HashMap, HashSet};

use leveret_config::ldap::{GroupScope, Membership, Query, Template, Text};
use leveret_model::Pattern;

use super::connection::{Connection, Failure, Found};
use super::messages::{Entry, Scope, Search};
use super::names;
use super::variables::Variables;
use crate::Pending;

/// Active Directory lets a user be in about a thousand.
const MAX_GROUPS: usize = 2048;
/// Each is compiled for each question, on a thread that others share.
const MAX_PATTERNS: usize = 256;

/// `None` is undecided.
type Truth = Option<bool>;

/// Whether running the query may need the server.
pub fn needs_server(query: &Query) -> bool {
    query.descendants().into_iter().any(|query| match query {
        Query::Exists(_) | Query::InGroup(_) | Query::InGroupNested(..) => true,
        Query::Equals(one, other) | Query::Match(one, other) => {
            [one, other].iter().any(|text| matches!(text, Text::Attribute(..)))
        }
        _ => false,
    })
}

pub struct Evaluation<'a> {
    /// `None` will do for a query that needs no server.
    connection: Option<&'a mut Connection>,
    variables: &'a Variables,
    user_dn: &'a str,
    group_base: &'a str,
    /// The normalised names of all the user's groups, by the attribute and the scope that they were found with.
    nested_groups: HashMap<(&'a str, GroupScope), Option<HashSet<String>>>,
}

impl<'a> Evaluation<'a> {
    pub fn new(
        connection: Option<&'a mut Connection>,
        variables: &'a Variables,
        user_dn: &'a str,
        group_base: &'a str,
    ) -> Self {
        Self { connection, variables, user_dn, group_base, nested_groups: HashMap::new() }
    }

    pub async fn holds(&mut self, query: &'a Query) -> Result<bool, Failure> {
        Ok(self.truth(query).await? == Some(true))
    }

    fn truth<'call>(&'call mut self, query: &'a Query) -> Pending<'call, Result<Truth, Failure>> {
        Box::pin(async move {
            match query {
                Query::Constant(value) => Ok(Some(*value)),
                Query::Exists(entry) => self.exists(entry).await,
                Query::InGroup(membership) => self.is_in_group(membership).await,
                Query::InGroupNested(membership, scope) => self.is_in_nested_group(membership, *scope).await,
                Query::Equals(one, other) => self.equals(one, other).await,
                Query::Match(subject, pattern) => self.matches(subject, pattern).await,
                Query::And(queries) => self.first_that_is(false, queries).await,
                Query::Or(queries) => self.first_that_is(true, queries).await,
                Query::Not(query) => Ok(self.truth(query).await?.map(|holds| !holds)),
                Query::For(cases) => {
                    for case in cases {
                        match self.variables.get(case.variable) {
                            Some(value) if value == case.value.as_bytes() => {
                                return self.truth(&case.query).await;
                            }
                            Some(_) => {}
                            None => break,
                        }
                    }
                    Ok(None)
                }
            }
        })
    }

    /// `decisive` if one of the queries is, and the opposite if all are.
    async fn first_that_is(&mut self, decisive: bool, queries: &'a [Query]) -> Result<Truth, Failure> {
        let mut otherwise = Some(!decisive);
        for query in queries {
            match self.truth(query).await? {
                Some(value) if value == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => otherwise = None,
            }
        }
        Ok(otherwise)
    }

    async fn exists(&mut self, entry: &Template) -> Result<Truth, Failure> {
        let Some(name) = self.name(entry) else { return Ok(None) };
        Ok(self.search(&Search::entry(&name)).await?.entry().map(|entry| entry.is_some()))
    }

    async fn is_in_group(&mut self, membership: &Membership) -> Result<Truth, Failure> {
        let Some(group) = self.name(&membership.group) else { return Ok(None) };
        let search = Search { filter: Some((&membership.attribute, self.user_dn)), ..Search::entry(&group) };
        Ok(self.search(&search).await?.entries().map(|found| !found.is_empty()))
    }

    async fn is_in_nested_group(
        &mut self,
        membership: &'a Membership,
        scope: GroupScope,
    ) -> Result<Truth, Failure> {
        let Some(group) = self.name(&membership.group) else { return Ok(None) };
        let key = (membership.attribute.as_str(), scope);
        if !self.nested_groups.contains_key(&key) {
            let groups = self.all_groups(&membership.attribute, scope).await?;
            self.nested_groups.insert(key, groups);
        }
        match self.nested_groups[&key].as_ref().map(|groups| groups.contains(&names::normalize(&group))) {
            Some(false) => Ok(self.search(&Search::entry(&group)).await?.entries().map(|_| false)),
            truth => Ok(truth),
        }
    }

    /// Those that have the user as a member, those that have one of these, and so on. Groups may form a cycle.
    async fn all_groups(
        &mut self,
        attribute: &str,
        scope: GroupScope,
    ) -> Result<Option<HashSet<String>>, Failure> {
        let scope = if scope == GroupScope::Subtree { Scope::Subtree } else { Scope::SingleLevel };
        let (mut groups, mut members) = (HashSet::new(), vec![self.user_dn.to_owned()]);
        while let Some(member) = members.pop() {
            let search =
                Search { base: self.group_base, scope, filter: Some((attribute, &member)), attribute: None };
            let Some(found) = self.search(&search).await?.entries() else { return Ok(None) };
            let names = found.into_iter().map(|group| group.name);
            members.extend(names.filter(|name| groups.insert(names::normalize(name))));
            if groups.len() > MAX_GROUPS {
                return Err(Failure::Request(format!("the user is in over {MAX_GROUPS} groups")));
            }
        }
        Ok(Some(groups))
    }

    /// One value equals a list that has it, as in RabbitMQ.
    async fn equals(&mut self, one: &Text, other: &Text) -> Result<Truth, Failure> {
        let (Some(one), Some(other)) = (self.values(one).await?, self.values(other).await?) else {
            return Ok(None);
        };
        Ok(Some(match (&one[..], &other[..]) {
            ([single], list) | (list, [single]) => list.contains(single),
            _ => !one.is_empty() && one == other,
        }))
    }

    /// Either side may be a list, of which one item must match. RabbitMQ matches no list with a list.
    async fn matches(&mut self, subject: &Text, pattern: &Text) -> Result<Truth, Failure> {
        let Some(subjects) = self.values(subject).await? else { return Ok(None) };
        let patterns: Vec<_> = match pattern {
            Text::Template(template) if !self.variables.has_all_of(template) => Vec::new(),
            Text::Template(template) => vec![self.variables.fill_pattern(template)],
            Text::Attribute(..) => match self.values(pattern).await? {
                Some(sources) if sources.len() <= MAX_PATTERNS => {
                    sources.iter().map(|source| Pattern::new(str::from_utf8(source).ok()?).ok()).collect()
                }
                _ => return Ok(None),
            },
        };
        if subjects.len() > 1 && patterns.len() > 1 {
            return Ok(Some(false));
        }
        let mut otherwise = Some(false);
        for (subject, pattern) in
            subjects.iter().flat_map(|subject| patterns.iter().map(move |it| (subject, it)))
        {
            match pattern.as_ref().and_then(|pattern| pattern.try_match(subject)) {
                Some(true) => return Ok(Some(true)),
                Some(false) => {}
                None => otherwise = None,
            }
        }
        Ok(otherwise)
    }

    /// Empty if a variable, the entry or its attribute is missing. `None` if they cannot be known.
    async fn values(&mut self, text: &Text) -> Result<Option<Vec<Vec<u8>>>, Failure> {
        let (entry, attribute) = match text {
            Text::Template(template) => return Ok(Some(Vec::from_iter(self.variables.fill(template)))),
            Text::Attribute(entry, attribute) => (entry, attribute),
        };
        let Some(name) = self.name(entry) else { return Ok(None) };
        let found = self.search(&Search { attribute: Some(attribute), ..Search::entry(&name) }).await?;
        match found.entry() {
            Some(Some(Entry { is_partial: true, .. })) => Err(Failure::Request(format!(
                "{name:?} has more values of {attribute} than the server sends at once"
            ))),
            entry => Ok(entry.map(|entry| entry.map_or_else(Vec::new, |entry| entry.values))),
        }
    }

    /// The empty name is that of the server's own entry, which always exists.
    fn name(&self, template: &Template) -> Option<String> {
        self.variables.fill_name(template).filter(|name| !name.trim().is_empty())
    }

    async fn search(&mut self, search: &Search<'_>) -> Result<Found, Failure> {
        let connection = self.connection.as_mut().expect("`needs_server` knows each query that searches");
        connection.search(search).await
    }
}
