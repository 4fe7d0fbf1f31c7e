//! Users and their permissions. A change reaches the connections that are open.

use leveret_amqp091::Exception;

use super::{check_limits, check_name, check_short, missing, update, with_limit};
use crate::accounts::{Limits, MAX_CHANNELS, MAX_CONNECTIONS, Permission, TopicPermission, User};
use crate::broker::Broker;
use crate::name::Name;
use crate::password::PasswordHash;
use crate::record::Change;
use crate::specs::{Password, Put, UserSpec};

impl Broker {
    fn existing_user(&self, name: &[u8]) -> Result<&User, Exception> {
        self.state.users.get(name).ok_or_else(|| missing("user", name))
    }

    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.state.users.values()
    }

    pub fn user(&self, name: &str) -> Option<&User> {
        self.state.users.get(name.as_bytes())
    }

    pub fn put_user(&mut self, spec: &UserSpec) -> Result<Put, Exception> {
        if let Some(Password::Plain(password, _)) = &spec.password {
            self.settings.password_rules.check(password)?;
        }
        self.store_user(spec)
    }

    /// As `put_user`, for one that the configuration defines, whose password need not keep the rules.
    pub(crate) fn store_user(&mut self, spec: &UserSpec) -> Result<Put, Exception> {
        check_name("user", spec.name.as_bytes())?;
        let (current, configured) = (self.user(&spec.name).cloned(), self.settings.password_hashing);
        let put = Put::given(current.is_some());
        let mut user = current.unwrap_or_else(|| User {
            name: spec.name.as_str().into(),
            password: PasswordHash { algorithm: configured, salted: Vec::new() },
            tags: Vec::new(),
            limits: Limits::new(),
            is_unaccepted: false,
        });
        let was_administrator = user.has_tag("administrator");
        update(&mut user.tags, &spec.tags);
        let is_demoted = was_administrator && !user.has_tag("administrator");
        update(&mut user.limits, &spec.limits);
        check_limits(&user.limits, [MAX_CONNECTIONS, MAX_CHANNELS])?;
        match &spec.password {
            Some(Password::Plain(password, algorithm)) => {
                let algorithm = algorithm.unwrap_or(configured);
                user.password = PasswordHash::new(algorithm, self.random.bytes(), password.as_bytes());
            }
            Some(Password::Hashed(hash)) => user.password = hash.clone(),
            None => {}
        }
        self.commit(Change::UserSet(user));
        if is_demoted {
            self.cancel_unpermitted_consumers(spec.name.as_bytes());
        }
        Ok(put)
    }

    /// As `put_user`, for one that must exist.
    pub fn update_user(&mut self, spec: &UserSpec) -> Result<(), Exception> {
        self.existing_user(spec.name.as_bytes())?;
        self.put_user(spec).map(drop)
    }

    /// Lets users that a repair has left log in from other machines again: those named, or else all.
    /// Returns the ones that had not been accepted before.
    pub fn accept_users(&mut self, names: &[String]) -> Result<Vec<Name>, Exception> {
        let named = names.iter().map(|name| self.existing_user(name.as_bytes()));
        let mut users: Vec<_> =
            if names.is_empty() { self.users().collect() } else { named.collect::<Result<_, _>>()? };
        users.retain(|user| user.is_unaccepted);
        let users: Vec<_> =
            users.into_iter().map(|user| User { is_unaccepted: false, ..user.clone() }).collect();
        let accepted = users.iter().map(|user| user.name.clone()).collect();
        users.into_iter().for_each(|user| self.commit(Change::UserSet(user)));
        Ok(accepted)
    }

    /// `None` clears the limit.
    pub fn set_user_limit(&mut self, user: &str, limit: &str, value: Option<i64>) -> Result<(), Exception> {
        let limits = with_limit(self.existing_user(user.as_bytes())?.limits.clone(), limit, value);
        self.update_user(&UserSpec { name: user.into(), limits, ..UserSpec::default() })
    }

    /// Its connections are closed, and its permissions go with it.
    pub fn remove_user(&mut self, name: &str) -> Result<(), Exception> {
        let user = self.existing_user(name.as_bytes())?.name.clone();
        self.commit(Change::UserDeleted(user.clone()));
        self.close_connections_where(
            |connection| connection.user == user,
            &format!("user '{name}' is deleted"),
        );
        Ok(())
    }

    /// In one virtual host, or in all.
    pub fn permissions(&self, vhost: Option<&str>) -> impl Iterator<Item = &Permission> {
        self.vhosts_within(vhost).flat_map(|vhost| vhost.permissions.values())
    }

    /// A user may enter the virtual hosts in which it has one.
    pub fn permission(&self, vhost: &str, user: &str) -> Option<&Permission> {
        self.state.vhost_named(vhost.as_bytes())?.permissions.get(user.as_bytes())
    }

    pub fn put_permission(&mut self, permission: &Permission) -> Result<Put, Exception> {
        self.existing_user(&permission.user)?;
        let old = self.existing_vhost(&permission.vhost)?.permissions.get(&permission.user);
        let (existed, may_read_less) = (old.is_some(), old.is_some_and(|old| old.read != permission.read));
        self.commit(Change::PermissionSet(permission.clone()));
        if may_read_less {
            self.cancel_unpermitted_consumers(&permission.user);
        }
        Ok(Put::given(existed))
    }

    pub fn remove_permission(&mut self, vhost: &str, user: &str) -> Result<(), Exception> {
        self.existing_user(user.as_bytes())?;
        if !self.existing_vhost(vhost.as_bytes())?.permissions.contains_key(user.as_bytes()) {
            return Err(missing("permission for user", user.as_bytes()));
        }
        self.commit(Change::PermissionCleared { vhost: vhost.into(), user: user.into() });
        self.cancel_unpermitted_consumers(user.as_bytes());
        Ok(())
    }

    /// In one virtual host, or in all.
    pub fn topic_permissions(&self, vhost: Option<&str>) -> impl Iterator<Item = &TopicPermission> {
        let by_user = self.vhosts_within(vhost).flat_map(|vhost| vhost.topic_permissions.values());
        by_user.flat_map(|by_exchange| by_exchange.values())
    }

    /// It counts as created if the user had none in that virtual host.
    pub fn put_topic_permission(&mut self, permission: &TopicPermission) -> Result<Put, Exception> {
        check_short("name of the exchange", &permission.exchange)?;
        self.existing_user(&permission.user)?;
        let existed =
            self.existing_vhost(&permission.vhost)?.topic_permissions.contains_key(&permission.user);
        self.commit(Change::TopicPermissionSet(permission.clone()));
        Ok(Put::given(existed))
    }

    /// For one exchange, or for all.
    pub fn remove_topic_permissions(
        &mut self,
        vhost: &str,
        user: &str,
        exchange: Option<&str>,
    ) -> Result<(), Exception> {
        self.existing_user(user.as_bytes())?;
        let held = self.existing_vhost(vhost.as_bytes())?.topic_permissions.get(user.as_bytes());
        let mut exchanges: Vec<_> = held.into_iter().flat_map(|held| held.keys().cloned()).collect();
        exchanges.retain(|name| exchange.is_none_or(|exchange| **name == *exchange.as_bytes()));
        if exchanges.is_empty() {
            return Err(missing("topic permission for user", user.as_bytes()));
        }
        for exchange in exchanges {
            self.commit(Change::TopicPermissionCleared { vhost: vhost.into(), user: user.into(), exchange });
        }
        Ok(())
    }
}
