//! The steps of one login on one connection: finding the user's entry, checking the password, and finding the tags.

use leveret_config::ldap::{Bind, DnLookup, Ldap, Template, Variable};
use leveret_model::{BackendRefusal, LoginAttempt, looks_like_token};

use super::connection::{Connection, Failure};
use super::evaluation::{Evaluation, needs_server};
use super::messages::{Outcome, Scope, Search};
use super::variables::Variables;

/// Why a login has not succeeded on a connection.
pub enum Stop {
    Refused(BackendRefusal),
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub struct Login<'a> {
    config: &'a Ldap,
    attempt: &'a LoginAttempt,
    user: &'a str,
    /// The user's DN, or with a lookup the value to search for.
    filled_pattern: String,
    /// What is sent with the password, unless a lookup comes first.
    bind_name: String,
}

impl<'a> Login<'a> {
    /// Refuses what needs no server to be refused.
    pub fn new(config: &'a Ldap, attempt: &'a LoginAttempt) -> Result<Self, BackendRefusal> {
        let unknown = |cause: &str| BackendRefusal::Unknown(cause.into());
        // A server ignores such characters when it compares names, so one user could go by many.
        let is_plain =
            |name: &&str| !name.is_empty() && name.trim() == *name && !name.contains(char::is_control);
        let user = str::from_utf8(&attempt.user).ok().filter(is_plain);
        let user =
            user.ok_or_else(|| unknown("the name is empty, is not text, or begins or ends with a space"))?;
        // It would be in the server's log, and in the broker's with `auth_ldap.log`.
        if looks_like_token(&attempt.user) {
            return Err(unknown("the name is a token"));
        }
        match attempt.password() {
            // A server takes an empty password for an anonymous bind, and one written in C may stop at a NUL.
            Some([] | [0, ..]) => return Err(unknown("the password is empty")),
            None if config.other_bind == Bind::AsUser => {
                return Err(unknown("a login without a password needs auth_ldap.other_bind"));
            }
            _ => {}
        }
        let fill = |pattern: &Template| {
            Variables::of_user(user)
                .fill_name(pattern)
                .ok_or_else(|| unknown("the name is not of the form DOMAIN\\user"))
        };
        let filled_pattern = fill(&config.user_dn_pattern)?;
        let bind_name = fill(config.user_bind_pattern.as_ref().unwrap_or(&config.user_dn_pattern))?;
        Ok(Self { config, attempt, user, filled_pattern, bind_name })
    }

    /// The user's DN and tags.
    pub async fn run(&self, connection: &mut Connection) -> Result<(String, Vec<String>), Stop> {
        let dn = match self.attempt.password() {
            Some(password) => self.check_password(connection, password).await?,
            None => self.find_without_password(connection).await?,
        };
        let queries = &self.config.queries.tags;
        if queries.iter().any(|(_, query)| needs_server(query)) {
            act_as(connection, &self.config.other_bind).await?;
        }
        let mut variables = Variables::of_user(self.user);
        variables.set(Variable::UserDn, dn.as_str().into());
        variables.set_client(self.attempt.vhost.as_ref(), self.attempt.client_id.as_ref());
        let group_base = self.config.group_lookup_base.as_deref().unwrap_or_default();
        let (mut evaluation, mut tags) =
            (Evaluation::new(Some(connection), &variables, &dn, group_base), Vec::new());
        for (tag, query) in queries {
            if evaluation.holds(query).await? {
                tags.push(tag.clone());
            }
        }
        Ok((dn, tags))
    }

    /// Leaves the connection bound as the user.
    async fn check_password(&self, connection: &mut Connection, password: &[u8]) -> Result<String, Stop> {
        match &self.config.dn_lookup {
            None => {
                bind_user(connection, &self.bind_name, password).await?;
                Ok(self.filled_pattern.clone())
            }
            Some(lookup @ DnLookup { bind: Bind::AsUser, .. }) => {
                bind_user(connection, &self.bind_name, password).await?;
                self.look_up(connection, lookup).await?.ok_or_else(|| no_entry(lookup))
            }
            Some(lookup) => {
                act_as(connection, &lookup.bind).await?;
                let dn = self.look_up(connection, lookup).await?.ok_or_else(|| no_entry(lookup))?;
                bind_user(connection, &dn, password).await?;
                Ok(dn)
            }
        }
    }

    /// A certificate has named the user. Its subject may be the entry's name, where other users need a lookup.
    async fn find_without_password(&self, connection: &mut Connection) -> Result<String, Stop> {
        if let Some(lookup) = &self.config.dn_lookup {
            act_as(
                connection,
                if lookup.bind == Bind::AsUser { &self.config.other_bind } else { &lookup.bind },
            )
            .await?;
            if let Some(dn) = self.look_up(connection, lookup).await? {
                return Ok(dn);
            }
        }
        act_as(connection, &self.config.other_bind).await?;
        let found = connection.search(&Search::entry(&self.filled_pattern)).await?;
        if found.entry().flatten().is_none() {
            return Err(Stop::Refused(BackendRefusal::Unknown("the user has no entry".into())));
        }
        Ok(self.filled_pattern.clone())
    }

    async fn look_up(&self, connection: &mut Connection, lookup: &DnLookup) -> Result<Option<String>, Stop> {
        let filter = Some((lookup.attribute.as_str(), self.filled_pattern.as_str()));
        let found = connection
            .search(&Search { base: &lookup.base, scope: Scope::Subtree, filter, attribute: None })
            .await?;
        let missing =
            || Failure::Request(format!("the base {:?} does not exist, or may not be searched", lookup.base));
        match &found.entries().ok_or_else(missing)?[..] {
            [] => Ok(None),
            [entry] => Ok(Some(entry.name.clone()).filter(|name| !name.is_empty())),
            several => {
                let cause = format!("{} entries have this {}", several.len(), lookup.attribute);
                Err(Stop::Refused(BackendRefusal::Unknown(cause)))
            }
        }
    }
}

fn no_entry(lookup: &DnLookup) -> Stop {
    let cause = format!("no entry under {:?} has this {}", lookup.base, lookup.attribute);
    Stop::Refused(BackendRefusal::Unknown(cause))
}

/// For `AsUser`, the connection stays as it is.
pub async fn act_as(connection: &mut Connection, bind: &Bind) -> Result<(), Failure> {
    match bind {
        Bind::AsUser => Ok(()),
        Bind::Anonymous => connection.act_as(None).await,
        Bind::Account { dn, password } => connection.act_as(Some((dn, password.expose()))).await,
    }
}

pub async fn bind_user(connection: &mut Connection, name: &str, password: &[u8]) -> Result<(), Stop> {
    let outcome = connection.bind(name, password).await?;
    match outcome.code {
        Outcome::SUCCESS => Ok(()),
        // Servers report an account that is locked or disabled by any of these.
        Outcome::INVALID_CREDENTIALS
        | Outcome::INAPPROPRIATE_AUTHENTICATION
        | Outcome::INSUFFICIENT_ACCESS
        | Outcome::CONSTRAINT_VIOLATION
        | Outcome::UNWILLING => Err(Stop::Refused(BackendRefusal::Denied(outcome.to_string()))),
        Outcome::NO_SUCH_OBJECT | Outcome::INVALID_DN => {
            Err(Stop::Refused(BackendRefusal::Unknown(outcome.to_string())))
        }
        _ => Err(Failure::Request(format!("the bind failed: {outcome}")).into()),
    }
}
