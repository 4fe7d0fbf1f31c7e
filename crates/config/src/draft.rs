//! A configuration while it is read. Settings that depend on each other wait here until all are known,
//! so that the order of the lines does not matter.

use crate::auth::AuthDraft;
use crate::cluster::ClusterDraft;
use crate::config::GUEST;
use crate::environment::Environment;
use crate::http::MetricsDraft;
use crate::ldap::LdapDraft;
use crate::listeners::Listeners;
use crate::oauth2::OAuth2Draft;
use crate::password_rules::PasswordRulesDraft;
use crate::protocols::AnonymousDraft;
use crate::single_sign_on::SingleSignOnDraft;
use crate::value::Value;
use crate::{
    AuthMechanism, CertificateLogin, ClientCertificates, Config, Error, InvalidValue, Level, Limit, Loaded,
    SanType,
};

#[derive(Default)]
pub(crate) struct Draft {
    pub config: Config,
    pub ldap: LdapDraft,
    pub listeners: Listeners,
    pub anonymous: AnonymousDraft,
    pub auth: AuthDraft,
    pub cluster: ClusterDraft,
    pub metrics: MetricsDraft,
    pub oauth2: OAuth2Draft,
    pub single_sign_on: SingleSignOnDraft,
    pub password_rules: PasswordRulesDraft,
    /// Whether a key or a variable names the data directory.
    pub has_data_dir: bool,
    pub ranch_connection_max: Option<u32>,
    pub memory_high_watermark: LimitDraft,
    pub disk_free_limit: LimitDraft,
    /// The type and the index of an alternative name, for a login and for an MQTT client id.
    pub login_san: (SanType, usize),
    pub client_id_san: (SanType, usize),
    pub no_loopback_users: bool,
    pub default_user_tags: Option<Vec<String>>,
    pub console_level: Option<Level>,
    pub default_level: Option<Level>,
    pub file_level: Option<Level>,
    pub console_json: Option<bool>,
    pub file_json: Option<bool>,
    mechanisms: Vec<ListedMechanism>,
    warnings: Vec<String>,
}

#[derive(Default)]
pub(crate) struct LimitDraft {
    pub relative: Option<f64>,
    pub absolute: Option<u64>,
}

impl LimitDraft {
    fn finish(self, key: &str, limit: &mut Limit, warnings: &mut Vec<String>) {
        if self.absolute.is_some() && self.relative.is_some() {
            warnings.push(format!("{key}.relative: ignored, because {key}.absolute is set too"));
        }
        *limit = self.absolute.map(Limit::Absolute).or(self.relative.map(Limit::Relative)).unwrap_or(*limit);
    }
}

struct ListedMechanism {
    position: String,
    place: String,
    /// `None` for one that only RabbitMQ has.
    mechanism: Option<AuthMechanism>,
}

impl Draft {
    pub fn warn(&mut self, place: &str, remark: &str) {
        self.warnings.push(format!("{place}: {remark}"));
    }

    pub fn list_mechanism(&mut self, value: &Value) -> Result<(), InvalidValue> {
        let mechanism = value.choice(&[
            ("PLAIN", Some(AuthMechanism::Plain)),
            ("AMQPLAIN", Some(AuthMechanism::AmqPlain)),
            ("EXTERNAL", Some(AuthMechanism::External)),
            ("ANONYMOUS", Some(AuthMechanism::Anonymous)),
            ("RABBIT-CR-DEMO", None),
        ])?;
        if mechanism.is_none() {
            self.warn(value.place, "ignored: Leveret does not offer this mechanism");
        }
        self.mechanisms.push(ListedMechanism {
            position: value.name.into(),
            place: value.place.into(),
            mechanism,
        });
        Ok(())
    }

    pub fn finish(mut self, environment: Environment) -> Result<Loaded, Error> {
        let (config, warnings) = (&mut self.config, &mut self.warnings);
        self.metrics.has_listener = self.listeners.has_metrics_listener();
        self.metrics.finish(&mut config.metrics);
        self.listeners.finish(config)?;
        config.ldap = self.ldap.finish(&config.backend_tls.ldap)?;
        config.connection_max = config.connection_max.into_iter().chain(self.ranch_connection_max).min();
        config.anonymous_login = self.anonymous.finish();
        let cluster_port = self.cluster.listener.map(|it| it.port());
        config.later_pods = self.cluster.formation.later_pods(cluster_port, environment).unwrap_or_default();
        config.cluster = self.cluster.finish(environment, warnings)?;
        config.node_host = crate::formation::given_host(environment);
        config.auth = self.auth.finish(warnings)?;
        finish_mechanisms(self.mechanisms, config, warnings)?;
        self.memory_high_watermark.finish(
            "vm_memory_high_watermark",
            &mut config.memory_high_watermark,
            warnings,
        );
        self.disk_free_limit.finish("disk_free_limit", &mut config.disk_free_limit, warnings);
        for (part, chosen) in [
            (Some(&mut config.certificate_login), self.login_san),
            (config.mqtt.certificate_client_id.as_mut(), self.client_id_san),
        ] {
            if let Some(CertificateLogin::SubjectAlternativeName { san_type, index }) = part {
                (*san_type, *index) = chosen;
            }
        }
        if self.no_loopback_users {
            config.loopback_users.clear();
            config.confines_default_password = false;
        }
        config.guest_from_local_networks &= !config.users_with_loopback_rule.iter().any(|name| name == GUEST);
        self.oauth2.finish(&mut config.oauth2, &config.backend_tls.oauth2)?;
        config.single_sign_on = self.single_sign_on.finish(config)?;
        config.password_rules = self.password_rules.finish()?;
        if let Some(tags) = self.default_user_tags {
            config.default_user_tags = tags;
        }
        if config.default_user != GUEST && config.definitions_path.is_some() {
            warnings.push("default_user: ignored, because the definitions to load have the users".into());
        } else if config.default_user != GUEST && config.default_pass.expose() == GUEST {
            warnings.push(
                "default_user has the password that everyone knows: set default_pass, and if the user exists \
                 already, run `leveret ctl change_password`"
                    .into(),
            );
        }
        config.log.level = self.console_level.or(self.default_level).or(self.file_level).unwrap_or_default();
        config.log.json = self.console_json.or(self.file_json).unwrap_or_default();
        Ok(Loaded { config: self.config, warnings: self.warnings })
    }
}

fn finish_mechanisms(
    mut listed: Vec<ListedMechanism>,
    config: &mut Config,
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    listed.sort_by_cached_key(|each| (each.position.parse::<u64>().ok(), each.position.clone()));
    let Some(first) = listed.first() else { return Ok(()) };
    let verifies =
        config.messaging_tls().any(|each| each.tls.client_certificates != ClientCertificates::NotRequested);
    config.auth_mechanisms.clear();
    for ListedMechanism { place, mechanism, .. } in &listed {
        let Some(mechanism) = mechanism.filter(|each| !config.auth_mechanisms.contains(each)) else {
            continue;
        };
        if mechanism == AuthMechanism::External && !verifies {
            warnings.push(format!(
                "{place}: EXTERNAL needs a TLS listener with ssl_options.verify = verify_peer"
            ));
        }
        config.auth_mechanisms.push(mechanism);
    }
    if config.auth_mechanisms.iter().all(|each| *each == AuthMechanism::Anonymous) {
        return Err(Error::new(
            &first.place,
            "no client could log in with AMQP 0-9-1: list PLAIN, AMQPLAIN or EXTERNAL",
        ));
    }
    Ok(())
}
