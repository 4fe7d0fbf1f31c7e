//! A client of the HTTP API.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use super::{Broker, TIMEOUT, wait_until};

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

pub fn fetch(method: &str, url: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
    let settings = Agent::config_builder().proxy(None).http_status_as_error(false);
    let request = Request::builder().method(method).uri(url);
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let agent = settings.timeout_global(Some(TIMEOUT)).build().new_agent();
    let (head, mut body) = agent.run(request.body(body).unwrap()).unwrap().into_parts();
    Answer { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The body of a success, or null.
    #[track_caller]
    pub fn json(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        if self.text.is_empty() { Value::Null } else { serde_json::from_str(&self.text).unwrap() }
    }

    #[track_caller]
    pub fn refuses(self, status: u16, words: &str) {
        assert!(self.status == status && self.text.contains(words), "{self:?}");
    }
}

/// Paths are below `/api/`.
pub struct Api {
    base: String,
    login: String,
}

impl Broker {
    pub fn api(&self) -> Api {
        Api { base: format!("http://{}/api/", self.address("HTTP")), login: "guest:guest".into() }
    }

    /// Without a login, and from the root of the HTTP port.
    pub fn fetch(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        fetch(method, &format!("http://{}{path}", self.address("HTTP")), headers, body.as_bytes())
    }
}

impl Api {
    /// A null body is none.
    pub fn send(&self, method: &str, path: &str, body: Value) -> Answer {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.send_bytes(method, path, &[], body.as_bytes())
    }

    pub fn send_bytes(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> Answer {
        let login = format!("Basic {}", BASE64_STANDARD.encode(&self.login));
        let headers = [headers, &[("authorization", &login)]].concat();
        fetch(method, &format!("{}{path}", self.base), &headers, body)
    }

    pub fn ask(&self, method: &str, path: &str) -> Answer {
        self.send(method, path, Value::Null)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.ask("GET", path).json()
    }

    /// Adds a user who may read what matches `read`, and write and configure all.
    pub fn add_user(&self, name: &str, tag: &str, read: &str) -> Self {
        self.send("PUT", &format!("users/{name}"), json!({"password": "pass", "tags": tag})).json();
        let permission = json!({"configure": ".*", "write": ".*", "read": read});
        self.send("PUT", &format!("permissions/%2F/{name}"), permission).json();
        Self { base: self.base.clone(), login: format!("{name}:pass") }
    }

    #[track_caller]
    pub fn declare(&self, queue: &str, arguments: Value) {
        self.send("PUT", &format!("queues/%2F/{queue}"), json!({"arguments": arguments})).json();
    }

    /// A persistent message, whose body is its id.
    #[track_caller]
    pub fn publish(&self, queue: &str, id: &str) {
        assert!(self.route("amq.default", queue, id, json!({"message_id": id, "delivery_mode": 2})));
    }

    #[track_caller]
    pub fn route(&self, exchange: &str, routing_key: &str, payload: &str, properties: Value) -> bool {
        let message = json!({"routing_key": routing_key, "payload": payload, "properties": properties});
        self.send("POST", &format!("exchanges/%2F/{exchange}/publish"), message).json()["routed"] == true
    }

    /// Gets the next messages, and answers them as `ackmode` says.
    #[track_caller]
    pub fn take(&self, queue: &str, count: usize, ackmode: &str) {
        let wanted = json!({"count": count, "ackmode": ackmode});
        let taken = self.send("POST", &format!("queues/%2F/{queue}/get"), wanted).json();
        assert_eq!(taken.as_array().unwrap().len(), count);
    }

    /// In any state.
    #[track_caller]
    pub fn wait_for_messages(&self, queue: &str, count: u64) {
        wait_until(&format!("{queue} has {count} messages"), || {
            let answer = self.ask("GET", &format!("queues/%2F/{queue}"));
            answer.status == 200 && answer.json()["messages"] == count
        });
    }
}

/// One field of each object in a list.
#[track_caller]
pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// Asserts that `actual` has at least the fields of `expected`.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(name), Some(value), "{name} of {actual}");
    }
}
