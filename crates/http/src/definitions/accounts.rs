//! Virtual hosts, users and permissions.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_model::{
    self as model, HashAlgorithm, Limits, Password, PasswordHash, QueueType, UserSpec, VhostDefinition,
    VhostSpec,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::listing::listed_by;
use crate::{Error, lenient};

listed_by!(name: User);
listed_by!(user: Permission, TopicPermission);

/// What is left out stays as it is.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "VhostDefinition")]
pub(crate) struct Vhost {
    pub name: String,
    #[serde(flatten)]
    own: Metadata,
    /// The same again, where exports have it.
    #[serde(deserialize_with = "lenient::object")]
    metadata: Metadata,
    #[serde(deserialize_with = "lenient::optional")]
    tracing: Option<bool>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Metadata {
    description: Option<String>,
    #[serde(deserialize_with = "lenient::tags")]
    tags: Option<Vec<String>>,
    default_queue_type: Option<String>,
    /// An older spelling. Some tools send both.
    #[serde(skip_serializing)]
    defaultqueuetype: Option<String>,
    #[serde(deserialize_with = "lenient::optional")]
    protected_from_deletion: Option<bool>,
}

impl Vhost {
    pub fn new(vhost: &VhostDefinition, default_queue_type: QueueType) -> Self {
        let metadata = Metadata {
            description: Some(vhost.description.clone()),
            tags: Some(vhost.tags.clone()),
            default_queue_type: Some(vhost.default_queue_type.unwrap_or(default_queue_type).name().into()),
            defaultqueuetype: None,
            protected_from_deletion: Some(vhost.protected_from_deletion),
        };
        Self { name: vhost.name.to_string(), own: metadata.clone(), metadata, tracing: Some(vhost.tracing) }
    }

    pub fn spec(self) -> Result<VhostSpec, Error> {
        let Self { name, own, metadata, tracing } = self;
        let queue_type = |kind: String| {
            let reason = || format!("default_queue_type must be classic, quorum or stream, not '{kind}'");
            // RabbitMQ also takes the name of the type's module, such as `rabbit_quorum_queue`.
            let name = kind.strip_prefix("rabbit_").and_then(|it| it.strip_suffix("_queue")).unwrap_or(&kind);
            QueueType::named(name.as_bytes()).ok_or_else(|| Error::bad_request(reason()))
        };
        // RabbitMQ 3 exports the word "undefined" for none.
        let kind = own
            .default_queue_type
            .or(own.defaultqueuetype)
            .or(metadata.default_queue_type)
            .or(metadata.defaultqueuetype)
            .filter(|kind| kind != "undefined");
        Ok(VhostSpec {
            name,
            description: own.description.or(metadata.description),
            tags: own.tags.or(metadata.tags),
            default_queue_type: kind.map(queue_type).transpose()?,
            tracing,
            protected_from_deletion: own.protected_from_deletion.or(metadata.protected_from_deletion),
            limits: None,
        })
    }
}

const ALGORITHMS: [HashAlgorithm; 3] = [HashAlgorithm::Sha256, HashAlgorithm::Sha512, HashAlgorithm::Md5];

fn algorithm_name(algorithm: HashAlgorithm) -> &'static str {
    match algorithm {
        HashAlgorithm::Sha256 => "rabbit_password_hashing_sha256",
        HashAlgorithm::Sha512 => "rabbit_password_hashing_sha512",
        HashAlgorithm::Md5 => "rabbit_password_hashing_md5",
    }
}

#[derive(Deserialize, JsonSchema)]
struct Patterns {
    configure: String,
    write: String,
    read: String,
}

/// Without `password` or `password_hash` it has no password, except in a `PATCH`. Other fields that are
/// left out stay as they are.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct User {
    pub name: String,
    #[serde(skip_serializing, deserialize_with = "lenient::secret")]
    password: Option<String>,
    /// Base64 of a salt of four bytes, and the digest of salt and password. Empty allows no password.
    #[serde(deserialize_with = "lenient::secret")]
    password_hash: Option<String>,
    /// `rabbit_password_hashing_sha256`, or the same with `sha512` or `md5`.
    hashing_algorithm: Option<String>,
    #[serde(deserialize_with = "lenient::tags")]
    tags: Option<Vec<String>>,
    /// The older way to give that tag. It counts only without `tags`.
    #[serde(skip_serializing, deserialize_with = "lenient::optional")]
    administrator: Option<bool>,
    /// By virtual host.
    #[serde(skip_serializing, deserialize_with = "lenient::object")]
    permissions: Option<BTreeMap<String, Patterns>>,
    #[serde(deserialize_with = "lenient::object")]
    limits: Option<Limits>,
    /// Since a repair, it can log in only from the broker's machine.
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    unaccepted: bool,
}

impl From<&model::User> for User {
    fn from(user: &model::User) -> Self {
        Self {
            name: user.name.to_string(),
            password_hash: Some(BASE64_STANDARD.encode(&user.password.salted)),
            hashing_algorithm: Some(algorithm_name(user.password.algorithm).into()),
            tags: Some(user.tags.clone()),
            limits: Some(user.limits.clone()),
            unaccepted: user.is_unaccepted,
            ..Self::default()
        }
    }
}

impl User {
    /// Typed clients send an empty name for none.
    fn algorithm(&self, configured: HashAlgorithm) -> Result<HashAlgorithm, Error> {
        let Some(name) = self.hashing_algorithm.as_deref().filter(|name| !name.is_empty()) else {
            return Ok(configured);
        };
        ALGORITHMS.into_iter().find(|&algorithm| algorithm_name(algorithm) == name).ok_or_else(|| {
            let known = ALGORITHMS.map(algorithm_name).join(", ");
            Error::bad_request(format_args!("hashing_algorithm is '{name}', and not one of {known}"))
        })
    }

    /// For a hash that names no algorithm.
    pub fn assume_md5(&mut self) {
        if self.password_hash.is_some() {
            self.hashing_algorithm.get_or_insert_with(|| algorithm_name(HashAlgorithm::Md5).into());
        }
    }

    /// Leaves out a hash that a plugin has made, and says why.
    pub fn drop_unknown_hash(&mut self) -> Option<Error> {
        let reason = self.algorithm(HashAlgorithm::default()).err()?;
        self.hashing_algorithm = None;
        self.password_hash.take().map(|_| reason)
    }

    pub fn permissions(&self) -> Result<Vec<model::Permission>, Error> {
        let compile = |(vhost, it): (&String, &Patterns)| {
            Ok(model::Permission::new(vhost, &self.name, &it.configure, &it.write, &it.read)?)
        };
        self.permissions.iter().flatten().map(compile).collect()
    }

    /// As in RabbitMQ, a user who is defined without a password loses the old one.
    pub fn replacement(mut self, configured: HashAlgorithm) -> Result<UserSpec, Error> {
        self.password_hash.get_or_insert_default();
        self.update(configured)
    }

    pub fn update(self, configured: HashAlgorithm) -> Result<UserSpec, Error> {
        let algorithm = self.algorithm(configured)?;
        // Typed clients send an empty text for the one that they do not mean.
        let is_given = self.password.is_some() || self.password_hash.is_some();
        let [plain, hash] = [self.password, self.password_hash].map(Option::unwrap_or_default);
        let password = match (plain.is_empty(), hash.is_empty()) {
            (false, false) => return Err(Error::bad_request("give password or password_hash, not both")),
            (false, true) => Password::Plain(plain, Some(algorithm)),
            (true, _) => {
                let salted = BASE64_STANDARD
                    .decode(hash)
                    .map_err(|_| Error::bad_request("password_hash is not base64"))?;
                Password::Hashed(PasswordHash { algorithm, salted })
            }
        };
        Ok(UserSpec {
            name: self.name,
            password: is_given.then_some(password),
            tags: self
                .tags
                .or(self.administrator.map(|is| Vec::from_iter(is.then(|| "administrator".into())))),
            limits: self.limits,
        })
    }
}

/// Regular expressions for the names of queues and exchanges.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct Permission {
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub vhost: String,
    configure: String,
    write: String,
    read: String,
}

impl From<&model::Permission> for Permission {
    fn from(model::Permission { vhost, user, configure, write, read }: &model::Permission) -> Self {
        let [configure, write, read] = [configure, write, read].map(|pattern| pattern.as_str().into());
        Self { user: user.to_string(), vhost: vhost.to_string(), configure, write, read }
    }
}

impl Permission {
    /// What an external user may expect to be allowed in a virtual host, if it may use that at all.
    pub fn of_external(authorization: &model::Authorization, vhost: &str) -> Option<Self> {
        use model::Access::{Configure, Read, Write};
        (authorization.decide_vhost(vhost.into(), None) == model::Decision::Allowed).then(|| {
            let [configure, write, read] =
                [Configure, Write, Read].map(|it| authorization.likely_names(it, vhost.as_bytes()));
            Self { user: authorization.user().name.to_string(), vhost: vhost.into(), configure, write, read }
        })
    }

    pub fn compile(&self) -> Result<model::Permission, Error> {
        Ok(model::Permission::new(&self.vhost, &self.user, &self.configure, &self.write, &self.read)?)
    }
}

/// Regular expressions for the routing keys at a topic exchange.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct TopicPermission {
    #[serde(default)]
    pub user: String,
    #[serde(default)]
    pub vhost: String,
    exchange: String,
    write: String,
    read: String,
}

impl From<&model::TopicPermission> for TopicPermission {
    fn from(permission: &model::TopicPermission) -> Self {
        Self {
            user: permission.user.to_string(),
            vhost: permission.vhost.to_string(),
            exchange: permission.exchange.to_string(),
            write: permission.write.as_str().into(),
            read: permission.read.as_str().into(),
        }
    }
}

impl TopicPermission {
    pub fn compile(&self) -> Result<model::TopicPermission, Error> {
        Ok(model::TopicPermission::new(&self.vhost, &self.user, &self.exchange, &self.write, &self.read)?)
    }
}
