//! The contents of a message from an LDAP server.

use leveret_auth::ldap::Response;

const NO_CONTROLS: [u8; 2] = [0xa0, 0];

pub fn check(input: &[u8]) {
    let Ok(decoded) = Response::decode(input) else { return };
    let with_controls = Response::decode(&[input, &NO_CONTROLS].concat()).unwrap();
    assert_eq!(format!("{with_controls:?}"), format!("{decoded:?}"));
    match decoded.1 {
        Response::Bind(outcome) | Response::SearchDone(outcome) | Response::Extended(outcome) => {
            let shown = outcome.to_string();
            assert!(shown.len() < 1000 && !shown.contains(char::is_control), "{shown}");
        }
        Response::Entry(entry) => assert!(entry.name.len() + entry.values.concat().len() < input.len()),
        Response::Reference => {}
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds: [&[u8]; 5] = [
        b"\x02\x01\x01\x61\x84\0\0\0\x0f\x0a\x01\x31\x04\0\x04\x08data 52e",
        b"\x02\x01\x02\x64\x1a\x04\x04cn=a\x30\x12\x30\x10\x04\x04mail\x31\x08\x04\x02ab\x04\x02cd",
        b"\x02\x01\x02\x73\x0a\x04\x08ldap://a",
        b"\x02\x02\x01\x02\x65\x0b\x0a\x01\x20\x04\x04dc=x\x04\0",
        b"\x02\x01\0\x78\x0c\x0a\x01\x34\x04\0\x04\0\x8a\x031.3",
    ];
    seeds.map(|seed| Response::decode(seed).map(|_| seed.to_vec()).unwrap()).into()
}
