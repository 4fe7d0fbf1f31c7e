use leveret_reconcile::{Comparison, List, ListOptions, Period};
use time::OffsetDateTime;

/// Against an empty ledger, every id is missing.
fn read_with(bytes: impl AsRef<[u8]>, options: &ListOptions) -> Result<Vec<String>, String> {
    let list = List::read(bytes.as_ref(), options).map_err(|error| error.to_string())?;
    let report = Comparison::new(list, Period::default()).finish(OffsetDateTime::UNIX_EPOCH);
    Ok(report.map_err(|error| error.to_string())?.missing.into_iter().map(|finding| finding.id).collect())
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<String>, String> {
    read_with(bytes, &ListOptions::default())
}

fn column(name: &str) -> ListOptions {
    ListOptions { column: Some(name.into()), no_header: false }
}

const FORMS: &[&str] = &[
    "007\nt-2",
    "\u{feff}007\r\n\r\n  t-2\u{a0}\r\n",
    "007\rt-2\r",
    "007,,\nt-2,,\n,,\n",
    "\"007\"\n\"t-2\"\n",
    "ID\n007\nt-2\n",
    "transferId\n007\nt-2\n",
    "Sent in January, by hand\n\nOrder ID\n007\nt-2\nTotal: 2\n",
    "message_id,amount\n007,1\nt-2,2\n",
    "amount;Message ID\n1,5;007\n2,5;t-2\n",
    "id\tMESSAGE-ID\t\n1\t007\t\n2\tt-2\t\n",
    "id|note\n007|a, b\nt-2|c; d\n",
    "sep=;\nid;a,b\n007;1,2\nt-2;3,4\n",
    "\"note\", \"id\"\n\"a\", \"007\"\n\"b\", \"t-2\"\n",
    "note,id\n\"two\n\"\"lines\"\"\",007\n5\" nail,t-2\n",
    "id,n\n=\"007\",1\n\"=\"\"t-2\"\"\",2\n",
    ",message_id\n0,007\n1,t-2\n",
    "Report,,\n,,\nid,n,\n007,1,\n,,\nt-2,2,\nTotal,3,\n",
    "# Exported: 2026-01-02\nMessage IDs\nn,message_id\n1,007\n2,t-2\n",
    "id,n\n007,1\n\u{feff}id,n\nt-2,2\n",
    " id  | n \n-----+---\n 007 | 1\n t-2 | 2\n(2 rows)\n\n",
    " transfer \n----------\n 007\n t-2\n(2 rows)\n",
    "+-----+\n| id  |\n+-----+\n| 007 |\n| t-2 |\n+-----+\n2 rows in set (0.00 sec)\n",
    "+-----+\n| 007 |\n| t-2 |\n+-----+\n",
    "```\n| n | id |\n|---|:---|\n| 1 | 007 |\n| 2 | t-2 |\n```\n",
    "007\nt-2\n007\n",
];

#[test]
fn every_form_gives_the_same_ids() {
    for form in FORMS {
        assert_eq!(read(form), Ok(vec!["007".into(), "t-2".into()]), "{form:?}");
    }
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = "\u{feff}id\tn\r\né-1\t1\r\n".encode_utf16().flat_map(unit).collect();
        assert_eq!(read(bytes).unwrap(), ["é-1"]);
    }
}

#[test]
fn odd_ids_stay_ids() {
    for ids in [
        &["alpha", "beta"][..],
        &["12e45", "#1001", "1.5"],
        &["a-1", "no-such-id", "missing_id"],
        &["first_id", "second_id"],
        &["order 1", "order 2"],
        &["a-1", "a-2", "tenant|7"],
    ] {
        assert_eq!(read(ids.join("\n")).unwrap(), ids);
    }
    assert_eq!(read("id\na|1\na|2").unwrap(), ["a|1", "a|2"]);
    assert_eq!(read("\"a,1\"\n\"a,2\"").unwrap(), ["a,1", "a,2"]);
}

#[test]
fn what_is_not_certain_is_refused_with_its_line_and_cause() {
    for (list, complaint) in [
        (&b""[..], "is empty"),
        (b" \n,,\n", "is empty"),
        (b"id,n\n", "empty below the header on line 1"),
        (b"PK\x03\x04\x14\0", "workbook"),
        (b"a\0\n\0", "line 1 holds a zero byte"),
        (b"a-1\r\ncaf\xe9\r\n", "line 2 is not valid UTF-8"),
        (b"{\"id\":\"a\"}\n", "line 1: this is JSON"),
        (b"id   n\n---  --\na-1  1\n", "line 2: this is a table whose columns"),
        (b"id\n\n\n1.23E+15\n", "line 4: \"1.23E+15\" is a number that a spreadsheet has rounded"),
        (b"id;n\n1,23457E+18;1\n", "rounded"),
        (b"id\n#REF!\n", "spreadsheet's error"),
        (b"id\nNULL\n", "empty id"),
        (b"id,n\n\"a\",\"1\n1\"\n,2\n", "line 4 has an empty id"),
        (b"id,n\na,1\nb\n", "line 3 has 1 column(s) where line 1 has 2"),
        (b"a-1\na-2\na-3,a-4\n", "line 3 has 2 column(s)"),
        (b"name,id,note\nAl,a-1,\nDoe, Jo,a-2,\n", "line 3 has 4 column(s) where line 2 has 3"),
        (b"id,note\na,\"open\nb,x\n", "line 2: a quote opens"),
        (b"id,note\na,\"open\nb,\"x\"\nc,y\n", "line 2: a quote opens"),
        (b"id,order_id\n1,a\n", "1 \"id\", 2 \"order_id\""),
        (b"Report\ninvoice;customer_id\n1;2\n", "1 \"invoice\", 2 \"customer_id\""),
        (b"a-1,5\na-2,6\n", "option `column`"),
        (b"a-1,a-2,a-3", "several columns"),
        (b"a-1\nid\nt-2\n", "line 2, \"id\", looks like a header"),
        (b"Transfer\nt-1\nt-2\n", "line 1, \"Transfer\", is unlike the ids below"),
        (b"Sent on 2 January\nt-1\n", "may be a header or a title"),
        (b"id\nt-1\nEnd of report\n", "line 3, \"End of report\", is unlike the ids above"),
        (b" id\n----\n a\n \n(2 rows)\n", "line 5 says that there are 2 rows, but 1"),
    ] {
        let answer = read(list);
        assert!(answer.as_ref().is_err_and(|error| error.contains(complaint)), "{complaint}: {answer:?}");
    }
}

#[test]
fn a_column_is_chosen_by_name_or_number() {
    let list = "Report\nid;Order No.\n1;a-1\n";
    for wanted in ["order_no", "Order No.", "2"] {
        assert_eq!(read_with(list, &column(wanted)).unwrap(), ["a-1"]);
    }
    for wanted in ["nope", "0", "3"] {
        assert!(read_with(list, &column(wanted)).unwrap_err().contains("1 \"id\", 2 \"Order No.\""));
    }
    assert_eq!(read_with("Transfer\nt-1", &column("transfer")).unwrap(), ["t-1"]);
    assert_eq!(read_with("| 5 | a-1 |\n| 6 | a-2 |", &column("2")).unwrap(), ["a-1", "a-2"]);
    assert!(read_with("n,what\n5,a-1", &column("2")).unwrap_err().contains("may be a header"));
    assert!(read_with("x,x\na,b", &column("x")).is_err());
}

#[test]
fn without_a_header_every_line_is_an_id() {
    let options = ListOptions { column: None, no_header: true };
    assert_eq!(read_with("id\nt-1\ntotal", &options).unwrap(), ["id", "t-1", "total"]);
}

#[test]
fn the_notes_account_for_every_line() {
    let list = List::read(b"Report\n\nn,ID\n1,a\n2,a\nTotal,\n", &ListOptions::default()).unwrap();
    assert_eq!(
        list.notes(),
        [
            "the header is on line 3; the ids are in column 2, \"ID\"",
            "passed over line 1 (above the header): \"Report\"",
            "passed over line 6 (a total): \"Total,\"",
            "repeated ids count once: \"a\" on lines 4 and 5",
        ]
    );
}

#[test]
fn no_damage_to_a_list_causes_a_panic() {
    for form in FORMS.iter().skip(1).step_by(5) {
        for (at, _) in form.char_indices().step_by(3) {
            for damage in ["\"", "\n|", "\u{feff}é"] {
                let _ = read(format!("{}{damage}{}", &form[..at], &form[at..]));
            }
            let _ = read_with(&form[at..], &column("1"));
        }
    }
}

#[test]
fn bytes_of_another_encoding_matter_only_in_an_id() {
    let windows_1252 = b"Empf\xe4nger;message_id;Ort\r\nM\xfcller;007;K\xf6ln\r\n\"Jos\xe9\";t-2;\xdf\r\n";
    assert_eq!(read(windows_1252).unwrap(), ["007", "t-2"]);
    let error = read(b"name;message_id\nM\xfcller;007\nMeier;t-\xfc\n").unwrap_err();
    assert!(error.contains("line 3 is not valid UTF-8"), "{error}");

    // The first name ends in `ID`, and is not the column `ID`.
    let gbk = b"\xb6\xa9\xb5\xa5ID,note\n007,a\n";
    assert!(read(gbk).unwrap_err().contains("not clear which"));
    assert!(read_with(gbk, &column("ID")).unwrap_err().contains("no column"));
}
