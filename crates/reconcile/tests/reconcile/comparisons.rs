use leveret_reconcile::{Comparison, Finding, List, ListOptions, Period, Report, State};

use crate::at;

/// The ledger starts on 10 January, and its entries have the day of their arrival.
fn compare(list: &str, since: Option<&str>, ledger: &[(&str, State, u8)]) -> Report {
    let day = |day| at(&format!("2026-01-{day}T00:00:00Z"));
    let list = List::read(list.as_bytes(), &ListOptions::default()).unwrap();
    let mut comparison = Comparison::new(list, Period::parse(since, None, day(31)).unwrap());
    for &(id, state, arrival) in ledger {
        comparison.add(id, state, Some("expired"), day(arrival));
    }
    comparison.finish(day(10)).unwrap()
}

fn ids(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.id.as_str()).collect()
}

#[test]
fn ids_fall_into_five_lists_and_the_period_bounds_only_strangers() {
    let ledger = [
        ("a", State::Done, 11),
        ("e", State::Done, 20),
        ("b", State::Pending, 20),
        ("c", State::Dead, 20),
        ("old", State::Done, 11),
        ("new", State::Dead, 20),
    ];
    let report = compare("e\nd\nc\nb\na", Some("2026-01-15"), &ledger);
    assert_eq!(
        [ids(&report.done), ids(&report.pending), ids(&report.missing)],
        [&["e", "a"][..], &["b"], &["d"]]
    );
    assert_eq!(report.dead, [Finding { id: "c".into(), line: 3, outcome: Some("expired".into()) }]);
    assert_eq!(report.unexpected, ["new"]);
    assert!(report.notes.is_empty() && !report.is_all_done());
}

#[test]
fn it_says_when_the_ledger_does_not_reach_far_enough() {
    let warns = |list, since| !compare(list, since, &[("a", State::Done, 20)]).notes.is_empty();
    assert!(warns("a", Some("2026-01-09")) && warns("a\nb", None));
    assert!(!warns("a", None) && !warns("a\nb", Some("2026-01-10")));
}

#[test]
fn a_first_line_that_the_ledger_knows_is_an_id() {
    assert!(
        compare("cafe\nf00d", None, &[("cafe", State::Done, 20), ("f00d", State::Done, 20)]).is_all_done()
    );
}

#[test]
fn an_id_that_a_spreadsheet_changed_is_pointed_out_but_not_matched() {
    for (saved, sent) in [("7", "007"), ("12.0", "12"), ("1234567890123450000", "1234567890123456789")] {
        let report = compare(saved, Some("2026-01-15"), &[(sent, State::Done, 20)]);
        assert_eq!(ids(&report.missing), [saved]);
        assert!(report.notes[0].contains(&format!("but \"{sent}\" arrived")));
    }
}

#[test]
fn strangers_beyond_the_limit_are_only_counted() {
    let (list, time) = (List::read(b"a", &ListOptions::default()).unwrap(), at("2026-01-10T00:00:00Z"));
    let mut comparison = Comparison::new(list, Period::default()).keeping(2);
    ["x", "y", "z", "a"].into_iter().for_each(|id| comparison.add(id, State::Done, None, time));
    let report = comparison.finish(time).unwrap();
    assert_eq!((ids(&report.done), report.unexpected.len(), report.unexpected_left_out), (vec!["a"], 2, 1));
}
