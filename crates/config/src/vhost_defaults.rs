//! The limits, operator policies and users that a virtual host gets when it is created.

use std::collections::BTreeMap;

use crate::duration::parse_duration_ms;
use crate::keys::tag;
use crate::value::Value;
use crate::{InvalidValue, Permissions, Secret};

/// Each by the word of the operator's choice in its keys. An empty pattern matches every name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VhostDefaults {
    /// Only the first that matches counts.
    pub limits: BTreeMap<String, DefaultLimits>,
    pub policies: BTreeMap<String, DefaultPolicy>,
    pub users: BTreeMap<String, DefaultUser>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DefaultLimits {
    pub vhost_pattern: String,
    /// By their names in the API, such as `max-queues`.
    pub limits: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DefaultPolicy {
    pub vhost_pattern: String,
    pub queue_pattern: String,
    pub apply_to: &'static str,
    /// By their policy keys, such as `message-ttl`.
    pub definition: BTreeMap<String, i64>,
}

impl Default for DefaultPolicy {
    fn default() -> Self {
        let (vhost_pattern, definition) = Default::default();
        Self { vhost_pattern, queue_pattern: ".*".into(), apply_to: "all", definition }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DefaultUser {
    pub vhost_pattern: String,
    pub password: Option<Secret>,
    pub tags: Vec<String>,
    pub permissions: Permissions,
}

impl VhostDefaults {
    pub(crate) fn set_limit(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let entry = self.limits.entry(value.name.into()).or_default();
        match value.last_word() {
            "pattern" => entry.vhost_pattern = value.text.into(),
            limit => drop(entry.limits.insert(limit.replace('_', "-"), value.integer(1..=i64::MAX)?)),
        }
        Ok(())
    }

    pub(crate) fn set_policy(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let policy = self.policies.entry(value.name.into()).or_default();
        match value.last_word() {
            "vhost_pattern" => policy.vhost_pattern = value.text.into(),
            "queue_pattern" => policy.queue_pattern = value.text.into(),
            "apply_to" => {
                let kinds = ["all", "queues", "classic_queues", "quorum_queues", "streams", "exchanges"];
                policy.apply_to = value.choice(&kinds.map(|kind| (kind, kind)))?;
            }
            key => {
                let number = match key {
                    "expires" | "message_ttl" => {
                        parse_duration_ms(value.text)?.try_into().unwrap_or(i64::MAX)
                    }
                    "max_length_bytes" => value.size(1..=i64::MAX.unsigned_abs())?,
                    _ => value.integer(1..=i64::MAX)?,
                };
                policy.definition.insert(key.replace('_', "-"), number);
            }
        }
        Ok(())
    }

    pub(crate) fn set_user(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let user = self.users.entry(value.name.into()).or_default();
        match value.last_word() {
            "vhost_pattern" => user.vhost_pattern = value.text.into(),
            "password" => user.password = Some(value.secret()?),
            "tags" => {
                let tags = value.text.split(',').map(str::trim).filter(|name| !name.is_empty());
                user.tags = tags.map(tag).collect();
            }
            "configure" => user.permissions.configure = value.text.into(),
            "write" => user.permissions.write = value.text.into(),
            _ => user.permissions.read = value.text.into(),
        }
        Ok(())
    }
}
