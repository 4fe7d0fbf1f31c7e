//! Policies and parameters. RabbitMQ also shows operator policies, limits and the cluster's name as parameters.

use leveret_connectors::Attempts;
use leveret_engine::Engine;
use leveret_links::{federation, shovel};
use leveret_model::{self as model, ApplyTo, Limits, Pattern, PolicyKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::webhooks;
use crate::listing::listed_by;
use crate::table::Fields;
use crate::{Error, lenient};

pub(crate) const OPERATOR_POLICY: &str = "operator_policy";
pub(crate) const OPERATOR_POLICIES_LOCKED: &str =
    "the configuration lets only the broker's owner change operator policies";
pub(crate) const VHOST_LIMITS: &str = "vhost-limits";
pub(crate) const SHOVEL: &str = shovel::COMPONENT;
pub(crate) const WEBHOOK: &str = leveret_connectors::COMPONENT;
const CLUSTER_NAME: &str = "cluster_name";
const CLUSTER_ID: &str = "internal_cluster_id";

listed_by!(name: Policy, Parameter, GlobalParameter);

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Policy {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vhost: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    pattern: String,
    /// `all`, `exchanges`, `queues`, `classic_queues`, `quorum_queues` or `streams`.
    #[serde(rename = "apply-to")]
    apply_to: Option<String>,
    definition: Fields,
    #[serde(default, deserialize_with = "lenient::scalar")]
    priority: i64,
}

impl From<&model::Policy> for Policy {
    fn from(policy: &model::Policy) -> Self {
        Self {
            vhost: policy.vhost.to_string(),
            name: policy.name.to_string(),
            pattern: policy.pattern.as_str().into(),
            apply_to: Some(policy.apply_to.name().into()),
            definition: Fields(policy.definition.clone()),
            priority: policy.priority,
        }
    }
}

impl Policy {
    pub(super) fn definition(&self) -> &Fields {
        &self.definition
    }

    pub fn compile(&self, kind: PolicyKind) -> Result<model::Policy, Error> {
        let apply_to =
            self.apply_to.as_deref().map_or(Some(ApplyTo::All), ApplyTo::named).ok_or_else(|| {
                Error::bad_request(format_args!(
                    "apply-to must be one of {}",
                    ApplyTo::ALL.map(ApplyTo::name).join(", ")
                ))
            })?;
        Ok(model::Policy {
            vhost: self.vhost.as_str().into(),
            kind,
            name: self.name.as_str().into(),
            pattern: Pattern::new(&self.pattern)?,
            apply_to,
            priority: self.priority,
            definition: self.definition.0.clone(),
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Parameter {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vhost: String,
    #[serde(default)]
    pub component: String,
    #[serde(default)]
    pub name: String,
    value: Value,
    /// Of a webhook. It is not a definition, so an export lacks it.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    status: Option<webhooks::Status>,
}

/// What a parameter stands for.
pub(crate) enum Meaning {
    OperatorPolicy(model::Policy),
    Limits(Limits),
    /// It is refused for this reason. At a start it is skipped, so that the broker still starts.
    Refused(String),
    Plain(model::Parameter),
}

impl Parameter {
    /// As `defined`, with the status of each webhook.
    pub fn all(engine: &Engine, attempts: &Attempts, vhost: Option<&str>) -> Vec<Self> {
        let (mut all, mut statuses) = (Self::defined(engine, vhost), None);
        for webhook in all.iter_mut().filter(|it| it.component == WEBHOOK) {
            let statuses = statuses.get_or_insert_with(|| webhooks::statuses(engine, attempts));
            let status = statuses.remove(&(webhook.vhost.clone(), webhook.name.clone()));
            webhook.status = Some(status.unwrap_or_default());
        }
        all
    }

    /// In one virtual host, or in all.
    pub(super) fn defined(engine: &Engine, vhost: Option<&str>) -> Vec<Self> {
        let policies = engine.catalog().policies(PolicyKind::Operator, vhost).map(|policy| {
            let mut policy = Policy::from(policy);
            let (vhost, name) = (std::mem::take(&mut policy.vhost), std::mem::take(&mut policy.name));
            Self { vhost, component: OPERATOR_POLICY.into(), name, value: json!(policy), status: None }
        });
        let limited = engine.catalog().vhosts().filter(|it| !it.limits.is_empty());
        let limits =
            limited.filter(|it| vhost.is_none_or(|vhost| *it.name == *vhost.as_bytes())).map(|it| Self {
                vhost: it.name.to_string(),
                component: VHOST_LIMITS.into(),
                name: "limits".into(),
                value: json!(it.limits),
                status: None,
            });
        let plain = engine.catalog().parameters(vhost).map(|it| Self {
            vhost: it.vhost.to_string(),
            component: it.component.clone(),
            name: it.name.clone(),
            value: stored(&it.value),
            status: None,
        });
        policies.chain(limits).chain(plain).collect()
    }

    /// A link's URIs lose their logins and their queries, which may hold passwords.
    pub fn without_logins(mut self) -> Self {
        let fields = self.value.as_object_mut().into_iter().flatten();
        for (_, value) in fields.filter(|(key, _)| ["src-uri", "dest-uri", "uri"].contains(&key.as_str())) {
            match value {
                Value::Array(several) => several.iter_mut().for_each(hide_login),
                one => hide_login(one),
            }
        }
        self
    }

    pub fn meaning(&self) -> Result<Meaning, Error> {
        let (vhost, name) = (self.vhost.clone(), self.name.clone());
        Ok(match self.component.as_str() {
            OPERATOR_POLICY => {
                let policy = Policy { vhost, name, ..Policy::deserialize(&self.value)? };
                Meaning::OperatorPolicy(policy.compile(PolicyKind::Operator)?)
            }
            VHOST_LIMITS => Meaning::Limits(lenient::object(&self.value)?),
            SHOVEL if let Err(reason) = shovel::Definition::parse(&self.value) => {
                Meaning::Refused(reason.to_string())
            }
            federation::UPSTREAM | federation::UPSTREAM_SET
                if let Err(reason) = federation::check(&self.component, &self.value) =>
            {
                Meaning::Refused(reason.to_string())
            }
            component => {
                if component == WEBHOOK {
                    let webhook =
                        leveret_connectors::Settings::parse(&self.value).map_err(Error::bad_request)?;
                    if let Err(reason) = webhook.check_secret() {
                        return Ok(Meaning::Refused(reason.to_string()));
                    }
                }
                Meaning::Plain(model::Parameter {
                    vhost: vhost.as_str().into(),
                    component: component.into(),
                    name,
                    value: self.value.to_string(),
                })
            }
        })
    }
}

fn hide_login(uri: &mut Value) {
    if let Some(shown) = uri.as_str().and_then(leveret_links::without_login) {
        *uri = shown.into();
    }
}

/// The engine keeps values as the JSON text that it was given.
fn stored(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct GlobalParameter {
    #[serde(default)]
    pub name: String,
    value: Value,
}

pub(crate) enum GlobalMeaning {
    ClusterName(String),
    /// It belongs to the data directory, and cannot be set.
    ClusterId,
    Plain(String),
}

impl GlobalParameter {
    /// An unnamed single node uses its own name as the cluster's, and that is not listed as a parameter.
    pub fn all(engine: &Engine) -> Vec<Self> {
        let settings = engine.settings();
        let name = Some(engine.catalog().cluster_name())
            .filter(|name| settings.is_clustered || *name != settings.node_name);
        let name = name.map(|name| (CLUSTER_NAME, name.into()));
        let plain = engine.catalog().global_parameters().map(|(name, value)| (name, stored(value)));
        let all = name.into_iter().chain([(CLUSTER_ID, engine.catalog().cluster_id().into())]).chain(plain);
        all.map(|(name, value)| Self { name: name.into(), value }).collect()
    }

    pub fn meaning(&self) -> Result<GlobalMeaning, Error> {
        Ok(match self.name.as_str() {
            CLUSTER_NAME => GlobalMeaning::ClusterName(String::deserialize(&self.value)?),
            CLUSTER_ID => GlobalMeaning::ClusterId,
            _ => GlobalMeaning::Plain(self.value.to_string()),
        })
    }
}
