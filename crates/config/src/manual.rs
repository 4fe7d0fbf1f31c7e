//! Checks `docs/configuration.md` against the tables of keys and variables.

use std::collections::BTreeSet;

use crate::keys::Rule;
use crate::lookup::{ROWS, expand};
use crate::{Config, environment, load};

const MANUAL: &str = include_str!("../../../docs/configuration.md");

fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The first two cells of each row, in the tables whose first heading is `heading`.
fn rows(heading: &str) -> Vec<(&'static str, &'static str)> {
    let tables = MANUAL.split("\n\n").filter(|block| block.starts_with(&format!("| {heading} |")));
    let cells = tables.flat_map(|table| table.lines().skip(2)).map(|row| row.split('|').collect::<Vec<_>>());
    cells.map(|cells| (cells[1].trim(), cells[2].trim())).collect()
}

/// The manual gives TLS options once, under `ssl_options`. Likewise socket options, and the keys of WebSockets.
/// It gives the keys of OAuth 2 without the name of a resource server or a provider, where they can do without.
fn as_documented(pattern: &str) -> String {
    for named in ["oauth_resource_servers.*.", "resource_servers.*.", "oauth_providers.*."] {
        let unnamed = pattern.replace(named, "");
        if unnamed != pattern && ROWS.iter().any(|row| row.pattern == unnamed) {
            return as_documented(&unnamed);
        }
    }
    let after = |prefixes: &str| {
        expand(prefixes).iter().find_map(|prefix| pattern.strip_prefix(prefix)?.strip_prefix('.'))
    };
    let is_about_listener = |option: &&str| ["port", "ip", "listener", "backlog"].contains(option);
    if let Some(option) = after("TLS").filter(|option| !is_about_listener(option)) {
        format!("ssl_options.{option}")
    } else if let Some(option) = after("BACKEND") {
        format!("auth_ldap.ssl_options.{option}")
    } else if let Some(option) = after("SOCKET") {
        format!("tcp_listen_options.{option}")
    } else if let Some(option) =
        after("WEB").filter(|option| !["port", "ws_frame", "use_http_auth"].contains(option))
    {
        format!("web_mqtt.{option}")
    } else {
        pattern.into()
    }
}

#[test]
fn lists_exactly_the_honoured_keys() {
    let documented: BTreeSet<_> =
        rows("Key").iter().flat_map(|(keys, _)| code_spans(keys)).map(String::from).collect();
    let honoured = ROWS.iter().filter(|row| matches!(row.rule, Rule::Honoured(_) | Rule::Password(_)));
    assert_eq!(documented, honoured.map(|row| as_documented(&row.pattern)).collect());
}

#[test]
fn lists_every_refused_key() {
    let documented: Vec<_> = rows("Setting").iter().flat_map(|(keys, _)| code_spans(keys)).collect();
    for row in ROWS.iter().filter(|row| matches!(row.rule, Rule::Refused(_) | Rule::Required(..))) {
        let key = as_documented(&row.pattern);
        assert!(documented.iter().any(|prefix| key.starts_with(prefix)), "{key}");
    }
}

#[test]
fn lists_exactly_the_environment_variables() {
    let documented: BTreeSet<_> = rows("Variable")
        .iter()
        .flat_map(|(ours, theirs)| code_spans(ours).chain(code_spans(theirs)))
        .collect();
    let names = environment::SETTINGS.iter().map(|(names, _)| *names);
    let names = names.chain([
        environment::CONFIG_FILE,
        environment::CONFIG_FILES,
        environment::CONFIG_DIR,
        environment::CONF_ENV_FILE,
        environment::DATA_VOLUME,
        environment::NODE_NAME,
        environment::USE_LONG_NAME,
        environment::DIST_PORT,
        environment::ERLANG_COOKIE,
        environment::ENABLED_PLUGINS,
        environment::ENABLED_PLUGINS_FILE,
    ]);
    assert_eq!(documented, names.flatten().copied().collect());
}

#[test]
fn stated_defaults_change_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut checked = 0;
    for (keys, default) in rows("Key") {
        let Some(default) = default.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')) else {
            continue;
        };
        // These keys ask for a listener, or open one to other machines, whatever their values.
        let asks = |key: &str| key.ends_with(".ssl.ip") || key.starts_with("prometheus.tcp.");
        for key in code_spans(keys).filter(|key| !asks(key)) {
            std::fs::write(&file, format!("{} = {default}", key.replace('*', "1"))).unwrap();
            assert_eq!(load(Some(file.path()), &|_| None).unwrap().config, Config::default(), "{key}");
            checked += 1;
        }
    }
    assert!(checked > 30);
}
