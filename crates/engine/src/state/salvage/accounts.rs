//! Accounts after lost records. Any of those may have deleted a user, changed a password or taken a
//! permission away, and nothing tells which. So the operator has to accept every user again.

use leveret_model::{Permission, TopicPermission, User};

use crate::journal::record::Change;
use crate::state::State;

/// A user, with all that it may do.
#[derive(Clone, Debug)]
pub struct Account {
    pub user: User,
    pub permissions: Vec<Permission>,
    pub topic_permissions: Vec<TopicPermission>,
}

pub(super) fn require_acceptance(state: &mut State) {
    for user in state.catalog.users().values().cloned().collect::<Vec<_>>() {
        state.apply(Change::UserSet(User { is_unaccepted: true, ..user })).expect("a user can always be set");
    }
}

/// In the order of the users' names, and then of the virtual hosts'.
pub(super) fn unaccepted(state: &State) -> Vec<Account> {
    let vhosts = || state.catalog.vhosts_within(None);
    let account = |user: &User| Account {
        user: user.clone(),
        permissions: vhosts().filter_map(|vhost| vhost.permissions().get(&user.name)).cloned().collect(),
        topic_permissions: (vhosts().filter_map(|vhost| vhost.topic_permissions().get(&user.name)))
            .flat_map(|by_exchange| by_exchange.values().cloned())
            .collect(),
    };
    state.catalog.users().values().filter(|user| user.is_unaccepted).map(account).collect()
}
