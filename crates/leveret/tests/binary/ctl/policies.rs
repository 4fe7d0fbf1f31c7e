//! What `set_policy` says of its effects, and when it must be forced.

use serde_json::json;

use super::*;

#[test]
fn a_policy_shows_its_effects_and_takes_no_dead_letter_exchange_unless_forced() {
    let broker = Broker::start();
    let api = broker.api();
    api.declare("transfers", json!({}));
    let last_line = |line| broker.ctl(line).succeeds().lines().last().unwrap().to_owned();
    let gained = last_line(r#"set_policy letters ^t {"dead-letter-exchange":"dead"}"#);
    assert_eq!(gained, r#"queue 'transfers' gains dead-letter-exchange = "dead""#);

    let (safe, words) =
        (r#"set_policy safe ^t {"ledger-ttl":"7d"} --priority 1"#, "away from queue 'transfers'");
    broker.ctl(safe).fails(69, words);
    let body = json!({"pattern": "^t", "priority": 1, "definition": {"ledger-ttl": "7d"}});
    api.send("PUT", "policies/%2F/safe", body).refuses(400, words);
    assert_eq!(api.get("queues/%2F/transfers")["policy"], "letters");

    let forced = format!("{safe} --force");
    let swapped = r#"queue 'transfers' loses dead-letter-exchange = "dead", gains ledger-ttl = "7d""#;
    assert_eq!(last_line(&forced), swapped);
    let restored = r#"queue 'transfers' gains dead-letter-exchange = "dead", loses ledger-ttl = "7d""#;
    assert_eq!(last_line("clear_policy safe"), restored);
}
