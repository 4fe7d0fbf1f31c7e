//! Logins that a cookie stands for.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::{Answer, Broker, assert_has};

const QUEUE: &str = "/api/queues/%2F/orders";

fn log_in(broker: &Broker, user: &str, password: &str, headers: &[(&str, &str)]) -> Answer {
    let credentials = json!({"username": user, "password": password});
    broker.fetch("POST", "/api/session", headers, &credentials.to_string())
}

struct Browser<'a> {
    broker: &'a Broker,
    cookie: String,
    token: String,
}

impl<'a> Browser<'a> {
    fn new(broker: &'a Broker, user: &str, password: &str) -> Self {
        let answer = log_in(broker, user, password, &[]);
        let cookie = answer.header("set-cookie").unwrap().split(';').next().unwrap().into();
        Self { broker, cookie, token: answer.json()["csrf_token"].as_str().unwrap().into() }
    }

    fn ask_with(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Answer {
        let cookies = format!("other=1; {}", self.cookie);
        self.broker.fetch(method, path, &[headers, &[("cookie", &cookies)]].concat(), "")
    }

    fn ask(&self, method: &str, path: &str) -> Answer {
        self.ask_with(method, path, &[("x-csrf-token", &self.token)])
    }
}

/// A challenge would make a browser put up its own login box.
#[track_caller]
fn refuses_quietly(answer: Answer, kind: &str) {
    assert_eq!(answer.header("www-authenticate"), None);
    answer.refuses(401, kind);
}

#[test]
fn the_cookie_is_kept_from_scripts_other_sites_and_plain_http() {
    let broker = Broker::start();
    let address = broker.address("HTTP");
    for (scheme, attributes) in
        [("http", " HttpOnly; SameSite=Strict"), ("https", " HttpOnly; SameSite=Strict; Secure")]
    {
        let answer = log_in(&broker, "guest", "guest", &[("origin", &format!("{scheme}://{address}"))]);
        let (pair, found) = answer.header("set-cookie").unwrap().split_once(';').unwrap();
        let (name, secret) = pair.split_once('=').unwrap();
        assert_eq!((name, found), (&*format!("leveret_session_{}", address.port()), attributes));
        assert!(!answer.text.contains(secret) && !broker.log().contains(secret));
        assert_has(&answer.json(), json!({"name": "guest", "tags": ["administrator"]}));
    }
}

#[test]
fn a_change_needs_the_cookie_the_token_and_the_same_site() {
    let broker = Broker::start();
    let [browser, other] = [(); 2].map(|()| Browser::new(&broker, "guest", "guest"));
    let token = ("x-csrf-token", &*browser.token);
    assert_eq!(browser.ask_with("GET", "/api/whoami", &[]).status, 401);
    refuses_quietly(browser.ask_with("GET", "/api/session", &[]), "no_session");
    refuses_quietly(broker.fetch("GET", "/api/whoami", &[token], ""), "no_session");
    let resumed = browser.ask_with("GET", "/api/session", &[("x-csrf-token", "unknown")]);
    assert_eq!(resumed.json()["csrf_token"], browser.token);

    for wrong in ["", &other.token] {
        browser.ask_with("PUT", QUEUE, &[("x-csrf-token", wrong)]).refuses(403, "X-CSRF-Token");
    }
    for site in [("sec-fetch-site", "cross-site"), ("sec-fetch-site", "same-site"), ("origin", "null")] {
        browser.ask_with("PUT", QUEUE, &[token, site]).refuses(403, "another site");
        browser.ask_with("DELETE", "/api/session", &[token, site]).refuses(403, "another site");
        log_in(&broker, "guest", "guest", &[site]).refuses(403, "another site");
    }
    assert_eq!(browser.ask_with("PUT", QUEUE, &[token, ("sec-fetch-site", "same-origin")]).status, 201);

    let farewell = browser.ask("DELETE", "/api/session");
    assert!(farewell.header("set-cookie").unwrap().contains("Max-Age=0"), "{farewell:?}");
    refuses_quietly(browser.ask("GET", QUEUE), "no_session");
    assert_eq!(other.ask("GET", QUEUE).status, 200);
}

#[test]
fn a_change_to_the_user_holds_at_once() {
    let broker = Broker::start();
    let api = broker.api();
    let change = |user| api.send("PATCH", "control/users/ada", user).json();
    api.add_user("ada", "administrator", ".*");
    let browser = Browser::new(&broker, "ada", "pass");
    assert_eq!(browser.ask("GET", "/api/users").status, 200);
    change(json!({"tags": "management"}));
    refuses_quietly(browser.ask("GET", "/api/users"), "not_authorised");
    assert_eq!(browser.ask("GET", "/api/session").json()["tags"], json!(["management"]));
    change(json!({"tags": ""}));
    refuses_quietly(browser.ask("GET", "/api/session"), "not_authorised");
    refuses_quietly(log_in(&broker, "ada", "pass", &[]), "not_authorised");

    change(json!({"tags": "management", "password": "new"}));
    refuses_quietly(browser.ask("GET", "/api/whoami"), "no_session");
    let browser = Browser::new(&broker, "ada", "new");
    api.ask("DELETE", "users/ada").json();
    refuses_quietly(browser.ask("GET", "/api/whoami"), "no_session");
    api.send("PUT", "users/ada", json!({"tags": "management", "password": "new"})).json();
    refuses_quietly(browser.ask("GET", "/api/whoami"), "no_session");
}

#[test]
fn a_session_does_not_come_back_with_its_deleted_user() {
    let broker = Broker::start();
    let api = broker.api();
    api.add_user("ada", "management", ".*");
    let (browser, backup) = (Browser::new(&broker, "ada", "pass"), api.get("definitions"));
    api.ask("DELETE", "users/ada").json();
    api.send("POST", "definitions", backup).json();
    refuses_quietly(browser.ask("GET", "/api/whoami"), "no_session");
}

#[test]
fn a_request_whose_body_comes_late_does_not_outlast_its_users_rights() {
    const BODY: &str = r#"{"password": "mine", "tags": "administrator"}"#;
    let broker = Broker::start();
    for change in ["set_user_tags ada management", "change_password ada other", "delete_user ada"] {
        broker.api().add_user("ada", "administrator", ".*");
        let mut socket = TcpStream::connect(broker.address("HTTP")).unwrap();
        let (login, length) = (BASE64_STANDARD.encode("ada:pass"), BODY.len());
        let headers =
            format!("authorization: Basic {login}\r\ncontent-length: {length}\r\nexpect: 100-continue");
        write!(socket, "PUT /api/users/spare HTTP/1.1\r\nhost: localhost\r\n{headers}\r\n\r\n").unwrap();
        let mut lines = BufReader::new(socket.try_clone().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "HTTP/1.1 100 Continue");

        broker.says(change);
        socket.write_all(BODY.as_bytes()).unwrap();
        assert_eq!(lines.nth(1).unwrap(), "HTTP/1.1 401 Unauthorized", "{change}");
    }
    assert_eq!(broker.api().ask("GET", "users/spare").status, 404);
}

#[test]
fn bad_logins_are_refused_and_soon_limited() {
    let broker = Broker::start();
    refuses_quietly(log_in(&broker, "guest", "wrong", &[]), "no_session");
    refuses_quietly(log_in(&broker, &"n".repeat(300), "", &[]), "no_session");
    broker.fetch("POST", "/api/session", &[], "").refuses(400, "JSON");
    assert_eq!(log_in(&broker, "guest", &"p".repeat(16 << 10), &[]).status, 413);
    assert!((0..1000).any(|_| log_in(&broker, "guest", "wrong", &[]).status == 429));
}
