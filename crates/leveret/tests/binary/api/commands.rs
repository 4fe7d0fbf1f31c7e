//! `leveret trace`, `reconcile`, `peek` and `replay`, as the broker's owner.

use serde_json::{Value, json};

use crate::support::{Broker, column, leveret};

#[test]
fn a_lost_message_is_found_and_sent_again() {
    let broker = Broker::start();
    let api = broker.api();
    super::a_days_work(&api);
    let list = broker.data_directory().with_file_name("sent.txt");
    let run = |line: &str, code: i32| {
        let mut command = leveret();
        command.args(line.split(' ')).env("LEVERET_DATA_DIR", broker.data_directory());
        let ended = command.current_dir(list.parent().unwrap()).output().unwrap();
        assert_eq!(ended.status.code(), Some(code), "{line}: {ended:?}");
        String::from_utf8(ended.stdout).unwrap()
    };
    let json =
        |line: &str, code| serde_json::from_str::<Value>(&run(&format!("{line} --json"), code)).unwrap();

    std::fs::write(&list, "done\ndead\nlost\n").unwrap();
    let report = json("reconcile sent.txt --queue work", 1);
    for (kind, id) in [("done", "done"), ("dead", "dead"), ("missing", "lost"), ("unexpected", "late")] {
        assert_eq!(report[kind], json!([id]), "{report}");
    }
    run("reconcile sent.txt --queue work.dead", 2);

    assert!(run("trace dead", 0).contains("rejected"));
    assert_eq!(json("trace late", 0), api.get("trace/%2F/late"));
    run("trace lost", 1);

    assert!(run("peek work --state waiting", 0).contains("late"));
    assert_eq!(column(&json("peek work.dead", 0)["messages"], "message_id"), json!(["dead"]));
    run("peek nowhere", 2);

    assert_eq!(json("replay work.dead --dry-run", 0)["replayed"], 1);
    run("replay work.dead --id dead", 0);
    let timeline = run("trace dead", 0);
    assert!(
        timeline.contains("went to work.dead") && timeline.contains("by an operator's replay from work.dead"),
        "{timeline}"
    );
    assert_eq!(timeline.matches("published").count(), 1, "{timeline}");
    api.take("work", 1, super::ACK);
    std::fs::write(&list, "done\ndead\n").unwrap();
    assert_eq!(json("reconcile sent.txt --queue work", 1)["done"], json!(["done", "dead"]));

    api.declare("calm", json!({"x-ledger-ttl": "1h"}));
    ["done", "dead"].into_iter().for_each(|id| api.publish("calm", id));
    api.take("calm", 2, super::ACK);
    run("reconcile sent.txt --queue calm", 0);

    assert!(api.route("amq.default", "calm", "", json!({"message_id": "m", "correlation_id": "c"})));
    api.take("calm", 1, super::ACK);
    assert_eq!(run("trace c", 0), "Messages with the correlation id \"c\", latest first:\n  m\n");
}
