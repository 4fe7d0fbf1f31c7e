//! Seeing users, virtual hosts, permissions, policies and parameters, and checking a login against them.

use std::net::IpAddr;

use leveret_model::{
    Actor, ConsoleLogin, ExternalConsoleLogin, ImportedFiles, Parameter, Permission, Policy, PolicyKind,
    TopicPermission, User, Version, Versioned, VhostDefinition,
};

use crate::admin::versions::version_of;
use crate::catalog::logins::{ApiLogins, LoginRefusal, UserDirectory};
use crate::catalog::vhost::Vhost;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::state::State;
use crate::topology::caller::Caller;

/// Where a method takes an optional virtual host, `None` means all of them.
#[derive(Clone, Copy)]
pub struct CatalogReader<'a> {
    clients: &'a Clients,
    state: &'a State,
    cx: &'a Context,
}

impl<'a> CatalogReader<'a> {
    pub(crate) fn new(clients: &'a Clients, state: &'a State, cx: &'a Context) -> Self {
        Self { clients, state, cx }
    }

    fn directory(self) -> UserDirectory<'a> {
        self.cx.settings.directory(&self.state.catalog)
    }

    fn vhosts_within(self, vhost: Option<&str>) -> impl Iterator<Item = &'a Vhost> + use<'a> {
        self.state.catalog.vhosts_within(vhost)
    }

    pub fn logins(self) -> ApiLogins<'a> {
        ApiLogins { logins: self.clients.logins(), directory: self.directory(), now: self.cx.now }
    }

    /// Checks a login to the management API against the broker's own accounts. The caller logs a refusal.
    pub fn authenticate(self, user: &[u8], password: &[u8], peer: IpAddr) -> Result<&'a User, LoginRefusal> {
        self.logins().authenticate(user, password, peer)
    }

    /// Unless its time is over.
    pub fn console_login(self, cookie_digest: &[u8]) -> Option<&'a ConsoleLogin> {
        self.state.catalog.console_logins().get(cookie_digest).filter(|it| it.ends > self.cx.now)
    }

    /// The user of a login to the console, if that has not ended and would still be let in from there.
    pub fn readmit(self, cookie_digest: &[u8], peer: IpAddr) -> Option<&'a User> {
        let login = self.console_login(cookie_digest).filter(|it| it.external.is_none())?;
        let user = self.state.catalog.users().get(&login.user).filter(|user| !user.is_barred_from(peer));
        user.filter(|user| user.password == login.password && self.directory().admits_from(&user.name, peer))
    }

    /// As `readmit`, for a user whom a backend has let in. A password is for the caller to check.
    pub fn readmit_external(self, cookie_digest: &[u8], peer: IpAddr) -> Option<&'a ExternalConsoleLogin> {
        self.console_login(cookie_digest)?.external.as_deref().filter(|login| match login {
            ExternalConsoleLogin::Token(user) => {
                self.directory().admit_external(user, peer, self.cx.now).is_ok()
            }
            ExternalConsoleLogin::Password(..) => true,
        })
    }

    pub fn may_read(self, actor: &Actor, vhost: &str, queue: &str) -> bool {
        let caller = Caller::of(&self.state.catalog, actor, vhost);
        caller.and_then(|caller| caller.queue_to_read(self.state, queue.as_bytes())).is_ok()
    }

    /// Whether the actor could bind a queue that gets all of the exchange's messages.
    pub fn may_read_exchange(self, actor: &Actor, vhost: &str, exchange: &[u8]) -> bool {
        Caller::of(&self.state.catalog, actor, vhost)
            .and_then(|caller| caller.permit_all_messages(self.state, exchange))
            .is_ok()
    }

    /// `None` if the object does not exist.
    pub fn version(self, object: &Versioned) -> Option<Version> {
        version_of(self.state, self.cx, object)
    }

    pub fn users(self) -> impl Iterator<Item = &'a User> {
        self.state.catalog.users().values()
    }

    pub fn user(self, name: &str) -> Option<&'a User> {
        self.state.catalog.users().get(name.as_bytes())
    }

    pub fn vhosts(self) -> impl Iterator<Item = &'a VhostDefinition> {
        self.vhosts_within(None).map(Vhost::definition)
    }

    pub fn vhost(self, name: &str) -> Option<&'a VhostDefinition> {
        self.state.catalog.vhost_named(name.as_bytes()).map(Vhost::definition)
    }

    pub fn permissions(self, vhost: Option<&str>) -> impl Iterator<Item = &'a Permission> + use<'a> {
        self.vhosts_within(vhost).flat_map(|vhost| vhost.permissions().values())
    }

    /// A user may enter the virtual hosts in which it has one.
    pub fn permission(self, vhost: &str, user: &str) -> Option<&'a Permission> {
        self.state.catalog.vhost_named(vhost.as_bytes())?.permissions().get(user.as_bytes())
    }

    pub fn topic_permissions(
        self,
        vhost: Option<&str>,
    ) -> impl Iterator<Item = &'a TopicPermission> + use<'a> {
        let by_user = self.vhosts_within(vhost).flat_map(|vhost| vhost.topic_permissions().values());
        by_user.flat_map(|by_exchange| by_exchange.values())
    }

    pub fn policies(
        self,
        kind: PolicyKind,
        vhost: Option<&str>,
    ) -> impl Iterator<Item = &'a Policy> + use<'a> {
        let all = self.vhosts_within(vhost).flat_map(|vhost| vhost.policies().values());
        all.filter(move |policy| policy.kind == kind)
    }

    /// Policies and limits are not among them.
    pub fn parameters(self, vhost: Option<&str>) -> impl Iterator<Item = &'a Parameter> + use<'a> {
        self.vhosts_within(vhost).flat_map(|vhost| vhost.parameters().values())
    }

    /// Rises whenever `parameters` may have changed.
    pub fn parameters_version(self) -> u64 {
        self.state.catalog.parameters_version()
    }

    /// Names and values. The cluster's name and id are not among them.
    pub fn global_parameters(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.state.catalog.global_parameters().iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn cluster_name(self) -> &'a str {
        self.state.catalog.cluster().name.as_ref().unwrap_or(&self.cx.settings.node_name)
    }

    /// It stays the same for the life of the data directory.
    pub fn cluster_id(self) -> &'a str {
        &self.state.catalog.cluster().id
    }

    pub fn imported_files(self) -> &'a ImportedFiles {
        &self.state.catalog.cluster().imported_files
    }
}
