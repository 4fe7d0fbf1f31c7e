//! Definitions: what an operator declares, in the JSON shapes that exports and single routes share.
//!
//! Each shape converts from what the engine holds, and to what the engine takes. On a single route the
//! path supplies the names, which is why they may be absent.

pub(crate) mod accounts;
mod changed;
mod export;
mod files;
mod import;
mod remarks;
pub(crate) mod settings;
pub(crate) mod topology;
pub(crate) mod webhooks;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::accounts::{Permission, TopicPermission, User, Vhost};
pub(crate) use self::changed::NodeFiles;
pub(crate) use self::export::export;
pub(crate) use self::files::DefinitionFiles;
pub(crate) use self::import::{Importer, Outcome, import};
use self::settings::{GlobalParameter, Parameter, Policy};
use self::topology::{Binding, Exchange, Queue};

/// That of one virtual host has no accounts, and nothing in it names the virtual host.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Document {
    #[serde(flatten, skip_deserializing)]
    origin: Origin,
    #[serde(skip_serializing_if = "String::is_empty")]
    rabbit_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    users: Option<Vec<User>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    vhosts: Option<Vec<Vhost>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permissions: Option<Vec<Permission>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic_permissions: Option<Vec<TopicPermission>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    global_parameters: Option<Vec<GlobalParameter>>,
    parameters: Vec<Parameter>,
    policies: Vec<Policy>,
    queues: Vec<Queue>,
    exchanges: Vec<Exchange>,
    bindings: Vec<Binding>,
    /// The keys that an import does not know.
    #[serde(flatten, skip_serializing)]
    #[schemars(skip)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Origin {
    rabbitmq_version: &'static str,
    product_name: &'static str,
    product_version: &'static str,
    rabbitmq_definition_format: &'static str,
}

impl Document {
    /// Whether it is some other JSON, such as the error that a failed export has left in its file.
    fn is_foreign(&self) -> bool {
        let has_accounts = self.users.is_some()
            || self.vhosts.is_some()
            || self.permissions.is_some()
            || self.topic_permissions.is_some()
            || self.global_parameters.is_some();
        let lengths = [
            self.parameters.len(),
            self.policies.len(),
            self.queues.len(),
            self.exchanges.len(),
            self.bindings.len(),
        ];
        let is_export = !self.rabbit_version.is_empty() || self.others.contains_key("rabbitmq_version");
        !self.others.is_empty() && !is_export && !has_accounts && lengths == [0; 5]
    }

    /// Whether it has that user, or a permission for it.
    fn names_user(&self, name: &str) -> bool {
        (self.users.iter().flatten().map(|it| &it.name))
            .chain(self.permissions.iter().flatten().map(|it| &it.user))
            .chain(self.topic_permissions.iter().flatten().map(|it| &it.user))
            .any(|user| user == name)
    }

    /// RabbitMQ before 3.6 had only MD5, and its exports name no algorithm.
    fn implies_md5(&self) -> bool {
        let mut numbers = self.rabbit_version.split('.');
        numbers.next() == Some("3") && matches!(numbers.next(), Some("0" | "1" | "2" | "3" | "4" | "5"))
    }

    fn vhost_fields(&mut self) -> impl Iterator<Item = &mut String> {
        (self.parameters.iter_mut().map(|it| &mut it.vhost))
            .chain(self.policies.iter_mut().map(|it| &mut it.vhost))
            .chain(self.queues.iter_mut().map(|it| &mut it.vhost))
            .chain(self.exchanges.iter_mut().map(|it| &mut it.vhost))
            .chain(self.bindings.iter_mut().map(|it| &mut it.vhost))
    }
}
