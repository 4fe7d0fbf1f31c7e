//! Serving the console's files.

use crate::support::Broker;

#[test]
fn files_come_with_a_strict_policy_and_only_when_they_have_changed() {
    let broker = Broker::start();
    let page = broker.fetch("GET", "/", &[], "");
    assert_eq!((page.status, page.header("content-type")), (200, Some("text/html; charset=utf-8")));
    assert_eq!(page.header("cache-control"), Some("no-cache"));
    assert_eq!(page.header("x-content-type-options"), Some("nosniff"));
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.contains("default-src 'none'") && !policy.contains("unsafe"), "{policy}");

    let tag = page.header("etag").unwrap();
    for (known, status) in [(tag, 304), (&format!("\"other\", W/{tag}"), 304), ("\"other\"", 200)] {
        let answer = broker.fetch("GET", "/console/index.html", &[("if-none-match", known)], "");
        assert_eq!((answer.status, answer.text.is_empty()), (status, status == 304), "{known}");
    }
}

#[test]
fn no_path_leads_out_of_the_consoles_folder() {
    let broker = Broker::start();
    let outside = broker.data_directory().with_file_name("outside.html");
    std::fs::write(&outside, "private").unwrap();
    let absolute = outside.to_str().unwrap();
    let climbing = format!("{}{}", "../".repeat(30), &absolute[1..]);
    let escaped = ["%2F", "%5C"].map(|separator| climbing.replace('/', separator));
    for path in [absolute, &climbing, &escaped[0], &escaped[1], "%00.html", "missing.js", ""] {
        assert_eq!(broker.fetch("GET", &format!("/console/{path}"), &[], "").status, 404, "{path}");
    }
}
