//! An uploaded list of ids against a ledger.

use serde_json::{Value, json};

use crate::support::{Answer, Api, Broker, column, leveret};

fn upload(api: &Api, query: &str, list: &str) -> Answer {
    api.send_bytes("POST", &format!("queues/%2F/work/reconcile?{query}"), &[], list.as_bytes())
}

#[test]
fn an_upload_gives_what_the_command_gives() {
    let broker = Broker::start();
    let api = broker.api();
    super::a_days_work(&api);
    let file = broker.data_directory().with_file_name("sent.csv");
    for (list, options) in [
        ("done\ndead\nlost\n", &[][..]),
        ("\u{feff}amount;ref\r\n1;late\r\n2;done\r\n", &["column=ref"]),
        ("done\n", &["until=2001-01-01"]),
    ] {
        std::fs::write(&file, list).unwrap();
        let mut command = leveret();
        command.args(["reconcile", "--queue=work", "--json"]).arg(&file);
        command.args(options.iter().map(|option| format!("--{option}")));
        let ended = command.env("LEVERET_DATA_DIR", broker.data_directory()).output().unwrap();
        let printed: Value = serde_json::from_slice(&ended.stdout).unwrap();

        let report = upload(&api, &options.join("&"), list).json();
        assert_eq!(report["done"], printed["done"].as_array().unwrap().len());
        assert_eq!(column(&report["done_ids"], "id"), printed["done"]);
        for kind in ["pending", "dead", "missing", "unexpected"] {
            assert_eq!(column(&report[kind]["ids"], "id"), printed[kind], "{kind} of {list}");
            assert_eq!(report[kind]["count"], printed[kind].as_array().unwrap().len());
        }
        for note in report["notes"].as_array().unwrap() {
            assert!(String::from_utf8_lossy(&ended.stderr).contains(note.as_str().unwrap()), "{note}");
        }
    }

    let form = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\ndone\ndead\n\r\n--b--\r\n";
    let kind = [("content-type", "multipart/form-data; boundary=b")];
    let report = api.send_bytes("POST", "queues/%2F/work/reconcile", &kind, form.as_bytes()).json();
    assert_eq!(report["dead"]["ids"], json!([{"id": "dead", "line": 2, "outcome": "rejected"}]));
}

#[test]
fn an_upload_has_limits_and_its_refusals_name_the_parameter() {
    let broker = Broker::start();
    let api = broker.api();
    super::a_days_work(&api);
    upload(&api, "", "").refuses(400, "empty");
    upload(&api, "", "a-1,5\na-2,6\n").refuses(400, "option `column`");
    upload(&api, "since=01/02/2026", "done").refuses(400, "option `since`");
    upload(&api, "since=1h&until=2h", "done").refuses(400, "later than `until`");
    upload(&api, "no-header=yes", "done").refuses(400, "no-header");
    assert_eq!(upload(&api, "no-header=true", "id\ndone").json()["missing"]["count"], 1);
    upload(&api, "", &"\n".repeat(1_100_001)).refuses(413, "lines");
    upload(&api.add_user("outsider", "administrator", "^$"), "", "done").refuses(401, "read access");
    api.send_bytes("POST", "queues/%2F/work.dead/reconcile", &[], b"done").refuses(400, "ledger");

    let list: Vec<_> = (0..10_001).map(|number| format!("m-{number}")).collect();
    let missing = &upload(&api, "", &list.join("\n")).json()["missing"];
    assert_eq!((&missing["count"], missing["ids"].as_array().unwrap().len()), (&json!(10_001), 10_000));
    let missing = &upload(&api, "limit=1100000", &list.join("\n")).json()["missing"];
    assert_eq!(column(&missing["ids"], "id"), json!(list));
    upload(&api, "limit=1100001", "done").refuses(400, "limit must be from 1 to");
}
