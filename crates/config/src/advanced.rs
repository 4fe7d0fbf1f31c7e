//! `advanced.config`: its entries about logins become settings, as if they stood last in `rabbitmq.conf`. Any other
//! entry stops the start, since it may be a restriction.

use std::path::Path;

use crate::Error;
use crate::erlang::{Kind, Term, TermError};
use crate::files::Setting;
use crate::syntax::{Form, Key, Written};

const LDAP: &str = "rabbitmq_auth_backend_ldap";
const CACHE: &str = "rabbitmq_auth_backend_cache";

/// How an entry's value becomes settings.
#[derive(Clone, Copy)]
enum Shape {
    Plain,
    /// It is passed on as it is written.
    Query,
    /// A list, whose items get numbered keys.
    Numbered,
    /// An atom, or `{Name, Password}`.
    Bind,
    TlsOptions,
    /// A list of backends, and of pairs for authentication and authorisation.
    Backends,
    /// It lets RabbitMQ's library send an empty name, which Leveret does wherever `anon` is set.
    WithoutEffect,
}

/// An application, an entry of it, and the key that it has in `rabbitmq.conf`.
const ENTRIES: &[(&str, &str, &str, Shape)] = &[
    ("rabbit", "auth_backends", "auth_backends", Shape::Backends),
    (CACHE, "cached_backend", "auth_cache.cached_backend", Shape::Plain),
    (CACHE, "cache_ttl", "auth_cache.cache_ttl", Shape::Plain),
    (CACHE, "cache_refusals", "auth_cache.cache_refusals", Shape::Plain),
    (LDAP, "servers", "auth_ldap.servers", Shape::Numbered),
    (LDAP, "port", "auth_ldap.port", Shape::Plain),
    (LDAP, "timeout", "auth_ldap.timeout", Shape::Plain),
    (LDAP, "idle_timeout", "auth_ldap.idle_timeout", Shape::Plain),
    (LDAP, "pool_size", "auth_ldap.connection_pool_size", Shape::Plain),
    (LDAP, "log", "auth_ldap.log", Shape::Plain),
    (LDAP, "use_ssl", "auth_ldap.use_ssl", Shape::Plain),
    (LDAP, "use_starttls", "auth_ldap.use_starttls", Shape::Plain),
    (LDAP, "ssl_options", "auth_ldap.ssl_options", Shape::TlsOptions),
    (LDAP, "ssl_hostname_verification", "auth_ldap.ssl_options.hostname_verification", Shape::Plain),
    (LDAP, "user_dn_pattern", "auth_ldap.user_dn_pattern", Shape::Plain),
    (LDAP, "user_bind_pattern", "auth_ldap.user_bind_pattern", Shape::Plain),
    (LDAP, "dn_lookup_attribute", "auth_ldap.dn_lookup_attribute", Shape::Plain),
    (LDAP, "dn_lookup_base", "auth_ldap.dn_lookup_base", Shape::Plain),
    (LDAP, "dn_lookup_bind", "auth_ldap.dn_lookup_bind", Shape::Bind),
    (LDAP, "other_bind", "auth_ldap.other_bind", Shape::Bind),
    (LDAP, "anon_auth", "auth_ldap.anon_auth", Shape::WithoutEffect),
    (LDAP, "group_lookup_base", "auth_ldap.group_lookup_base", Shape::Plain),
    (LDAP, "vhost_access_query", "auth_ldap.queries.vhost_access", Shape::Query),
    (LDAP, "resource_access_query", "auth_ldap.queries.resource_access", Shape::Query),
    (LDAP, "topic_access_query", "auth_ldap.queries.topic_access", Shape::Query),
    (LDAP, "tag_queries", "auth_ldap.queries.tags", Shape::Query),
];

/// One entry of the file.
pub(crate) struct Entry {
    /// The file and the line.
    pub origin: String,
    /// As in RabbitMQ, the entry takes the place of all settings whose keys begin so.
    key: &'static str,
    pub settings: Vec<Setting>,
}

impl Entry {
    pub fn replaces(&self, setting: &Setting) -> bool {
        let mut words = setting.key.0.iter();
        self.key
            .split('.')
            .all(|expected| words.next().is_some_and(|word| word.eq_ignore_ascii_case(expected)))
    }
}

pub(crate) fn entries(path: &Path, text: &str) -> Result<Vec<Entry>, Error> {
    let origin = |line: usize| format!("{}, line {line}", path.display());
    read(text, &origin).map_err(|error| Error::new(origin(error.line), error.problem))
}

fn read(text: &str, origin: &dyn Fn(usize) -> String) -> Result<Vec<Entry>, TermError> {
    let Some(file) = Term::parse(text)? else { return Ok(Vec::new()) };
    let mut entries: Vec<Entry> = Vec::new();
    for (application, _, section) in pairs(&file)? {
        for (name, entry, value) in pairs(section)? {
            let known = ENTRIES.iter().find(|known| (known.0, known.1) == (application, name));
            let Some(&(.., key, shape)) = known else {
                return Err(entry.error(format_args!(
                    "{}.{}: Leveret does not read this entry. Of Erlang terms it reads only auth_backends, and the \
                     settings of LDAP and its cache: write others as `key = value` lines in rabbitmq.conf",
                    application.escape_debug(),
                    name.escape_debug(),
                )));
            };
            if entries.iter().any(|earlier| earlier.key == key) {
                return Err(entry.error(format_args!("{application}.{name} is set twice")));
            }
            let named =
                |error: TermError| TermError { problem: format!("{name}: {}", error.problem), ..error };
            let settings =
                flatten(value, shape).map_err(named)?.into_iter().map(|(suffix, term, text)| Setting {
                    origin: origin(term.line),
                    key: Key(format!("{key}{suffix}").split('.').map(String::from).collect()),
                    value: Written { text, form: Form::Term },
                });
            entries.push(Entry { origin: origin(entry.line), key, settings: settings.collect() });
        }
    }
    Ok(entries)
}

/// Of `[{Name, Value}, ...]`: each name, its tuple and its value.
fn pairs<'a>(list: &'a Term<'a>) -> Result<Vec<(&'a str, &'a Term<'a>, &'a Term<'a>)>, TermError> {
    let pair = |item: &'a Term<'a>| match item.tagged() {
        Some((name, [value])) => Ok((name, item, value)),
        _ => Err(item.error("expected {name, Value}")),
    };
    items(list)?.iter().map(pair).collect()
}

fn items<'a>(list: &'a Term<'a>) -> Result<&'a [Term<'a>], TermError> {
    list.list().ok_or_else(|| list.error("expected a list"))
}

/// For each setting: what its key has after that of the entry, its term, and its text.
type Flat<'a> = Vec<(String, &'a Term<'a>, String)>;

fn flatten<'a>(value: &'a Term<'a>, shape: Shape) -> Result<Flat<'a>, TermError> {
    let mut flat = Flat::new();
    let mut add =
        |suffix: &str, term: &'a Term<'a>| plain(term).map(|text| flat.push((suffix.into(), term, text)));
    match (shape, value.tuple()) {
        (Shape::Query, _) => return Ok(vec![(String::new(), value, value.source.into())]),
        (Shape::WithoutEffect, _) => {}
        (Shape::Bind, Some([name, password])) => {
            add(".user_dn", name)?;
            add(".password", password)?;
        }
        (Shape::Plain | Shape::Bind, _) => add("", value)?,
        (Shape::Numbered, _) => {
            (1..).zip(items(value)?).try_for_each(|(number, item)| add(&format!(".{number}"), item))?;
        }
        (Shape::Backends, _) if items(value)?.is_empty() => return Err(value.error("expected a backend")),
        (Shape::Backends, _) => {
            for (number, backend) in (1..).zip(items(value)?) {
                let Some([authn, authz]) = backend.tuple() else {
                    add(&format!(".{number}"), backend)?;
                    continue;
                };
                add(&format!(".{number}.authn"), authn)?;
                add(&format!(".{number}.authz"), if let Some([only]) = authz.list() { only } else { authz })?;
            }
        }
        (Shape::TlsOptions, _) => {
            for (name, _, option) in pairs(value)? {
                match name {
                    "versions" => (1..)
                        .zip(items(option)?)
                        .try_for_each(|(number, version)| add(&format!(".versions.{number}"), version))?,
                    "server_name_indication" => add(".sni", option)?,
                    "ssl_hostname_verification" => add(".hostname_verification", option)?,
                    _ => add(&format!(".{}", name.escape_debug()), option).map_err(|_| {
                        option.error(format_args!("Leveret cannot honour {}", name.escape_debug()))
                    })?,
                }
            }
        }
    }
    Ok(flat)
}

fn plain(term: &Term) -> Result<String, TermError> {
    match &term.kind {
        Kind::Atom(text) | Kind::String(text) | Kind::Binary(text) => Ok(text.clone()),
        Kind::Number => Ok(term.source.into()),
        _ if matches!(term.tagged(), Some(("encrypted", _))) => Err(term
            .error("Leveret cannot decrypt values: set it in rabbitmq.conf, from an environment variable")),
        _ => Err(term.error("expected a string, a number or an atom")),
    }
}
