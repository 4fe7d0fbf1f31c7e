//! Users, virtual hosts, permissions and limits.

use super::*;

#[test]
fn a_password_comes_from_standard_input_or_as_a_hash() {
    let broker = Broker::start();
    broker.ctl_with_input("add_user ann", "\u{feff}pä ss\r\n").succeeds();
    broker.ctl("add_user ann other").fails(70, "already exists");
    broker.ctl_with_input("authenticate_user ann", "pä ss").succeeds();
    broker.ctl("add_user bob").fails(64, "standard input");

    let hash = broker.says("hash_password secret");
    broker.ctl_with_input("add_user bob --pre-hashed-password", &hash).succeeds();
    broker.says("authenticate_user bob secret");
    broker.says("clear_password bob");
    broker.ctl("authenticate_user bob secret").fails(65, "invalid credentials");
    broker.ctl("change_password nobody secret").fails(69, "does not exist");
    assert!(!broker.log().contains("secret"));
}

#[test]
fn without_a_repair_there_is_no_user_to_accept() {
    let broker = Broker::start();
    assert_eq!(broker.says("accept_users"), "");
    assert_eq!(broker.says("list_users user unaccepted"), "guest\t\n");
    broker.ctl("accept_users guest typo").fails(65, "no user 'typo'");
}

#[test]
fn permissions_are_set_listed_and_cleared() {
    let broker = Broker::start();
    over_http(&broker.http_url(), "add_vhost a/b --tags x,y").succeeds();
    broker.says("trace_on -p a/b");
    assert!(broker.says("list_vhosts name, tags, tracing").contains("a/b\t[x, y]\ttrue\n"));
    assert_eq!(broker.says("list_permissions -p a/b"), "");
    broker.says("set_permissions_globally guest ^c ^w ^r");
    broker.says("clear_permissions guest");
    assert_eq!(broker.says("list_user_permissions guest"), "a/b\t^c\t^w\t^r\n");
    broker.says("set_topic_permissions guest amq.topic ^{username} .*");
    assert_eq!(broker.says("list_topic_permissions"), "guest\tamq.topic\t^{username}\t.*\n");
    broker.says("clear_topic_permissions guest amq.topic");
    assert_eq!(broker.says("list_user_topic_permissions guest"), "");
    broker.ctl("set_permissions -p typo guest a b c").fails(65, "'typo' does not exist");
}

#[test]
fn limits_are_set_listed_and_cleared() {
    let broker = Broker::start();
    broker.says(r#"set_vhost_limits {"max-connections":1}"#);
    broker.says(r#"set_vhost_limits {"max-queues":8}"#);
    assert_eq!(broker.says("list_vhost_limits --global"), "/\t{\"max-queues\":8}\n");
    assert_eq!(broker.says("list_parameters"), "vhost-limits\tlimits\t{\"max-queues\":8}\n");
    broker.says("clear_vhost_limits");
    assert_eq!(broker.says("list_vhost_limits"), "{}\n");

    broker.ctl(r#"set_user_limits guest {"max-channels":1,"max-x":1}"#).fails(65, "max-x");
    broker.says(r#"set_user_limits guest {"max-connections":5}"#);
    assert_eq!(broker.says("list_user_limits --user guest"), "{\"max-connections\":5}\n");
    broker.says("clear_user_limits guest all");
    assert_eq!(broker.says("list_user_limits --user guest"), "{}\n");
}
