//! The virtual host of an MQTT client whose user name names none, by RabbitMQ's global parameters.

use leveret_model::Name;

use crate::catalog::Catalog;
use crate::runtime::Context;
use crate::session::connection::{Connection, Endpoint};

/// From the subjects of certificates to virtual hosts. It counts only for a login by certificate.
const BY_CERTIFICATE: &str = "mqtt_default_vhosts";
const BY_PORT: &str = "mqtt_port_to_vhost_mapping";

pub(in crate::session) fn default_for(catalog: &Catalog, cx: &Context, connection: &Connection) -> Name {
    let look_up = |parameter: &str, key: &str| {
        let json = catalog.global_parameters().get(parameter)?;
        cx.meter.add_each(json.len());
        Some(Name::from(serde_json::from_str::<serde_json::Value>(json).ok()?.get(key)?.as_str()?))
    };
    let tls = connection.details.tls.as_ref().filter(|_| connection.details.has_certificate_login);
    let by_certificate = tls.and_then(|tls| look_up(BY_CERTIFICATE, tls.peer_subject.as_ref()?));
    let by_port = || match connection.endpoint {
        Endpoint::Network { local, .. } => look_up(BY_PORT, &local.port().to_string()),
        Endpoint::Local(_) => None,
    };
    by_certificate.or_else(by_port).unwrap_or_else(|| cx.settings.mqtt.vhost.as_str().into())
}
