//! Who may log in, and what ends when an account changes.

use leveret_core::{HashAlgorithm, Password, PasswordHash, Permission, UserSpec};

use crate::harness::*;

fn add_user(node: &Node, name: &str, password: Password) {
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
            assert!(node.act(|broker| broker.authenticate(b"device", b"", login.peer.ip()).is_err()));
            assert_eq!(node.log_in(login).err().map(|(code, _)| code), Some(403));
        }
    }
}
