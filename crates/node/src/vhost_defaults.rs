//! Compiles and checks what the configuration gives to new virtual hosts.

use leveret_config::{DefaultLimits, DefaultPolicy, DefaultUser, Permissions};
use leveret_engine::VhostDefaults;
use leveret_model::{ApplyTo, Password, Pattern, Permission, Policy, PolicyKind, TableBuf, UserSpec, Value};

use crate::Error;

pub(crate) fn compile(configured: &leveret_config::VhostDefaults) -> Result<VhostDefaults, Error> {
    let mut defaults = VhostDefaults::default();
    for (name, DefaultLimits { vhost_pattern, limits }) in &configured.limits {
        let vhosts = Pattern::new(vhost_pattern).map_err(fault_in("default_limits.vhosts", name))?;
        defaults.add_limits(vhosts, limits.clone());
    }
    // A policy whose keys were all ignored is none.
    for (name, policy) in configured.policies.iter().filter(|(_, policy)| !policy.definition.is_empty()) {
        add_policy(&mut defaults, name, policy).map_err(fault_in("default_policies.operator", name))?;
    }
    for (name, user) in &configured.users {
        add_user(&mut defaults, name, user).map_err(fault_in("default_users", name))?;
    }
    Ok(defaults)
}

fn fault_in(key: &'static str, name: &str) -> impl FnOnce(leveret_model::Error) -> Error {
    move |refusal| Error::Setting { key, cause: format!("{name}: {}", refusal.reason) }
}

fn add_policy(
    defaults: &mut VhostDefaults,
    name: &str,
    given: &DefaultPolicy,
) -> Result<(), leveret_model::Error> {
    let mut definition = TableBuf::default();
    given.definition.iter().for_each(|(key, &number)| definition.push(key, Value::Integer(number)));
    let policy = Policy {
        vhost: Default::default(),
        kind: PolicyKind::Operator,
        name: name.into(),
        pattern: Pattern::new(&given.queue_pattern)?,
        apply_to: ApplyTo::named(given.apply_to).expect("the configuration takes only the known words"),
        priority: 0,
        definition: definition.as_table().into(),
    };
    defaults.add_policy(Pattern::new(&given.vhost_pattern)?, policy)
}

fn add_user(
    defaults: &mut VhostDefaults,
    name: &str,
    given: &DefaultUser,
) -> Result<(), leveret_model::Error> {
    let password = given.password.as_ref().map(|secret| Password::Plain(secret.expose().into(), None));
    let user =
        UserSpec { name: name.into(), password, tags: Some(given.tags.clone()), ..UserSpec::default() };
    let Permissions { configure, write, read } = &given.permissions;
    defaults.add_user(
        Pattern::new(&given.vhost_pattern)?,
        user,
        Permission::new("", name, configure, write, read)?,
    );
    Ok(())
}
