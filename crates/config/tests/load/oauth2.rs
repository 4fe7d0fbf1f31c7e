use crate::{assert_has, config, error};

const BACKEND: &str = "auth_backends.1 = oauth2\nauth_oauth2.resource_server_id = mq\nauth_oauth2.issuer = https://id.example\n";

#[test]
fn a_resource_server_inherits_what_it_does_not_set() {
    let settings = config(format!(
        "{BACKEND}auth_oauth2.preferred_username_claims.10 = email\nauth_oauth2.preferred_username_claims.2 = upn\n\
         auth_oauth2.scope_aliases.Admin = a b\nauth_oauth2.scope_aliases.admin = c\n\
         auth_oauth2.resource_servers.1.id = prod\nauth_oauth2.resource_servers.1.oauth_provider_id = other\n\
         auth_oauth2.resource_servers.dev.scope_prefix = ''\n\
         auth_oauth2.resource_servers.dev.scope_aliases.1.alias = api://x\n\
         auth_oauth2.resource_servers.dev.scope_aliases.1.scope = d\n\
         auth_oauth2.oauth_providers.other.signing_keys.k1 = $(DIR)/some.pem\n\
         auth_oauth2.oauth_providers.other.https.verify = verify_none"
    ))
    .oauth2;
    let [prod, dev, root] = &settings.resource_servers[..] else { panic!("{settings:?}") };
    assert_eq!([&prod.scope_prefix, &dev.scope_prefix, &root.scope_prefix], ["prod.", "", "mq."]);
    assert_eq!(prod.preferred_username_claims, ["upn", "email"]);
    assert_eq!(Vec::from_iter(prod.scope_aliases.keys()), ["Admin", "admin"]);
    assert_eq!(Vec::from_iter(dev.scope_aliases.keys()), ["api://x"]);
    assert_eq!([prod.provider, dev.provider, root.provider], [0, 1, 1]);
    assert_eq!(Vec::from_iter(settings.providers.iter().map(|it| it.tls.verify_peer)), [false, true]);
}

#[test]
fn the_console_offers_each_resource_server_that_has_a_client() {
    let sign_on = config(format!(
        "{BACKEND}auth_oauth2.resource_servers.1.id = prod\nauth_oauth2.resource_servers.2.id = hidden\n\
         management.oauth_enabled = true\nmanagement.oauth_client_id = ui\n\
         management.oauth_resource_servers.a.id = prod\nmanagement.oauth_resource_servers.a.oauth_client_id = own\n\
         management.oauth_resource_servers.hidden.disabled = true"
    ))
    .single_sign_on
    .unwrap();
    let offered = sign_on.options.iter().map(|it| (&*it.resource_server, &*it.client.as_ref().unwrap().id));
    assert_eq!(Vec::from_iter(offered), [("prod", "own"), ("mq", "ui")]);
    assert!(!sign_on.allows_passwords);
}

#[test]
fn a_setting_that_cannot_be_honoured_stops_the_start() {
    let console = "management.oauth_enabled = true\nmanagement.oauth_client_id = ui\nmanagement.oauth_";
    for (lines, cause) in [
        ("auth_oauth2.jwks_uri = http://id.example/keys", "an https URL"),
        ("auth_oauth2.algorithms.1 = none", "one of: RS256"),
        ("auth_oauth2.introspection_client_id = x", "unknown"),
        ("auth_oauth2.default_oauth_provider = absent", "set auth_oauth2.oauth_providers.absent.issuer"),
        ("auth_oauth2.oauth_providers.a.https.crl_check = peer", "Remove the line"),
        ("auth_oauth2.resource_servers.1.id = mq", "two resource servers"),
        ("auth_oauth2.scope_aliases.1.alias = a", "needs both"),
        ("management.oauth_enabled = true", "nobody could sign on"),
        (&format!("{console}response_type = token"), "accepted: code"),
        (&format!("{console}provider_url = http://id.example"), "must be an https URL"),
        (&format!("{console}resource_servers.typo.disabled = true"), "no resource server"),
    ] {
        assert_has(&error(format!("{BACKEND}{lines}")), cause);
    }
}
