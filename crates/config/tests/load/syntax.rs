use proptest::prelude::*;

use crate::{assert_has, config, error, load_with, loaded};

const CLEAN: &str = "default_vhost = Café 東京\nheartbeat = 7\nlog.console.level = debug\n";

#[test]
fn files_as_people_save_them_give_the_same_result() {
    let utf16 = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants: [Vec<u8>; _] = [
        utf16,
        format!("\u{feff}{CLEAN}\u{feff}{CLEAN}").into(),
        CLEAN.replace('\n', "\r\n").into(),
        CLEAN.replace('\n', "\r").into(),
        CLEAN.replace(" = ", "=").trim_end().into(),
        CLEAN.replace(" = ", "\t=\u{a0}").replace('\n', " \n\n\t").into(),
        CLEAN.replace('\n', " # it's a = comment\n").into(),
        CLEAN.replace("= ", "= '").replace('\n', "'# comment\n").into(),
        CLEAN.replace("= ", "= \"").replace('\n', "\"\n").into(),
        CLEAN.replace("log.console.level = debug", "Log.CONSOLE.level = Debug").into(),
        [b"# Latin-1: caf\xe9\n", CLEAN.as_bytes()].concat(),
    ];
    assert_eq!(config(CLEAN).default_vhost, "Café 東京");
    for variant in variants {
        assert_eq!(config(&variant), config(CLEAN), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn a_line_that_cannot_be_read_is_named_with_the_cause() {
    assert_has(&error(b"\r\ndefault_vhost = caf\xe9"), "line 2: this is not UTF-8");
    assert_has(&error("default_vhost = “shop”"), "typographic quotes");
    assert_has(&error("default_vhost = shop\u{200b}"), "invisible");
    for line in ["heartbeat: 7", "[section]", "a..b = 1", "= 1"] {
        assert_has(&error(line), "expected `key = value`");
    }
    for terms in ["%% Advanced\n[].", "[\n{rabbit, []}].", "[{rabbit, [{heartbeat, 7}]}]."] {
        assert_has(&error(terms), "Erlang terms");
    }
}

#[test]
fn a_password_keeps_its_special_characters_or_gives_a_warning() {
    assert_eq!(config("default_pass = ' a#b\"= '").default_pass.expose(), " a#b\"= ");
    assert_eq!(config("default_pass = it's=$(").default_pass.expose(), "it's=$(");
    let cut = loaded("default_pass = a#b");
    assert_eq!(cut.config.default_pass.expose(), "a");
    assert_has(&cut.warnings[0], "ends at the #");
    assert_has(&loaded("default_pass = \"a\"").warnings[0], "double quotes");
}

#[test]
fn quotes_around_part_of_a_value_stay() {
    let headers = config("management.csp.policy = 'self' data: 'none'").http_headers;
    assert_eq!(headers, [("content-security-policy", "'self' data: 'none'".to_owned())]);
}

#[test]
fn the_last_of_a_repeated_key_counts() {
    let read = loaded("listeners.tcp.default = 1\nListeners.TCP.Default = 2");
    assert_eq!(read.config.amqp_listeners, [crate::address("[::]:2")]);
    assert_eq!(
        read.warnings,
        ["DIR/a.conf, line 1: listeners.tcp.default: ignored: it is set again in DIR/a.conf, line 2"]
    );
}

proptest! {
    #[test]
    fn any_line_is_read_or_refused_with_its_number(
        key in "frame_max|disk_free_limit\\.absolute|listeners\\.tcp\\.é|default_pass|ssl_options\\.\\PC|\\PC{0,9}",
        value in "[0-9.:#'\"$()\\[\\] GiBé\\\\]{0,12}|\\PC{0,12}",
    ) {
        if let Err(message) = load_with(format!("{key}={value}"), &[]) {
            prop_assert!(message.starts_with("DIR/a.conf, line 1: "), "{message}");
        }
    }
}
