//! The settings of the LDAP backend.

mod query;
mod template;

use std::collections::BTreeMap;
use std::net::IpAddr;

pub use self::query::{Case, GroupScope, Membership, Query, Text};
use self::template::Stage;
pub use self::template::{Part, Template, Variable};
use crate::value::Value;
use crate::{ClientTls, Error, InvalidValue, Secret};

const LDAP_PORT: u16 = 389;
const LDAPS_PORT: u16 = 636;
const MAX_SERVERS: usize = 16;
/// What `infinity` stands for.
const MAX_TIMEOUT_MS: u64 = 60_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ldap {
    /// Names or addresses, in the order in which they are tried.
    pub servers: Vec<String>,
    pub port: u16,
    pub security: Security,
    /// For a whole login or question.
    pub timeout_ms: u64,
    pub idle_timeout_ms: Option<u64>,
    pub pool_size: usize,
    pub logs_decisions: bool,
    pub user_dn_pattern: Template,
    pub user_bind_pattern: Option<Template>,
    pub dn_lookup: Option<DnLookup>,
    /// Who runs the queries.
    pub other_bind: Bind,
    /// Always there if a query has `in_group_nested`.
    pub group_lookup_base: Option<String>,
    pub queries: Queries,
}

impl Default for Ldap {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            port: LDAP_PORT,
            security: Security::Plain,
            timeout_ms: 5000,
            idle_timeout_ms: Some(300_000),
            pool_size: 64,
            logs_decisions: false,
            user_dn_pattern: Template(vec![Part::Variable(Variable::Username)]),
            user_bind_pattern: None,
            dn_lookup: None,
            other_bind: Bind::AsUser,
            group_lookup_base: None,
            queries: Queries::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Security {
    Plain,
    Tls,
    StartTls,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DnLookup {
    pub attribute: String,
    pub base: String,
    pub bind: Bind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Bind {
    AsUser,
    Anonymous,
    Account { dn: String, password: Secret },
}

/// An access query that is not set allows everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Queries {
    pub vhost_access: Option<Query>,
    pub resource_access: Option<Query>,
    pub topic_access: Option<Query>,
    pub tags: Vec<(String, Query)>,
}

impl Queries {
    pub fn of_access(&self) -> impl Iterator<Item = &Query> {
        [&self.vhost_access, &self.resource_access, &self.topic_access].into_iter().flatten()
    }

    /// With those within them.
    pub fn all(&self) -> impl Iterator<Item = &Query> {
        self.of_access().chain(self.tags.iter().map(|(_, query)| query)).flat_map(Query::descendants)
    }
}

#[derive(Default)]
pub(crate) struct LdapDraft {
    ldap: Ldap,
    /// By their numbers, and then by their names.
    servers: BTreeMap<(Option<u64>, String), String>,
    port: Option<u16>,
    use_ssl: Option<bool>,
    use_starttls: Option<bool>,
    lookup_attribute: Option<String>,
    lookup_base: Option<String>,
    lookup_bind: BindDraft,
    other_bind: BindDraft,
}

impl LdapDraft {
    pub fn add_server(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let host = value.text.trim().trim_matches(['[', ']']);
        let is_name =
            !host.is_empty() && host.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
        if !is_name && host.parse::<IpAddr>().is_err() {
            return Err(InvalidValue::expected("a host's name or address. Its port goes in auth_ldap.port"));
        }
        if self.servers.len() == MAX_SERVERS {
            return Err(InvalidValue::expected(format_args!("at most {MAX_SERVERS} servers")));
        }
        self.servers.insert((value.name.parse().ok(), value.name.into()), host.into());
        Ok(())
    }

    /// Takes the setting that the last word of the key names.
    pub fn set(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let ldap = &mut self.ldap;
        let optional = || (!value.is_any_of(&["none"])).then(|| value.text.to_owned());
        match value.last_word() {
            "port" => self.port = Some(value.integer(1..=u16::MAX)?),
            "use_ssl" => self.use_ssl = Some(value.boolean()?),
            "use_starttls" => self.use_starttls = Some(value.boolean()?),
            "timeout" => ldap.timeout_ms = value.timeout_ms()?.unwrap_or(u64::MAX).min(MAX_TIMEOUT_MS),
            "idle_timeout" if value.is_any_of(&["0"]) => ldap.idle_timeout_ms = Some(0),
            "idle_timeout" => ldap.idle_timeout_ms = value.timeout_ms()?,
            "connection_pool_size" => ldap.pool_size = value.integer(1..=1024)?,
            "log" => {
                ldap.logs_decisions = value.is_any_of(&["network", "network_unsafe"]) || value.boolean()?
            }
            "user_dn_pattern" => ldap.user_dn_pattern = user_pattern(value.text)?,
            "user_bind_pattern" => {
                ldap.user_bind_pattern = optional().as_deref().map(user_pattern).transpose()?
            }
            "dn_lookup_attribute" => self.lookup_attribute = optional(),
            "dn_lookup_base" => self.lookup_base = optional(),
            "group_lookup_base" => ldap.group_lookup_base = optional(),
            "vhost_access" => ldap.queries.vhost_access = Some(Query::parse(value.text, Stage::Vhost)?),
            "resource_access" => {
                ldap.queries.resource_access = Some(Query::parse(value.text, Stage::Resource)?)
            }
            "topic_access" => ldap.queries.topic_access = Some(Query::parse(value.text, Stage::Topic)?),
            "tags" => ldap.queries.tags = Query::parse_tags(value.text)?,
            _ if value.key.contains(".dn_lookup_bind") => self.lookup_bind.set(value)?,
            _ => self.other_bind.set(value)?,
        }
        Ok(())
    }

    pub fn finish(self, tls: &ClientTls) -> Result<Ldap, Error> {
        let error = |key: &str, problem: &str| Err(Error::new(format_args!("auth_ldap.{key}"), problem));
        let security = match (self.use_ssl, self.use_starttls) {
            (Some(true), Some(true)) => return error("use_starttls", "it cannot be combined with use_ssl"),
            (Some(true), _) => Security::Tls,
            (_, Some(true)) => Security::StartTls,
            (None, None) if *tls != ClientTls::default() => {
                return error("ssl_options", "passwords would not be encrypted: set use_ssl or use_starttls");
            }
            _ => Security::Plain,
        };
        let mut ldap = self.ldap;
        ldap.group_lookup_base = ldap.group_lookup_base.or(self.lookup_base.clone());
        if ldap.group_lookup_base.is_none()
            && ldap.queries.all().any(|it| matches!(it, Query::InGroupNested(..)))
        {
            return error("group_lookup_base", "a query has in_group_nested, which needs this key");
        }
        let bind = self.lookup_bind.finish()?;
        let dn_lookup = match (self.lookup_attribute, self.lookup_base) {
            (Some(attribute), Some(base)) => Some(DnLookup { attribute, base, bind }),
            (Some(_), None) => return error("dn_lookup_base", "dn_lookup_attribute needs this key"),
            (None, _) => None,
        };
        Ok(Ldap {
            servers: self.servers.into_values().collect(),
            port: self.port.unwrap_or(if security == Security::Tls { LDAPS_PORT } else { LDAP_PORT }),
            security,
            dn_lookup,
            other_bind: self.other_bind.finish()?,
            ..ldap
        })
    }
}

fn user_pattern(text: &str) -> Result<Template, InvalidValue> {
    let pattern = Template::parse(text, Stage::Login).map_err(InvalidValue::because)?;
    // Whoever knew one entry's password could otherwise log in under any name.
    let names_user = pattern.variables().any(|it| matches!(it, Variable::Username | Variable::AdUser));
    if names_user {
        Ok(pattern)
    } else {
        Err(InvalidValue::expected("a pattern with ${username} or ${ad_user}"))
    }
}

#[derive(Default)]
struct BindDraft {
    place: String,
    chosen: Option<Bind>,
    dn: Option<String>,
    password: Option<Secret>,
}

impl BindDraft {
    fn set(&mut self, value: &Value) -> Result<(), InvalidValue> {
        self.place = value.place.into();
        match value.last_word() {
            "user_dn" if value.text.is_empty() => return Err(InvalidValue::expected("a name")),
            "user_dn" => self.dn = Some(value.text.into()),
            "password" => self.password = Some(value.secret()?),
            _ => {
                let is_anonymous = value.choice(&[("as_user", false), ("anon", true)])?;
                self.chosen = Some(if is_anonymous { Bind::Anonymous } else { Bind::AsUser });
            }
        }
        Ok(())
    }

    /// As in RabbitMQ, `as_user` and `anon` win over an account.
    fn finish(self) -> Result<Bind, Error> {
        match (self.chosen, self.dn, self.password) {
            (Some(chosen), ..) => Ok(chosen),
            (None, Some(dn), Some(password)) => Ok(Bind::Account { dn, password }),
            (None, None, None) => Ok(Bind::AsUser),
            _ => Err(Error::new(self.place, "an account needs both user_dn and password")),
        }
    }
}
