//! What operators have set up, and the names of all things: users, virtual hosts, permissions, policies and
//! parameters. Exchanges and queues are found here by name, and kept by `routing` and `queue`.

pub(crate) mod arguments;
pub(crate) mod footprint;
pub(crate) mod interceptors;
pub(crate) mod logins;
pub(crate) mod loopback;
pub(crate) mod password_rules;
pub(crate) mod policy;
pub(crate) mod quotas;
pub(crate) mod resource;
pub(crate) mod spelling;
pub(crate) mod vhost;
pub(crate) mod vhost_defaults;

use std::collections::BTreeMap;
use std::ops::{Bound, Index};

use leveret_model::{
    Cluster, ConsoleLogin, Error, IdMap, Name, Parameter, Permission, Policy, TopicPermission, User,
    VhostDefinition, VhostId,
};

use self::vhost::Vhost;
use crate::journal::record::Change;

/// The virtual host of the queues that the broker keeps for itself. It has no name, so no client can reach it, and
/// it needs no record.
pub(crate) const SYSTEM_VHOST: VhostId = VhostId(0);

/// It changes only through `State::apply`, so that replay and the live engine cannot differ.
#[derive(Debug, Default)]
pub(crate) struct Catalog {
    users: BTreeMap<Name, User>,
    /// A virtual host that is being deleted has no name any more.
    vhost_names: BTreeMap<Name, VhostId>,
    vhosts: IdMap<VhostId, Vhost>,
    system: Vhost,
    cluster: Cluster,
    global_parameters: BTreeMap<String, String>,
    /// By the digest of their cookie, so that the time of a lookup says nothing about that.
    console_logins: BTreeMap<Name, ConsoleLogin>,
    permissions_version: u64,
    parameters_version: u64,
    traced_vhosts: usize,
}

impl Index<VhostId> for Catalog {
    type Output = Vhost;

    #[inline]
    fn index(&self, id: VhostId) -> &Vhost {
        self.vhost(id).expect("a virtual host outlasts its connections, queues and exchanges")
    }
}

impl Catalog {
    pub fn users(&self) -> &BTreeMap<Name, User> {
        &self.users
    }

    pub fn console_logins(&self) -> &BTreeMap<Name, ConsoleLogin> {
        &self.console_logins
    }

    pub fn existing_user(&self, name: &[u8]) -> Result<&User, Error> {
        self.users.get(name).ok_or_else(|| Error::missing("user", name))
    }

    pub fn user_has_tag(&self, name: &[u8], tag: &str) -> bool {
        self.users.get(name).is_some_and(|user| user.has_tag(tag))
    }

    #[inline]
    pub fn vhost(&self, id: VhostId) -> Option<&Vhost> {
        if id == SYSTEM_VHOST { Some(&self.system) } else { self.vhosts.get(&id) }
    }

    pub fn vhost_mut(&mut self, id: VhostId) -> Option<&mut Vhost> {
        if id == SYSTEM_VHOST { Some(&mut self.system) } else { self.vhosts.get_mut(&id) }
    }

    pub fn vhost_named(&self, name: &[u8]) -> Option<&Vhost> {
        self.vhosts.get(self.vhost_names.get(name)?)
    }

    pub fn existing_vhost(&self, name: impl AsRef<[u8]>) -> Result<&Vhost, Error> {
        self.vhost_named(name.as_ref()).ok_or_else(|| Error::missing("vhost", name.as_ref()))
    }

    /// One virtual host, or all in the order of their names.
    pub fn vhosts_within<'a>(&'a self, name: Option<&str>) -> impl Iterator<Item = &'a Vhost> + use<'a> {
        let bound = name.map_or(Bound::Unbounded, |name| Bound::Included(name.as_bytes()));
        self.vhost_names.range::<[u8], _>((bound, bound)).map(|(_, id)| &self.vhosts[id])
    }

    pub fn vhost_count(&self) -> usize {
        self.vhost_names.len()
    }

    /// Those whose queues and exchanges are still to be deleted.
    pub fn deleted_vhosts(&self) -> impl Iterator<Item = VhostId> {
        self.vhosts.values().filter(|vhost| vhost.definition().is_deleted).map(Vhost::id)
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn global_parameters(&self) -> &BTreeMap<String, String> {
        &self.global_parameters
    }

    /// Rises with each change to any permission.
    #[inline]
    pub fn permissions_version(&self) -> u64 {
        self.permissions_version
    }

    /// Rises with each change to any parameter, and at some other times.
    pub fn parameters_version(&self) -> u64 {
        self.parameters_version
    }

    /// Whether any virtual host has the firehose on.
    #[inline]
    pub fn is_tracing(&self) -> bool {
        self.traced_vhosts > 0
    }

    /// The changes that rebuild it, apart from the names of exchanges and queues.
    pub fn as_changes(&self) -> Vec<Change> {
        let mut changes = vec![Change::ClusterSet(self.cluster.clone())];
        let globals = self.global_parameters.clone().into_iter();
        changes.extend(globals.map(|(name, value)| Change::GlobalParameterSet(name, Some(value))));
        changes.extend(self.users.values().cloned().map(Change::UserSet));
        changes.extend(self.console_logins.values().cloned().map(Change::ConsoleLoginBegun));
        self.vhosts.values().for_each(|vhost| vhost.add_as_changes(&mut changes));
        changes
    }

    /// Returns `None` if the change names something unknown, or is not about the catalog.
    #[must_use]
    pub fn apply(&mut self, change: Change) -> Option<()> {
        match change {
            Change::VhostSet(definition) => self.set_vhost(definition),
            Change::UserSet(user) => drop(self.users.insert(user.name.clone(), user)),
            Change::UserDeleted(name) => {
                self.users.remove(&name)?;
                // A user of that name and password hash may be imported again, and must not find them open.
                self.console_logins.retain(|_, login| login.user != name);
                self.vhosts.values_mut().for_each(|vhost| vhost.forget_user(&name));
                self.permissions_version += 1;
            }
            Change::GlobalParameterSet(name, Some(value)) => drop(self.global_parameters.insert(name, value)),
            Change::GlobalParameterSet(name, None) => drop(self.global_parameters.remove(&name)),
            Change::ConsoleLoginBegun(login) => {
                drop(self.console_logins.insert(login.cookie_digest.clone(), login))
            }
            Change::ConsoleLoginsEnded(digests) => {
                digests.iter().for_each(|it| drop(self.console_logins.remove(it)))
            }
            Change::ClusterSet(cluster) => self.cluster = cluster,
            Change::PermissionSet(Permission { ref vhost, .. })
            | Change::TopicPermissionSet(TopicPermission { ref vhost, .. })
            | Change::PermissionCleared { ref vhost, .. }
            | Change::TopicPermissionCleared { ref vhost, .. } => {
                self.permissions_version += 1;
                self.vhosts.get_mut(self.vhost_names.get(vhost)?)?.apply(change)?;
            }
            Change::PolicySet(Policy { ref vhost, .. })
            | Change::ParameterSet(Parameter { ref vhost, .. })
            | Change::PolicyCleared { ref vhost, .. }
            | Change::ParameterCleared { ref vhost, .. } => {
                self.parameters_version += 1;
                self.vhosts.get_mut(self.vhost_names.get(vhost)?)?.apply(change)?;
            }
            _ => return None,
        }
        Some(())
    }

    fn set_vhost(&mut self, definition: VhostDefinition) {
        if definition.is_deleted {
            self.free_name(&definition);
            self.parameters_version += 1;
            self.permissions_version += 1;
        } else {
            self.vhost_names.insert(definition.name.clone(), definition.id);
        }
        let (id, mut vhost) = (definition.id, self.vhosts.remove(&definition.id).unwrap_or_default());
        self.traced_vhosts += usize::from(definition.tracing);
        self.traced_vhosts -= usize::from(vhost.definition().tracing);
        vhost.redefine(definition);
        self.vhosts.insert(id, vhost);
    }

    pub fn remove_vhost(&mut self, id: VhostId) -> Option<Vhost> {
        let vhost = self.vhosts.remove(&id)?;
        self.free_name(vhost.definition());
        self.traced_vhosts -= usize::from(vhost.definition().tracing);
        Some(vhost)
    }

    /// A newer virtual host may have the name by now.
    fn free_name(&mut self, vhost: &VhostDefinition) {
        if self.vhost_names.get(&vhost.name) == Some(&vhost.id) {
            self.vhost_names.remove(&vhost.name);
        }
    }
}
