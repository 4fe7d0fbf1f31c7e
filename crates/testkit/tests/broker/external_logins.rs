//! Users whom a backend lets in. Each test plays the backends itself.

use leveret_amqp091::LongString;
use leveret_engine::{BackendCall, LoginOrder, PendingLogin};
use leveret_model::{
    Access, Admission, BackendSession, ChainRefusal, Decision, ExternalUser, Password, Question, Rights,
    Scope, Subject, Time, UserSpec, Wildcard, WildcardPart,
};

use crate::harness::*;

fn start() -> Node {
    Node::with(Settings { login_order: LoginOrder::InternalFirst, ..Settings::default() })
}

fn app() -> Login<'static> {
    Login { user: "app", password: "token", ..Login::default() }
}

fn user(name: &str, expires_at: Option<Time>, rights: Rights) -> ExternalUser {
    let backend = (!matches!(rights, Rights::Internal)).then(|| "ldap".into());
    ExternalUser { backend, ..ExternalUser::new(name.into(), Vec::new(), expires_at, rights) }
}

/// In every virtual host, without routing keys.
fn scopes(granted: &[(Access, &str)]) -> Rights {
    let scope = |&(access, name): &(Access, &str)| {
        let name = Wildcard(vec![WildcardPart::Text(name.into())]);
        Scope { access, vhost: Wildcard::everything(), name, routing_key: None }
    };
    Rights::Scopes(granted.iter().map(scope).collect())
}

fn asked() -> Rights {
    Rights::Asked(BackendSession::default())
}

fn pending_logins(node: &Node) -> Vec<PendingLogin> {
    let login = |call| if let BackendCall::Login(login) = call { login } else { panic!("{call:?}") };
    node.act(|broker| broker.backends().take_calls()).into_iter().map(login).collect()
}

fn conclude(node: &Node, outcome: Result<Admission, ChainRefusal>) {
    let [login] = &pending_logins(node)[..] else { panic!("one login should wait") };
    node.call(|broker| broker.backends().login_checked(login, outcome));
}

/// Answers until nothing is asked any more, and returns how many questions that took.
fn answer(node: &Node, decide: impl Fn(&Question) -> Decision) -> usize {
    let mut count = 0;
    while let Some(call) = node.act(|broker| broker.backends().take_calls()).pop() {
        let BackendCall::Questions(asked) = call else { panic!("{call:?}") };
        let decisions: Vec<_> = asked.questions.iter().map(&decide).collect();
        count += decisions.len();
        node.call(|broker| broker.backends().answered(asked, decisions));
    }
    count
}

fn allow(node: &Node) -> usize {
    answer(node, |_| Decision::Allowed)
}

fn try_as(node: &Node, login: Login<'_>, outcome: Result<Admission, ChainRefusal>) -> Result<Client, u16> {
    let client = node.accept(login.peer);
    client.begin_login(login);
    conclude(node, outcome);
    client.end_login_after(login, || _ = allow(node)).map_err(|(code, _)| code)
}

fn log_in(node: &Node, user: ExternalUser) -> Client {
    try_as(node, app(), Ok(Admission::External(user))).unwrap()
}

fn renew(node: &Node, client: &Client, user: ExternalUser) {
    client.on(0).send(ConnectionUpdateSecret { new_secret: LongString(b"new"), reason: b"" });
    conclude(node, Ok(Admission::External(user)));
}

fn closed_with(client: &Client) -> u16 {
    client.reply().refusal().expect("it should be closed").0
}

#[test]
fn a_login_that_waits_holds_up_nobody_and_ends_with_the_handshake_timeout() {
    let node = start();
    let waiting = node.accept(app().peer);
    waiting.begin_login(app());
    node.connect().declare("served");
    assert!(waiting.heard().is_empty());
    node.advance(Settings::default().handshake_timeout_ms);
    assert!(!waiting.is_connected());
    conclude(&node, Ok(Admission::External(user("app", None, Rights::unrestricted()))));
    assert!(waiting.heard().is_empty());
}

#[test]
fn the_broker_has_its_own_conditions_for_whom_a_backend_lets_in() {
    let (node, remote) = (start(), Login { peer: ([192, 0, 2, 7], 1).into(), ..app() });
    let all = Rights::unrestricted;
    for refused in [
        user("guest", None, all()),
        user("", None, all()),
        user("(owner)", None, all()),
        user("app", Some(node.now()), all()),
        user("nobody", None, Rights::Internal),
    ] {
        assert_eq!(try_as(&node, remote, Ok(Admission::External(refused))).err(), Some(403));
    }
    assert_eq!(
        try_as(&node, remote, Ok(Admission::External(user("app", None, scopes(&[]))))).err(),
        Some(530)
    );
    assert!(try_as(&node, remote, Ok(Admission::External(user("app", None, all())))).is_ok());
}

#[test]
fn a_password_that_is_changed_while_the_chain_is_asked_is_refused() {
    let node = Node::with(Settings { login_order: LoginOrder::BackendFirst, ..Settings::default() });
    let client = node.accept(app().peer);
    client.begin_login(Login::default());
    let password = Some(Password::Plain("another".into(), None));
    node.call(|broker| broker.put_user(&UserSpec { name: "guest".into(), password, ..UserSpec::default() }))
        .unwrap();
    conclude(&node, Ok(Admission::Account));
    assert_eq!(closed_with(&client), 403);
}

#[test]
fn guesses_at_once_learn_no_more_than_one_by_one_and_an_outage_is_no_guess() {
    let node = start();
    let refusal = |is_denied| Err(ChainRefusal { is_denied, is_outage: true, ..ChainRefusal::default() });
    (0..100).for_each(|_| assert!(try_as(&node, app(), refusal(false)).is_err()));

    let clients: Vec<_> = (0..61).map(|_| node.accept(app().peer)).collect();
    clients.iter().for_each(|client| client.begin_login(app()));
    let logins = pending_logins(&node);
    let (right, wrong) = logins.split_last().unwrap();
    wrong.iter().for_each(|login| node.call(|broker| broker.backends().login_checked(login, refusal(true))));
    let admission = Admission::External(user("app", None, Rights::unrestricted()));
    node.call(|broker| broker.backends().login_checked(right, Ok(admission)));
    assert_eq!(closed_with(&clients[60]), 403);
    assert!(node.log_in(app()).is_err() && pending_logins(&node).is_empty());
}

#[test]
fn expiry_ends_a_connection_unless_it_is_renewed() {
    let node = start();
    let token = |ms| user("ann", Some(node.now().plus_ms(ms)), Rights::unrestricted());
    let (renewed, other) = (log_in(&node, token(5000)), log_in(&node, token(5000)));
    renew(&node, &renewed, token(9000));
    assert_eq!(renewed.reply().name(), "connection.update-secret-ok");
    node.advance(5000);
    assert_eq!(closed_with(&other), 320);
    renewed.declare("still");
    node.set_clock(4000);
    assert_eq!(closed_with(&renewed), 320);
}

#[test]
fn a_renewal_is_for_the_same_user_and_the_same_vhost() {
    let node = start();
    let end = Some(node.now().plus_ms(5000));
    for new in [user("bob", end, Rights::unrestricted()), user("ann", end, scopes(&[]))] {
        let client = log_in(&node, user("ann", end, Rights::unrestricted()));
        renew(&node, &client, new);
        assert_eq!(closed_with(&client), 530);
    }
}

#[test]
fn a_renewal_with_fewer_rights_ends_consumers_and_publishes() {
    let (node, reads_public) = (start(), scopes(&[(Access::Read, "public")]));
    let (owner, end) = (node.connect(), Some(node.now().plus_ms(5000)));
    for rights in [reads_public, asked()] {
        let client = log_in(&node, user("ann", end, Rights::unrestricted()));
        for queue in ["public", "private"] {
            owner.declare(queue);
            client.consume(queue);
        }
        client.publish("nowhere", "allowed");
        let decide = |question: &Question| match &question.subject {
            Subject::Resource { name, .. } => (**name == *b"public").into(),
            _ => Decision::Allowed,
        };
        renew(&node, &client, user("ann", end, rights));
        answer(&node, decide);
        assert_eq!(client.reply().name(), "connection.update-secret-ok");
        ["public", "private"].iter().for_each(|queue| owner.publish(queue, queue));
        assert_eq!(
            (client.take(|it| it.name() == "basic.cancel").len(), client.delivered()),
            (1, vec!["public".into()])
        );
        client.ack_all();
        client.publish("nowhere", "refused");
        answer(&node, decide);
        assert_eq!(closed_with(&client), 403);
        owner.purge("private");
    }
}

#[test]
fn a_scope_without_keys_stops_at_an_exchange_that_has_become_a_topic_exchange() {
    let node = start();
    let (owner, client) = (node.connect(), log_in(&node, user("ann", None, scopes(&[(Access::Write, "x")]))));
    let declare = |kind| owner.call(ExchangeDeclare { exchange: b"x", kind, ..Default::default() });
    declare(b"direct");
    client.publish_all("x", "key", *TRANSIENT, ["one"]);
    assert!(client.heard().is_empty());
    owner.call(ExchangeDelete { exchange: b"x", ..Default::default() });
    declare(b"topic");
    client.publish_all("x", "key", *TRANSIENT, ["two"]);
    assert_eq!(closed_with(&client), 403);
}

#[test]
fn an_answer_serves_a_minute_and_ten_more_in_an_outage() {
    let node = start();
    let (owner, client) = (node.connect(), log_in(&node, user("ann", None, asked())));
    owner.declare("q");
    client.publish_all("", "q", *PERSISTENT, numbered(0..100, 8));
    assert_eq!((owner.count("q"), allow(&node), owner.count("q")), (0, 1, 100));
    node.advance(59_000);
    client.publish("q", "known");
    node.advance(1000);
    for _ in 0..=10 {
        client.publish("q", "asked again");
        assert_eq!(answer(&node, |_| Decision::Unavailable), 1);
        node.advance(60_000);
    }
    let (code, text) = client.reply().refusal().unwrap();
    assert_eq!((code, text.contains("unavailable"), owner.count("q")), (403, true, 111));
}

#[test]
fn an_outage_allows_nothing_that_is_new_long_unused_or_forgotten() {
    type Wait = fn(&Node);
    let waits: [(&str, Wait); 3] = [
        ("amq.direct", |node| node.advance(60_000)),
        ("", |node| (0..11).for_each(|_| node.advance(60_000))),
        ("", |node| {
            node.advance(60_000);
            node.call(|broker| broker.backends().forget_answers());
        }),
    ];
    for (exchange, wait) in waits {
        let node = start();
        let client = log_in(&node, user("ann", None, asked()));
        client.publish_all("", "q", *TRANSIENT, ["allowed"]);
        allow(&node);
        wait(&node);
        client.publish_all(exchange, "q", *TRANSIENT, ["refused"]);
        assert_eq!((answer(&node, |_| Decision::Unavailable), closed_with(&client)), (1, 403));
    }
}

#[test]
fn there_is_no_end_to_the_topics_that_can_be_asked_about() {
    let node = start();
    let (owner, client) = (node.connect(), log_in(&node, user("ann", None, asked())));
    owner.declare("q");
    owner.bind("q", "amq.topic", "#");
    for key in 0..5000 {
        client.publish_all("amq.topic", &key.to_string(), *TRANSIENT, [""]);
        allow(&node);
    }
    assert_eq!(owner.count("q"), 5000);
}

#[test]
fn a_connection_may_end_while_its_question_is_on_its_way() {
    let node = start();
    let client = log_in(&node, user("ann", Some(node.now().plus_ms(1000)), asked()));
    client.publish("q", "never");
    node.advance(1000);
    assert_eq!(closed_with(&client), 320);
    client.vanish();
    assert_eq!(allow(&node), 1);
    node.advance(60_000);
}

fn wrong() -> Result<Admission, ChainRefusal> {
    Err(ChainRefusal { is_denied: true, ..ChainRefusal::default() })
}

fn with_token(name: &str) -> Login<'_> {
    Login { user: name, password: "eyJhbGciOiJSUzI1NiJ9.e30.c2ln", ..Login::default() }
}

fn holder(node: &Node, name: &str) -> ExternalUser {
    user(name, Some(node.now().plus_ms(3_600_000)), Rights::unrestricted())
}

#[test]
fn a_stale_token_is_no_guess_but_is_not_passed_to_servers_without_end() {
    let node = start();
    let stale = || Err(ChainRefusal { is_stale: true, is_denied: true, ..ChainRefusal::default() });
    (0..70).for_each(|_| assert_eq!(try_as(&node, with_token("app"), stale()).err(), Some(403)));
    assert!(node.log_in(Login::default()).is_ok());

    let client = node.accept(app().peer);
    client.begin_login(with_token("app"));
    let attempt = &pending_logins(&node)[0].attempt;
    assert!(!node.act(|broker| broker.catalog().logins().may_ask_server(attempt)));
}

#[test]
fn a_good_token_gets_in_from_an_address_that_has_used_up_its_allowance() {
    let node = start();
    (0..60).for_each(|_| assert!(try_as(&node, with_token(""), wrong()).is_err()));
    assert!(node.log_in(Login::default()).is_err());
    assert!(try_as(&node, with_token(""), Ok(Admission::External(holder(&node, "ann")))).is_ok());
}

#[test]
fn the_name_beside_a_token_gets_no_allowance_of_its_own() {
    let node = start();
    assert!(try_as(&node, with_token("app"), Ok(Admission::External(holder(&node, "mallory")))).is_ok());
    (0..60).for_each(|_| assert!(try_as(&node, Login { user: "other", ..app() }, wrong()).is_err()));
    assert!(node.log_in(app()).is_err() && pending_logins(&node).is_empty());
}

#[test]
fn loopback_users_and_limits_hold_for_every_spelling_of_a_name() {
    let (node, remote) = (start(), Login { peer: ([192, 0, 2, 7], 1).into(), ..app() });
    let admitted = |name| Ok(Admission::External(holder(&node, name)));
    for name in ["Guest", "ｇuest", "gu\u{ad}est"] {
        assert_eq!(try_as(&node, remote, admitted(name)).err(), Some(403), "{name}");
    }
    let password = Some(Password::Plain("another".into(), None));
    let mut bob = UserSpec { name: "bob".into(), password, ..UserSpec::default() };
    node.call(|broker| broker.put_user(&bob)).unwrap();
    let first = try_as(&node, remote, admitted("BOB")).unwrap();
    bob.limits = Some([(leveret_model::MAX_CONNECTIONS.into(), 1)].into());
    node.call(|broker| broker.put_user(&bob)).unwrap();
    renew(&node, &first, holder(&node, "BOB"));
    for name in ["bob", "Bob"] {
        assert_eq!(try_as(&node, remote, admitted(name)).err(), Some(530), "{name}");
    }
    first.vanish();
    let second = try_as(&node, remote, admitted("Bob")).unwrap();
    node.execute::<()>(leveret_model::Actor::Operator, leveret_model::Command::DeleteUser("bob".into()))
        .unwrap();
    assert_eq!(closed_with(&second), 320);
}

#[test]
fn a_namesake_of_another_backend_cannot_renew_a_login() {
    let node = start();
    let client = log_in(&node, holder(&node, "ann"));
    renew(&node, &client, ExternalUser { backend: Some("oauth2".into()), ..holder(&node, "ann") });
    assert_eq!(closed_with(&client), 530);
}

#[test]
fn an_open_transaction_commits_only_what_the_renewed_rights_allow() {
    let node = start();
    let owner = node.connect();
    owner.declare("q");
    let writes = scopes(&[(Access::Write, "amq.default")]);
    for (rights, is_allowed) in [(writes, true), (asked(), true), (scopes(&[(Access::Read, "q")]), false)] {
        let client = log_in(&node, holder(&node, "ann"));
        client.call(TxSelect {});
        client.publish("q", "staged");
        renew(&node, &client, ExternalUser { rights, ..holder(&node, "ann") });
        allow(&node);
        assert_eq!(client.reply().name(), "connection.update-secret-ok");
        client.send(TxCommit {});
        assert_eq!(client.reply().refusal().map(|(code, _)| code), (!is_allowed).then_some(403));
        assert_eq!(owner.count("q") == 1, is_allowed);
        owner.purge("q");
    }
}
