//! Users' permissions. A change reaches the connections that are open.

use leveret_model::{Error, Permission, Put, TopicPermission};

use crate::catalog::resource::check_short;
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::subscribe::cancel_unpermitted;
use crate::state::State;

pub(crate) fn put(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    permission: &Permission,
) -> Result<Put, Error> {
    state.catalog.existing_user(&permission.user)?;
    let old = state.catalog.existing_vhost(&*permission.vhost)?.permissions().get(&permission.user);
    let (existed, may_read_less) = (old.is_some(), old.is_some_and(|old| old.read != permission.read));
    state.commit(cx, Change::PermissionSet(permission.clone()));
    if may_read_less {
        cancel_unpermitted(clients, state, cx, &permission.user);
    }
    Ok(Put::given(existed))
}

pub(super) fn delete(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    vhost: &str,
    user: &str,
) -> Result<(), Error> {
    state.catalog.existing_user(user.as_bytes())?;
    if !state.catalog.existing_vhost(vhost)?.permissions().contains_key(user.as_bytes()) {
        return Err(Error::missing("permission for user", user.as_bytes()));
    }
    state.commit(cx, Change::PermissionCleared { vhost: vhost.into(), user: user.into() });
    cancel_unpermitted(clients, state, cx, user.as_bytes());
    Ok(())
}

pub(super) fn put_for_topics(
    state: &mut State,
    cx: &mut Context,
    permission: &TopicPermission,
) -> Result<Put, Error> {
    check_short("name of the exchange", &permission.exchange)?;
    state.catalog.existing_user(&permission.user)?;
    let existed =
        state.catalog.existing_vhost(&*permission.vhost)?.topic_permissions().contains_key(&permission.user);
    state.commit(cx, Change::TopicPermissionSet(permission.clone()));
    Ok(Put::given(existed))
}

pub(super) fn delete_for_topics(
    state: &mut State,
    cx: &mut Context,
    vhost: &str,
    user: &str,
    exchange: Option<&str>,
) -> Result<(), Error> {
    state.catalog.existing_user(user.as_bytes())?;
    let by_exchange = state.catalog.existing_vhost(vhost)?.topic_permissions().get(user.as_bytes());
    let mut exchanges: Vec<_> = by_exchange.into_iter().flat_map(|all| all.keys().cloned()).collect();
    exchanges.retain(|name| exchange.is_none_or(|exchange| **name == *exchange.as_bytes()));
    if exchanges.is_empty() {
        return Err(Error::missing("topic permission for user", user.as_bytes()));
    }
    for exchange in exchanges {
        state.commit(cx, Change::TopicPermissionCleared { vhost: vhost.into(), user: user.into(), exchange });
    }
    Ok(())
}
