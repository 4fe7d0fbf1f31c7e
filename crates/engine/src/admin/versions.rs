//! The versions of definitions. They follow from the values and the data directory's salt, so nothing is stored for
//! them, and they hold across a restart and a change of leader.

use leveret_model::{Limits, Version, Versioned};
use minicbor::Encode;

use crate::runtime::Context;
use crate::state::State;

/// Sets these hashes apart from the others that the salt keys.
const VERSIONS: u64 = u64::from_le_bytes(*b"versions");

fn hash(cx: &Context, values: impl Encode<()>) -> Version {
    let bytes = minicbor::to_vec(values).expect("a vector takes any number of bytes");
    Version(cx.storage.salt.hash(VERSIONS, &bytes).0)
}

/// `None` if the object does not exist.
pub(crate) fn version_of(state: &State, cx: &Context, object: &Versioned) -> Option<Version> {
    let vhost_named = |name: &str| state.catalog.vhost_named(name.as_bytes());
    let user_named = |name: &str| state.catalog.users().get(name.as_bytes());
    let of_limits = |limits: &Limits| (!limits.is_empty()).then(|| hash(cx, limits));
    Some(match object {
        Versioned::Vhost(name) => hash(cx, vhost_named(name)?.definition()),
        Versioned::VhostLimits(name) => of_limits(&vhost_named(name)?.definition().limits)?,
        Versioned::User(name) => hash(cx, user_named(name)?),
        Versioned::UserLimits(name) => of_limits(&user_named(name)?.limits)?,
        Versioned::Permission { vhost, user } => {
            hash(cx, vhost_named(vhost)?.permissions().get(user.as_bytes())?)
        }
        Versioned::TopicPermissions { vhost, user } => {
            hash(cx, vhost_named(vhost)?.topic_permissions().get(user.as_bytes())?)
        }
        Versioned::Policy { kind, vhost, name } => {
            hash(cx, vhost_named(vhost)?.policies().get(&(*kind, name.as_str().into()))?)
        }
        Versioned::Parameter { vhost, component, name } => {
            hash(cx, vhost_named(vhost)?.parameters().get(&(component.clone(), name.clone()))?)
        }
        Versioned::Queue { vhost, name } => {
            let id = vhost_named(vhost)?.queue(name.as_bytes())?;
            hash(cx, (id, &state.queues[id].definition().overrides))
        }
        Versioned::Exchange { vhost, name } => hash(cx, vhost_named(vhost)?.exchange(name.as_bytes())?),
    })
}
