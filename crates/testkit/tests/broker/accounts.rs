//! Who may log in, and what ends when an account changes.

use leveret_model::{HashAlgorithm, Password, PasswordHash, Permission, UserSpec};

use crate::harness::*;

pub fn add_user(node: &Node, name: &str, password: Password) {
    let user = UserSpec { name: name.into(), password: Some(password), ..UserSpec::default() };
    node.call(|broker| broker.put_user(&user)).unwrap();
    allow_reading(node, name, ".*");
}

fn allow_reading(node: &Node, user: &str, pattern: &str) {
    node.call(|broker| broker.put_permission(&Permission::new("/", user, ".*", ".*", pattern)?)).unwrap();
}

#[test]
fn the_empty_password_matches_no_hash() {
    let node = Node::start();
    for algorithm in [HashAlgorithm::Sha256, HashAlgorithm::Sha512, HashAlgorithm::Md5] {
        let hashed = Password::Hashed(PasswordHash::new(algorithm, *b"salt", b""));
        for password in [hashed, Password::Plain(String::new(), Some(algorithm))] {
            add_user(&node, "device", password);
            let login = Login { user: "device", password: "", ..Login::default() };
            assert!(
                node.act(|broker| broker.catalog().authenticate(b"device", b"", login.peer.ip()).is_err())
            );
            assert_eq!(node.log_in(login).err().map(|(code, _)| code), Some(403));
        }
    }
}

#[test]
fn a_consumer_ends_with_its_users_permission_to_read() {
    let node = Node::start();
    add_user(&node, "app", Password::Plain("secret".into(), None));
    let owner = node.connect();
    let app = node.log_in(Login { user: "app", password: "secret", ..Login::default() }).unwrap();
    for queue in ["public", "private"] {
        owner.declare(queue);
        app.consume(queue);
    }
    let publish_to_both = || ["public", "private"].map(|queue| owner.publish(queue, queue));
    let cancellations = || app.take(|it| it.name() == "basic.cancel").len();

    allow_reading(&node, "app", "^public$");
    publish_to_both();
    assert_eq!((cancellations(), app.delivered()), (1, vec!["public".to_owned()]));

    node.call(|broker| broker.remove_permission("/", "app")).unwrap();
    publish_to_both();
    assert_eq!((cancellations(), app.delivered().len()), (1, 0));
    app.ack_all();
    assert_eq!([owner.count("public"), owner.count("private")], [1, 2]);
}
