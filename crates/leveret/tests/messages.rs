//! `trace`, `reconcile`, `peek` and `replay` against a stand-in for the API, which can also answer badly.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;

use serde_json::{Value, json};

struct Run {
    code: i32,
    out: String,
    err: String,
    /// Each as its method, its path and its body.
    requests: Vec<String>,
}

/// Runs `leveret` with these words and this input. Its requests get the answers in turn.
fn run(words: &str, input: &str, answers: &[(u16, String)]) -> Run {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    let answers = answers.to_vec();
    thread::spawn(move || {
        for ((status, body), stream) in answers.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            sender.send(read_request(&stream)).unwrap();
            let _ = write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}");
        }
    });
    let mut command = Command::new(env!("CARGO_BIN_EXE_leveret"));
    command.args(words.split(' ')).env("LEVERET_URL", url);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), out, err, requests: requests.try_iter().collect() }
}

fn read_request(stream: impl Read) -> String {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = std::io::read_to_string(stream.take(length.unwrap_or(0))).unwrap();
    format!("{}{body}", head[0].trim_end_matches("HTTP/1.1")).trim_end().to_owned()
}

fn ok(body: &Value) -> (u16, String) {
    (200, body.to_string())
}

fn refused(status: u16, reason: &str) -> (u16, String) {
    (status, json!({"error": "no", "reason": reason}).to_string())
}

fn ledger(entries: &[(&str, &str)]) -> (u16, String) {
    let opening = json!({"queue": "q", "kept_since": "2026-01-01T00:00:00Z", "entries_estimate": null});
    let lines = entries.iter().map(|(id, state)| {
        json!({"message_id": id, "state": state, "outcome": "expired", "published_at": "2026-01-02T10:00:00Z"})
    });
    let lines = [opening].into_iter().chain(lines).chain([json!({"end": true, "count": entries.len()})]);
    (200, lines.map(|line| format!("{line}\n")).collect())
}

fn parsed(run: &Run) -> Value {
    serde_json::from_str(&run.out).unwrap()
}

#[test]
fn trace_shows_a_timeline() {
    let history = json!({"message_id": "a/1", "events": [
        {"at": "2026-01-02T10:00:00Z", "queue": "q", "event": "published", "exchange": "", "routing_key": "q\n"},
        {"at": "2026-01-02T10:00:01.5Z", "queue": "q", "event": "failed", "attempt": 1, "cause": "nack",
         "retry_at": "2026-01-02T10:01:01.5Z"},
    ]});
    let shown = run("trace a/1 -p v", "", &[ok(&history)]);
    assert_eq!(shown.requests, ["GET /api/trace/v/a%2F1"]);
    assert_eq!(
        shown.out,
        r#"Message "a/1": 2 events

TIME (UTC)               AFTER  QUEUE  EVENT      DETAILS
2026-01-02 10:00:00.000         q      published  default exchange, routing key q\n
2026-01-02 10:00:01.500  +1.5s  q      failed     attempt 1, nack, retry in 1m
"#
    );
    assert_eq!(parsed(&run("trace a/1 --json", "", &[ok(&history)])), history);
}

#[test]
fn an_unknown_message_is_a_no_and_a_refusal_is_an_error() {
    let unknown = run("trace x", "", &[refused(404, "Not Found")]);
    assert!(unknown.code == 1 && unknown.err.contains("no trace of the message \"x\""));
    assert_eq!(run("trace x", "", &[refused(401, "Login failed")]).code, 2);
}

#[test]
fn reconcile_sorts_the_ids() {
    let answer = [ledger(&[("a", "done"), ("b", "pending"), ("c\"", "dead"), ("e", "done")])];
    let list = "id\na\nb\nc\"\nd\n";
    let sorted = run("reconcile - --queue q --json", list, &answer);
    let expected =
        json!({"done": ["a"], "pending": ["b"], "dead": ["c\""], "missing": ["d"], "unexpected": ["e"]});
    assert_eq!((sorted.code, parsed(&sorted)), (1, expected));
    assert_eq!(sorted.requests, ["GET /api/queues/%2F/q/ledger"]);
    assert!(sorted.err.contains("column 1, \"id\"") && sorted.err.contains("reaches back past"));
    assert!(run("reconcile - --queue q", list, &answer).out.contains("dead:\n  c\"  line 4  expired\n"));
    assert_eq!(run("reconcile - --queue q --until 2026-01-01", "a", &answer).code, 0);
    assert_eq!(run("reconcile - --queue q --until 2026-01-02", "a", &answer).code, 1);
}

#[test]
fn reconcile_gives_no_result_after_any_error() {
    let whole = ledger(&[("a", "done")]).1;
    let cut = |end| vec![(200, whole[..end].to_owned())];
    for (words, list, answers, complaint) in [
        ("- -q q", "a", cut(whole.find("{\"count").unwrap()), "broke off after 1 entries"),
        ("- -q q", "a", cut(whole.len() - 3), "broke off"),
        ("- -q q", "a", vec![(200, whole.replace("\"count\":1", "\"count\":2"))], "the broker sent 2"),
        ("- -q q", "a", vec![refused(400, "the queue keeps no ledger")], "keeps no ledger"),
        ("- -q q", "a", vec![refused(404, "Not Found")], "no queue \"q\""),
        ("- -q q --data-dir no-such-directory", "a", vec![], "no broker is listening"),
        ("- -q q", "id\n1.2E+15", vec![], "standard input: line 2"),
        ("- -q q --since 01/02/2026", "a", vec![], "ambiguous"),
        ("no-such-list -q q", "", vec![], "no-such-list"),
        ("-", "a", vec![], "--queue"),
    ] {
        let failed = run(&format!("reconcile {words}"), list, &answers);
        assert_eq!((failed.code, failed.out.as_str()), (2, ""), "{complaint}");
        assert!(failed.err.contains(complaint), "{}", failed.err);
    }
}

#[test]
fn peek_joins_pages_and_says_how_to_go_on() {
    let page = |ids: &[u8], next| ok(&json!({"messages": ids, "next": next}));
    let answers = [page(&[1], "b"), page(&[], "c"), page(&[2, 3], "d")];
    let joined = run("peek q --state unacked --limit 3 --after a --json", "", &answers);
    assert_eq!(parsed(&joined), json!({"messages": [1, 2, 3], "next": "d"}));
    let path = |rest| format!("GET /api/queues/%2F/q/messages?state=unacked&limit={rest}");
    assert_eq!(joined.requests, ["3&after=a", "2&after=b", "2&after=c"].map(path));
    assert!(joined.err.contains("--after d"));
    assert_eq!(run("peek q --after a", "", &[page(&[], "a")]).code, 2);
}

#[test]
fn peek_lists_a_delayed_exchange() {
    let message = json!({
        "message_id": "a", "routing_key": "k", "payload": "\u{1b}[2J", "payload_bytes": 4, "priority": 0,
        "published_at": "2026-01-02T10:00:00Z", "due_at": "2026-01-02T11:00:00Z",
    });
    for words in ["peek later --exchange --limit 5000", "peek --exchange later --limit 5000"] {
        let shown = run(words, "", &[ok(&json!({"messages": [message], "next": null}))]);
        assert_eq!(shown.requests, ["GET /api/exchanges/%2F/later/messages?limit=1000"]);
        assert_eq!(
            shown.out,
            r#"1 waiting message in the exchange "later"

ID  PUBLISHED (UTC)      DUE (UTC)            ROUTING KEY  SIZE  PAYLOAD
a   2026-01-02 10:00:00  2026-01-02 11:00:00  k            4 B   \u{1b}[2J
"#
        );
    }
}

#[test]
fn replay_fails_if_it_skips_or_finds_nothing() {
    let tally = |replayed, skipped, not_found: &[&str]| {
        [ok(
            &json!({"dry_run": true, "messages": replayed, "unacked": 0, "as_of": "1-2", "duplicates": 0, "skipped": skipped,
                    "by_queue": {"q": replayed}, "skipped_reasons": {"its queue is gone": skipped},
                    "not_found": not_found, "warnings": []}),
        )]
    };
    let partly = run("replay q.dead --id a --limit 9 --dry-run", "", &tally(2, 1, &[]));
    assert_eq!(
        partly.requests,
        [r#"POST /api/queues/%2F/q%2Edead/replay {"dry_run":true,"ids":["a"],"limit":9}"#]
    );
    assert!(partly.out.contains("  2  to q\nWould skip 1 message\n  1  its queue is gone\n"));
    let codes = [("replay d", 0, &[][..]), ("replay d --id a", 0, &["a"]), ("replay d --id a", 1, &[])]
        .map(|(words, replayed, not_found)| run(words, "", &tally(replayed, 0, not_found)).code);
    assert_eq!((partly.code, codes), (1, [0, 1, 0]));
}
