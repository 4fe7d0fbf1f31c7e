use leveret_reconcile::Period;

use crate::at;

fn parse(since: Option<&str>, until: Option<&str>) -> Result<Period, String> {
    Period::parse(since, until, at("2026-02-01T12:00:00Z")).map_err(|error| error.to_string())
}

#[test]
fn times_are_read_as_people_type_them() {
    let afternoon = [
        "2026-01-31T14:00:00Z",
        "2026-01-31T15:00:00.000+01:00",
        "2026-01-31 09:00:00-05",
        "2026-01-31 19:30 +0530",
        "2026/1/31 14:00 UTC",
        "31.01.2026 14:00",
        "1/31/2026 2:00 PM",
        "Jan 31st, 2026 at 2pm",
        "31 August 2026 14:00",
        "yesterday 14:00",
        "22h",
        "21h 60m",
        "22 hours ago",
    ];
    for text in afternoon {
        let month = if text.contains("August") { "08" } else { "01" };
        let expected = at(&format!("2026-{month}-31T14:00:00Z"));
        assert_eq!(parse(Some(text), None).map(|period| period.since), Ok(Some(expected)), "{text}");
    }
}

#[test]
fn a_bare_date_is_the_whole_day() {
    for day in ["2026-01-31", "20260131", "31-Jan-2026", "yesterday"] {
        let period = parse(Some(day), Some(day)).unwrap();
        let times = ["01-30T23:59:59", "01-31T00:00:00", "01-31T23:59:59.999", "02-01T00:00:00"];
        let inside = times.map(|time| period.contains(at(&format!("2026-{time}Z"))));
        assert_eq!(inside, [false, true, true, false], "{day}");
    }
}

#[test]
fn a_doubtful_time_is_refused_with_the_cause() {
    for (text, cause) in [
        ("01/02/2026", "the day or the month"),
        ("01.02.2026 10:00", "the day or the month"),
        ("26-01-31", "four digits"),
        ("2026-01-31 10:00 CST", "time zone"),
        ("3M", "months or minutes"),
        ("2026-02-30", "no such date"),
        ("2026-01-31 25:00", "no such time"),
        ("2026-01-31 10:00 +99", "no such time"),
        ("99999999999999999999w", "too long ago"),
        ("46000", "expected a time"),
        ("ééää", "expected a time"),
        ("", "expected a time"),
    ] {
        let answer = parse(Some(text), None);
        assert!(answer.as_ref().is_err_and(|error| error.contains(cause)), "{text}: {answer:?}");
    }
    assert!(parse(Some("1h"), Some("2h")).unwrap_err().contains("is later than"));
}
