//! Users. A change reaches the connections that are open.

use leveret_model::{
    Error, Limits, MAX_CHANNELS, MAX_CONNECTIONS, Name, Origin, Password, PasswordHash, Put, User, UserSpec,
};

use super::limits::{check_limits, with_limit};
use crate::catalog::resource::check_name;
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::close::force_close;
use crate::session::listing::ClientsReader;
use crate::session::subscribe::cancel_unpermitted;
use crate::state::State;

pub(super) fn put(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    spec: &UserSpec,
) -> Result<Put, Error> {
    if let Some(Password::Plain(password, _)) = &spec.password {
        cx.settings.password_rules.check(password)?;
    }
    store(clients, state, cx, spec)
}

/// As `put`, for a user that the configuration defines, whose password need not keep the rules.
pub(crate) fn store(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    spec: &UserSpec,
) -> Result<Put, Error> {
    check_name("user", spec.name.as_bytes())?;
    let (current, configured) =
        (state.catalog.users().get(spec.name.as_bytes()), cx.settings.password_hashing);
    if current.is_none() && Origin::RESERVED_NAMES.contains(&&*spec.name) {
        return Err(Error::invalid(format!("the name '{}' is reserved for the audit trail", spec.name)));
    }
    let (put, was_administrator) =
        (Put::given(current.is_some()), current.is_some_and(|it| it.has_tag("administrator")));
    let mut user = current.cloned().unwrap_or_else(|| User {
        name: spec.name.as_str().into(),
        password: PasswordHash { algorithm: configured, salted: Vec::new() },
        tags: Vec::new(),
        limits: Limits::new(),
        is_unaccepted: false,
    });
    user.tags = spec.tags.clone().unwrap_or(user.tags);
    user.limits = spec.limits.clone().unwrap_or(user.limits);
    check_limits(&user.limits, [MAX_CONNECTIONS, MAX_CHANNELS])?;
    match &spec.password {
        Some(Password::Plain(password, algorithm)) => {
            user.password =
                PasswordHash::new(algorithm.unwrap_or(configured), cx.random.bytes(), password.as_bytes());
        }
        Some(Password::Hashed(hash)) => user.password = hash.clone(),
        None => {}
    }
    let is_demoted = was_administrator && !user.has_tag("administrator");
    state.commit(cx, Change::UserSet(user));
    if is_demoted {
        cancel_unpermitted(clients, state, cx, spec.name.as_bytes());
    }
    Ok(put)
}

pub(super) fn update(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    spec: &UserSpec,
) -> Result<(), Error> {
    state.catalog.existing_user(spec.name.as_bytes())?;
    put(clients, state, cx, spec).map(drop)
}

pub(super) fn set_limit(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    name: String,
    limit: &str,
    value: Option<i64>,
) -> Result<(), Error> {
    let limits = Some(with_limit(state.catalog.existing_user(name.as_bytes())?.limits.clone(), limit, value));
    update(clients, state, cx, &UserSpec { name, limits, ..UserSpec::default() })
}

pub(super) fn accept(state: &mut State, cx: &mut Context, names: &[String]) -> Result<Vec<Name>, Error> {
    let named = names.iter().map(|name| state.catalog.existing_user(name.as_bytes()));
    let users: Vec<_> = if names.is_empty() {
        state.catalog.users().values().collect()
    } else {
        named.collect::<Result<_, _>>()?
    };
    let unaccepted = users.into_iter().filter(|user| user.is_unaccepted);
    let users: Vec<_> = unaccepted.map(|user| User { is_unaccepted: false, ..user.clone() }).collect();
    let accepted = users.iter().map(|user| user.name.clone()).collect();
    users.into_iter().for_each(|user| state.commit(cx, Change::UserSet(user)));
    Ok(accepted)
}

/// Its connections are closed in the same step, so that none outlasts it.
pub(super) fn delete(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    name: &str,
) -> Result<(), Error> {
    let user = state.catalog.existing_user(name.as_bytes())?.name.clone();
    state.commit(cx, Change::UserDeleted(user.clone()));
    for id in ClientsReader::new(clients, state, cx).all_connections_of(&user) {
        force_close(clients, state, cx, id, &format!("user '{name}' is deleted"));
    }
    Ok(())
}
