//! An `advanced.config`, with its LDAP queries.

use std::fs;
use std::sync::LazyLock;

use leveret_config::{Config, Error, load};
use tempfile::TempDir;

const SECRET: &str = "hunter2 is secret";

static DIRECTORY: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    // A byte-order mark counts only at the start, and a TLS option could name any file of this machine.
    if text.starts_with('\u{feff}') || text.contains("file") {
        return;
    }
    match (read(&text), read(&format!("% \"{{\n{text}"))) {
        (Ok(config), with_comment) => assert_eq!(Ok(config), with_comment),
        (Err(error), with_comment) => {
            let is_only_a_password =
                text.matches(SECRET).eq(text.matches(&format!("\"{SECRET}\"")).map(|_| SECRET));
            let is_in_a_name = text.contains('\'') || text.contains("${");
            assert!(!error.to_string().contains(SECRET) || !is_only_a_password || is_in_a_name, "{error}");
            assert!(with_comment.is_err());
        }
    }
}

fn read(text: &str) -> Result<Config, Error> {
    let file = DIRECTORY.path().join("advanced.config");
    // A file that is overwritten is flushed when it is closed, on ext4, and a new one is not.
    _ = fs::remove_file(&file);
    fs::write(&file, text).unwrap();
    let environment =
        |name: &str| (name == "RABBITMQ_ADVANCED_CONFIG_FILE").then(|| file.display().to_string());
    load(None, &environment).map(|loaded| loaded.config)
}

pub fn seeds() -> Vec<Vec<u8>> {
    let sections = [
        &format!(
            r#"{{servers, ["a", <<"b"/utf8>>]}}, {{port, 389}}, {{other_bind, {{"cn=a", "{SECRET}"}}}}"#
        ),
        r#"{use_ssl, true}, {ssl_options, [{versions, ['tlsv1.2']}, {depth, 2}]}, % why
        {user_dn_pattern, "é\303\251\x41\x{20ac}\^a\s" "${username}"}"#,
        r#"{resource_access_query, {for, [{permission, read, {'not', {in_group, "cn=${vhost}", "member"}}},
        {name, <<"q">>, {'or', [{match, {string, "${name}"}, {attribute, "${user_dn}", "mail"}}]}}]}}"#,
        r#"{group_lookup_base, "dc=x"}, {tag_queries, [{a, {in_group_nested, "cn=a", "member", subtree}}]},
        {anon_auth, #{a => -1.5}}"#,
    ];
    let files = sections.map(|entries| format!("[{{rabbitmq_auth_backend_ldap, [{entries}]}}].\n"));
    files.map(|file| read(&file).map(|_| file.into()).unwrap()).into()
}
