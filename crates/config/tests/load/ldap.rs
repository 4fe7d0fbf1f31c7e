//! The keys of LDAP and its queries, in `rabbitmq.conf` and in `advanced.config`.

use leveret_config::ldap::{Bind, Part, Query, Security, Template, Variable};
use leveret_config::{Loaded, Secret, ServerName};

use crate::{Folder, assert_has, config, error};

fn advanced(lines: &str, entries: &str) -> Result<Loaded, String> {
    let terms = format!("%% Ours\n[{{rabbit, []}},\n{{rabbitmq_auth_backend_ldap, [\n{entries}\n]}}].\n");
    Folder::new().with("rabbitmq.conf", lines).with("advanced.config", terms).load(Some("rabbitmq.conf"), &[])
}

#[test]
fn servers_go_by_their_numbers_and_ldaps_has_its_own_port() {
    let ldap =
        config("auth_ldap.servers.10 = ::1\nauth_ldap.servers.9 = a.test\nauth_ldap.use_ssl = true").ldap;
    assert_eq!(
        (ldap.servers, ldap.port, ldap.security),
        (vec!["a.test".into(), "::1".into()], 636, Security::Tls)
    );
}

#[test]
fn both_files_say_the_same() {
    let query = r#"{for, [{permission, configure, {in_group_nested, "cn=a#b,dc=x", "uniqueMember", one_level}}, % why
        {name, <<"q">>, {'or', [{match, "${name}", {attribute, "${user_dn}", "mail"}}, {'not', {constant, true}}]}}]}"#;
    let lines = format!(
        "auth_ldap.servers.1 = a.test\nauth_ldap.use_starttls = true\nauth_ldap.connection_pool_size = 3\n\
        auth_ldap.ssl_options.sni = b.test\nauth_ldap.ssl_options.versions.1 = tlsv1.3\n\
        auth_ldap.other_bind.user_dn = cn=é\nauth_ldap.other_bind.password = a\"b\nauth_ldap.dn_lookup_bind = anon\n\
        auth_ldap.dn_lookup_attribute = uid\nauth_ldap.dn_lookup_base = dc=x\n\
        auth_ldap.queries.resource_access = '''\n{query}.\n  ''' # end\n\
        auth_ldap.queries.tags = [{{management, {{'and', []}}}}]"
    );
    let entries = format!(
        r#"{{servers, ["a." "test"]}}, {{use_starttls, true}}, {{pool_size, 3}}, {{anon_auth, false}},
        {{ssl_options, [{{server_name_indication, "b.test"}}, {{versions, ['tlsv1.3']}}]}},
        {{other_bind, {{"cn=\303\251", <<"a\"b"/utf8>>}}}}, {{dn_lookup_bind, anon}}, {{user_bind_pattern, none}},
        {{dn_lookup_attribute, "\x75\x{{69}}d"}}, {{dn_lookup_base, "dc=x"}}, {{resource_access_query, {query}}},
        {{tag_queries, [{{management, {{'and', []}}}}]}}"#
    );
    let config = config(lines);
    assert_eq!(config.ldap.queries.all().count(), 7);
    assert_eq!(config.backend_tls.ldap.server_name, ServerName::Named("b.test".into()));
    // Only that one is read from a directory of RabbitMQ's, where `enabled_plugins` would be.
    let from_terms = advanced("", &entries).unwrap().config;
    assert_eq!(leveret_config::Config { plugins: config.plugins.clone(), ..from_terms }, config);
}

#[test]
fn an_entry_replaces_all_of_its_keys_and_takes_no_variables() {
    let lines =
        "auth_ldap.servers.1 = a\nauth_ldap.servers.2 = b\nauth_ldap.other_bind = anon\nauth_ldap.port = 1";
    let Loaded { config, warnings } =
        advanced(lines, r#"{servers, ["c"]}, {other_bind, {"d", "$(DIR)"}}"#).unwrap();
    assert_eq!((config.ldap.servers, config.ldap.port), (vec!["c".into()], 1));
    assert_eq!(config.ldap.other_bind, Bind::Account { dn: "d".into(), password: Secret::new("$(DIR)") });
    assert_has(
        &warnings[1],
        "line 2: auth_ldap.servers.2: ignored: it is set again in DIR/advanced.config, line 4",
    );
}

#[test]
fn an_entry_that_is_not_honoured_is_named_and_its_value_is_not() {
    for (entries, cause) in [
        (
            r#"{port, 1},{secret, #{a => "hunter2"}}"#,
            "line 4: rabbitmq_auth_backend_ldap.secret: Leveret does not",
        ),
        (r#"{use_ssl, true}, {ssl_options, [{pinned_key, "hunter2"}]}"#, "auth_ldap.ssl_options.pinned_key"),
        (r#"{ssl_options, [{verify_fun, {a, "hunter2"}}]}"#, "cannot honour verify_fun"),
        (r#"{other_bind, {"a", {encrypted, <<"hunter2">>}}}"#, "cannot decrypt"),
        (r#"{other_bind, "hunter2"}"#, "as_user"),
        (r#"{other_bind, {"a", "hunter2}}"#, "line 4: a quote is not closed"),
        ("{port, 1}, {port, 2}", "port is set twice"),
        ("{port, 1},", "line 5: expected an atom"),
        ("{tag_queries, [\n{a, {constant, 1}}]}", "line 4: auth_ldap.queries.tags: in line 2 of the query"),
    ] {
        let error = advanced("", entries).unwrap_err();
        assert_has(&error, cause);
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_query_that_could_not_work_stops_the_start() {
    let deep = format!("{}{{constant, true}}{}", "{'not', ".repeat(5000), "}".repeat(5000));
    for (query, cause) in [
        (r#"{in_groups, "cn=a"}"#, "expected {constant, Bool}"),
        (r#"{in_group, "cn=a", "member", subtree}"#, "expected {constant, Bool}"),
        (r#"{'not', "true"}"#, "expected {constant, Bool}"),
        (r#"{equals, "a", {constant, true}}"#, "expected a string"),
        (r#"{exists, "ou=${vhosts}"}"#, "no variable `vhosts`"),
        (r#"{exists, "ou=${name}"}"#, "no variable `name`"),
        (r#"{for, [{vhost, "a", {constant, true}}]}"#, "expected a binary"),
        (r#"{in_group_nested, "cn=a"}"#, "group_lookup_base"),
        ("{constant, true}. {constant, false}.", "nothing after the term"),
        ("'''\n{constant, true}", "never closed"),
        (&deep, "nested over"),
    ] {
        assert_has(&error(format!("auth_ldap.queries.vhost_access = {query}")), cause);
    }
}

#[test]
fn settings_that_are_incomplete_or_unsafe_stop_the_start() {
    for (lines, cause) in [
        ("auth_ldap.servers.1 = ldaps://a.test", "a host's name"),
        ("auth_ldap.use_ssl = true\nauth_ldap.use_starttls = true", "cannot be combined"),
        ("auth_ldap.ssl_options.cacertfile = $(DIR)/some.pem", "would not be encrypted"),
        ("auth_ldap.user_dn_pattern = cn=ann", "${username}"),
        ("auth_ldap.dn_lookup_attribute = uid", "dn_lookup_base"),
        ("auth_ldap.other_bind.user_dn = cn=a", "both user_dn and password"),
        ("auth_ldap.queries.login_from_elsewhere = {constant, false}", "unknown"),
    ] {
        assert_has(&error(lines), cause);
    }
}

#[test]
fn a_template_is_split_at_its_variables() {
    let queries =
        config(r#"auth_ldap.queries.topic_access = {exists, "a$${variable_map.client_id}"}"#).ldap.queries;
    let parts = vec![Part::Text("a$".into()), Part::Variable(Variable::ClientId)];
    assert_eq!(queries.topic_access, Some(Query::Exists(Template(parts))));
}
