//! The limits, operator policies and users that a virtual host gets when it is created.

use leveret_model::{Error, Limits, Pattern, Permission, Policy, UserSpec};

use super::policy;

/// Each entry has the pattern of the virtual hosts that it is for.
#[derive(Clone, Default)]
pub struct VhostDefaults {
    limits: Vec<(Pattern, Limits)>,
    policies: Vec<(Pattern, Policy)>,
    users: Vec<(Pattern, (UserSpec, Permission))>,
}

fn matching<'a, T>(entries: &'a [(Pattern, T)], vhost: &str) -> impl Iterator<Item = &'a T> {
    entries.iter().filter(move |(pattern, _)| pattern.matches(vhost.as_bytes())).map(|(_, entry)| entry)
}

impl VhostDefaults {
    /// Only the first that matches counts.
    pub fn add_limits(&mut self, vhosts: Pattern, limits: Limits) {
        self.limits.push((vhosts, limits));
    }

    /// The policy is checked here, so that creating a virtual host cannot fail on it.
    pub fn add_policy(&mut self, vhosts: Pattern, policy: Policy) -> Result<(), Error> {
        policy::check(policy.definition.table(), |_| false)?;
        self.policies.push((vhosts, policy));
        Ok(())
    }

    pub fn add_user(&mut self, vhosts: Pattern, user: UserSpec, permission: Permission) {
        self.users.push((vhosts, (user, permission)));
    }

    pub(crate) fn limits_of(&self, vhost: &str) -> Limits {
        matching(&self.limits, vhost).next().cloned().unwrap_or_default()
    }

    pub(crate) fn policies_of(&self, vhost: &str) -> Vec<Policy> {
        matching(&self.policies, vhost)
            .map(|policy| Policy { vhost: vhost.into(), ..policy.clone() })
            .collect()
    }

    pub(crate) fn users_of(&self, vhost: &str) -> Vec<(UserSpec, Permission)> {
        let users = matching(&self.users, vhost).cloned();
        users.map(|(user, permission)| (user, Permission { vhost: vhost.into(), ..permission })).collect()
    }
}
