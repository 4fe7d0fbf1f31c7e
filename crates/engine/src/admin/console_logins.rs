//! Logins to the web console. They are journalled, so that they outlast a change of leader.

use leveret_model::{ConsoleLogin, ExternalConsoleLogin, ExternalUser, Name};

use crate::journal::record::Change;
use crate::runtime::Context;
use crate::state::State;

const MAX_PER_USER: usize = 100;

/// Also ends those whose time is over.
pub(super) fn begin(state: &mut State, cx: &mut Context, new: ConsoleLogin) {
    let now = cx.now;
    // A namesake who logs in by other means must not push out this user's logins.
    let means = |login: &ConsoleLogin| login.external.as_deref().map(std::mem::discriminant);
    let is_own = |login: &&ConsoleLogin| login.user == new.user && means(login) == means(&new);
    let own = || state.catalog.console_logins().values().filter(is_own).filter(|it| it.ends > now);
    let oldest = own().min_by_key(|login| login.ends).filter(|_| own().count() >= MAX_PER_USER);
    let oldest: Option<Name> = oldest.map(|login| login.cookie_digest.clone());
    end_where(state, cx, |login| login.ends <= now || Some(&login.cookie_digest) == oldest.as_ref());
    state.commit(cx, Change::ConsoleLoginBegun(new));
}

pub(super) fn renew(state: &mut State, cx: &mut Context, cookie_digest: &Name, user: ExternalUser) {
    if let Some(login) = state.catalog.console_logins().get(cookie_digest).filter(|it| it.user == user.name) {
        let external = Some(ExternalConsoleLogin::Token(user).into());
        state.commit(cx, Change::ConsoleLoginBegun(ConsoleLogin { external, ..login.clone() }));
    }
}

pub(super) fn end_where(state: &mut State, cx: &mut Context, ends: impl Fn(&ConsoleLogin) -> bool) {
    let ended = state.catalog.console_logins().values().filter(|login| ends(login));
    let digests: Vec<_> = ended.map(|login| login.cookie_digest.clone()).collect();
    if !digests.is_empty() {
        state.commit(cx, Change::ConsoleLoginsEnded(digests));
    }
}
