//! The backend against servers that misbehave. `conformance/logins` has it against a real one.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use leveret_model::{Access, Credentials, DestinationKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::ber::{self, ENUMERATED, INTEGER, OCTETS, Reader, SEQUENCE, SET, element, number};
use super::*;

const BIND: u8 = 0x60;
const PASSWORD: &str = "hunter2";
const ONE_SERVER: &str = "auth_ldap.servers.1 = 127.0.0.1";

/// A request's id and its tag.
#[derive(Clone, Copy)]
struct Asked(u32, u8);

impl Asked {
    fn message(self, tag: u8, contents: &[u8]) -> Vec<u8> {
        element(SEQUENCE, &[number(INTEGER, self.0), element(tag, contents)].concat())
    }

    fn outcome(self, code: u32, detail: &str) -> Vec<u8> {
        let contents = [number(ENUMERATED, code), element(OCTETS, b""), element(OCTETS, detail.as_bytes())];
        self.message(if self.1 == 0x63 { 0x65 } else { self.1 + 1 }, &contents.concat())
    }

    fn entry(self, name: &str, attribute: &str) -> Vec<u8> {
        let values = [element(OCTETS, attribute.as_bytes()), element(SET, &element(OCTETS, b"x"))].concat();
        let attributes = element(SEQUENCE, &element(SEQUENCE, &values));
        self.message(0x64, &[element(OCTETS, name.as_bytes()), attributes].concat())
    }

    /// Any bind succeeds, and any search finds one entry.
    fn agree(self) -> Vec<u8> {
        [if self.1 == BIND { Vec::new() } else { self.entry("cn=a", "mail") }, self.outcome(0, "")].concat()
    }
}

struct Server {
    port: u16,
    connections: Arc<AtomicUsize>,
}

impl Server {
    /// It closes a connection when `answer` gives `None`.
    async fn at(
        address: (&str, u16),
        answer: impl Fn(Asked) -> Option<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        let (listener, answer) = (TcpListener::bind(address).await.unwrap(), Arc::new(answer));
        let server = Self { port: listener.local_addr().unwrap().port(), connections: Arc::default() };
        let connections = Arc::clone(&server.connections);
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                connections.fetch_add(1, Ordering::Relaxed);
                let answer = Arc::clone(&answer);
                tokio::spawn(async move {
                    while let Some(bytes) = read_request(&mut socket).await.ok().and_then(&*answer) {
                        _ = socket.write_all(&bytes).await;
                    }
                });
            }
        });
        server
    }

    async fn new(answer: impl Fn(Asked) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::at(("127.0.0.1", 0), move |asked| Some(answer(asked))).await
    }

    fn backend(&self, lines: &[&str]) -> LdapBackend {
        self.try_backend(lines).unwrap()
    }

    fn try_backend(&self, lines: &[&str]) -> Result<LdapBackend, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{ONE_SERVER}\nauth_ldap.port = {}\n{}", self.port, lines.join("\n")))
            .unwrap();
        LdapBackend::new(&leveret_config::load(Some(file.path()), &|_| None).unwrap().config)
    }

    fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }
}

async fn read_request(socket: &mut TcpStream) -> io::Result<Asked> {
    let [_, first] = socket.read_u16().await?.to_be_bytes();
    let mut further = vec![0; ber::further_length_bytes(first).map_err(|_| io::ErrorKind::InvalidData)?];
    socket.read_exact(&mut further).await?;
    let mut contents = vec![0; ber::length(first, &further)];
    socket.read_exact(&mut contents).await?;
    let mut message = Reader(&contents);
    let id = message.number(INTEGER).map_err(|_| io::ErrorKind::InvalidData)?;
    Ok(Asked(id, message.any().unwrap().0))
}

async fn log_in_as(
    backend: &LdapBackend,
    user: &str,
    password: &str,
) -> Result<ExternalUser, BackendRefusal> {
    let (credentials, peer) = (Credentials::Password(password.into()), Ipv4Addr::LOCALHOST.into());
    backend
        .authenticate(&LoginAttempt { user: user.into(), credentials, peer, vhost: None, client_id: None })
        .await
}

async fn log_in(backend: &LdapBackend) -> Result<ExternalUser, BackendRefusal> {
    log_in_as(backend, "ann", PASSWORD).await
}

async fn outage(backend: &LdapBackend) -> String {
    match log_in(backend).await {
        Err(BackendRefusal::Unavailable(cause)) if !cause.contains(PASSWORD) => cause,
        other => panic!("{other:?}"),
    }
}

async fn may_read(server: &Server, query: &str, user: &str, queue: &[u8]) -> Result<bool, String> {
    let query = format!("auth_ldap.queries.resource_access = {query}");
    let backend = server.backend(&[&query, "auth_ldap.group_lookup_base = dc=x"]);
    let user = log_in_as(&backend, user, PASSWORD).await.unwrap();
    let Rights::Asked(session) = &user.rights else { panic!("the user may do anything") };
    let subject =
        Subject::Resource { access: Access::Read, kind: DestinationKind::Queue, name: queue.into() };
    backend.permits(&user, session, &Question { vhost: "/".into(), client_id: None, subject }).await
}

#[tokio::test]
async fn nonsense_refuses_the_login_with_its_cause() {
    type Answer = fn(Asked) -> Vec<u8>;
    let answers: [(Answer, &str); 9] = [
        (|_| b"HTTP/1.1 400 Bad Request\r\n\r\n".into(), "not valid LDAP"),
        (|_| b"\x30\x84\xff\xff\xff\xff".into(), "over 1 MiB"),
        (|_| b"\x30\x00".into(), "not valid LDAP"),
        (|asked| asked.message(0x61, b"\x0a\x00"), "not valid LDAP"),
        (|asked| Asked(asked.0 + 1, BIND).outcome(0, ""), "not valid LDAP"),
        (|asked| Asked(asked.0, 0x63).outcome(0, ""), "not valid LDAP"),
        (|asked| asked.message(0x73, &[0; 1000]).repeat(1100), "over 1 MiB"),
        (|_| Asked(0, 0x77).outcome(52, ""), "closed the connection"),
        (|asked| asked.outcome(80, "I dislike hunter2"), "code 80"),
    ];
    for (answer, cause) in answers {
        let found = outage(&Server::new(answer).await.backend(&[])).await;
        assert!(found.contains(cause), "{found}");
    }
}

#[tokio::test]
async fn answers_with_a_byte_changed_never_panic() {
    let random = parking_lot::Mutex::new(fastrand::Rng::with_seed(0));
    let server = Server::new(move |asked| {
        let (mut answer, mut random) = (asked.agree(), random.lock());
        let at = random.usize(..answer.len() * 3);
        answer.get_mut(at).into_iter().for_each(|byte| *byte = random.u8(..));
        // These end a message whose length has grown.
        if at < answer.len() { [answer, vec![0xff; 256]].concat() } else { answer }
    });
    let lookup = "auth_ldap.dn_lookup_attribute = uid\nauth_ldap.dn_lookup_base = dc=x";
    let tags = r#"auth_ldap.queries.tags = [{a, {match, "x", {attribute, "${user_dn}", "mail"}}}]"#;
    let backend = server.await.backend(&[lookup, tags, "auth_ldap.timeout = 200"]);
    let mut admitted = 0;
    for _ in 0..300 {
        admitted += usize::from(log_in(&backend).await.is_ok());
    }
    assert!((1..300).contains(&admitted), "{admitted}");
}

#[tokio::test]
async fn a_server_that_hangs_is_passed_over_and_then_tried_last() {
    let silent = Server::new(|_| Vec::new()).await;
    assert!(outage(&silent.backend(&["auth_ldap.timeout = 50"])).await.contains("no answer within 50 ms"));

    let silent = Server::new(|_| Vec::new()).await;
    let second = Server::at(("127.0.0.2", silent.port), |asked| Some(asked.agree())).await;
    let backend = silent.backend(&["auth_ldap.servers.2 = 127.0.0.2", "auth_ldap.idle_timeout = 0"]);
    assert!(log_in(&backend).await.is_ok() && log_in(&backend).await.is_ok());
    assert_eq!((silent.connections(), second.connections()), (1, 2));
}

#[tokio::test]
async fn connections_are_bounded_and_one_that_was_closed_is_replaced() {
    let server = Server::new(Asked::agree).await;
    let backend = Arc::new(server.backend(&["auth_ldap.connection_pool_size = 3"]));
    let logins = (0..50).map(|_| Arc::clone(&backend)).map(|backend| async move { log_in(&backend).await });
    assert!(logins.collect::<JoinSet<_>>().join_all().await.iter().all(Result::is_ok));
    assert!(server.connections() <= 3);

    let closing = Server::at(("127.0.0.1", 0), |asked| (asked.0 == 1).then(|| asked.agree())).await;
    let backend = closing.backend(&[]);
    assert!(log_in(&backend).await.is_ok() && log_in(&backend).await.is_ok());
    assert_eq!(closing.connections(), 2);
}

#[tokio::test]
async fn no_password_is_sent_unless_starttls_has_succeeded() {
    for (code, cause) in [(2, "no StartTLS"), (0, "TLS failed")] {
        // A bind's success follows in the same packet, as if it had come under TLS.
        let server =
            Server::new(move |asked| [asked.outcome(code, ""), Asked(2, BIND).agree()].concat()).await;
        let backend =
            server.backend(&["auth_ldap.use_starttls = true", "auth_ldap.ssl_options.verify = verify_none"]);
        assert!(outage(&backend).await.contains(cause));
    }
}

#[tokio::test]
async fn what_a_server_would_take_for_anonymous_or_for_another_name_is_never_sent() {
    let server = Server::new(Asked::agree).await;
    let backend = server.backend(&[]);
    for (user, password) in [("ann", ""), ("ann", "\0x"), ("", "x"), (" ann", "x"), ("ann\0x", "x")] {
        assert!(matches!(log_in_as(&backend, user, password).await, Err(BackendRefusal::Unknown(_))));
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn a_certificate_needs_an_entry_and_somebody_to_look_for_it() {
    let (credentials, peer) = (Credentials::Certificate, Ipv4Addr::LOCALHOST.into());
    let attempt = LoginAttempt { user: "cn=ann".into(), credentials, peer, vhost: None, client_id: None };
    let (full, empty) = (Server::new(Asked::agree).await, Server::new(|asked| asked.outcome(32, "")).await);
    let anonymous = "auth_ldap.other_bind = anon";
    for (server, line, is_admitted) in
        [(&full, anonymous, true), (&empty, anonymous, false), (&full, "", false)]
    {
        assert_eq!(server.backend(&[line]).authenticate(&attempt).await.is_ok(), is_admitted);
    }
}

#[tokio::test]
async fn a_name_in_a_pattern_is_text() {
    let server = Server::new(Asked::agree).await;
    let own = r#"{match, "${name}", "^${username}-"}"#;
    for (user, queue, is_allowed) in
        [("a.n", "a.n-q", true), ("a.n", "ann-q", false), (".*|", "ann-q", false)]
    {
        assert_eq!(may_read(&server, own, user, queue.as_bytes()).await, Ok(is_allowed), "{user}");
    }
    assert_eq!(may_read(&server, r#"{equals, "${username}", "${name}"}"#, "${name}", b"q").await, Ok(false));
    assert_eq!(
        may_read(&server, r#"{equals, "${ad_user}", "${name}"}"#, "CORP\\ann", b"ann").await,
        Ok(true)
    );
    assert_eq!(
        may_read(&server, r#"{equals, "${ad_user}", "${name}"}"#, "ann", b"${ad_user}").await,
        Ok(false)
    );
    let broken = server.try_backend(&[r#"auth_ldap.queries.vhost_access = {match, "${vhost}", "(a"}"#]);
    assert!(broken.err().unwrap().contains("invalid regular expression"));
}

#[tokio::test]
async fn not_never_turns_a_failure_into_a_permission() {
    let failing = |code| Server::new(move |asked| asked.outcome(if asked.1 == BIND { 0 } else { code }, ""));
    let tests = [
        r#"{in_group, "cn=banned"}"#,
        r#"{in_group_nested, "cn=banned"}"#,
        r#"{exists, "cn=banned"}"#,
        r#"{equals, {attribute, "${user_dn}", "ou"}, "banned"}"#,
        r#"{'or', [{in_group, "cn=banned"}, {constant, false}]}"#,
    ];
    for test in tests.map(|test| format!("{{'not', {test}}}")) {
        assert_eq!(may_read(&failing(50).await, &test, "ann", b"q").await, Ok(false), "{test}");
        assert!(may_read(&failing(3).await, &test, "ann", b"q").await.unwrap_err().contains("code 3"));
        if test.contains("in_group") {
            assert_eq!(may_read(&failing(32).await, &test, "ann", b"q").await, Ok(false), "{test}");
        }
    }
    let partial =
        Server::new(|asked| [asked.entry("cn=a", "ou;range=0-1499"), asked.outcome(0, "")].concat()).await;
    assert!(may_read(&partial, tests[3], "ann", b"q").await.unwrap_err().contains("more values"));
}

#[tokio::test]
async fn groups_without_end_are_given_up() {
    let next = AtomicUsize::new(0);
    let server = Server::new(move |asked| {
        let group = || asked.entry(&format!("cn={}", next.fetch_add(1, Ordering::Relaxed)), "cn");
        std::iter::repeat_with(group).take(100).chain([asked.outcome(0, "")]).flatten().collect()
    });
    let cause = may_read(&server.await, r#"{in_group_nested, "cn=a"}"#, "ann", b"q").await.unwrap_err();
    assert!(cause.contains("over 2048 groups"), "{cause}");
}

#[tokio::test]
async fn the_password_is_kept_only_if_queries_will_need_it() {
    let server = Server::new(Asked::agree).await;
    let searching = r#"auth_ldap.queries.vhost_access = {exists, "ou=${vhost}"}"#;
    for (lines, is_kept) in [
        ([searching, ""], true),
        ([searching, "auth_ldap.other_bind = anon"], false),
        ([r#"auth_ldap.queries.vhost_access = {equals, "${vhost}", "a"}"#, ""], false),
    ] {
        let rights = log_in(&server.backend(&lines)).await.unwrap().rights;
        assert_eq!(matches!(rights, Rights::Asked(BackendSession { password: Some(_), .. })), is_kept);
    }
}
