//! Patterns are read as RabbitMQ reads them: as PCRE, over bytes.

use leveret_model::{Pattern, TopicPermission};

/// A pattern, a name that it matches, and one that it does not.
const CASES: &[[&str; 3]] = &[
    [r"^\w{1,32}$", "orders_1", "orders.1"],
    [r"^[\w.-]{1,255}$", "a.b-c", "a b"],
    [r"^.{1,255}$", "ж", ""],
    [r"^[\w-.]+$", "a-b.c", "a,b"],
    [r"^\Qa.b\E$", "a.b", "axb"],
    [r"^\Qa.b", "a.b", "axb"],
    [r"^[\Q]-a\E]+$", "]-a", "^"],
    [r"^\w+$", "w", "ж"],
    [r"^\d$", "3", "٣"],
    [r"^\S\s\S$", "a b", "a\u{2003}b"],
    [r"^[[:alpha:]]+$", "ab", "ж"],
    [r"^[^[:^digit:]]$", "1", "a"],
    [r"a\b", "a☃", "ab"],
    [r"(?i)^kж$", "Kж", "kЖ"],
    [r"(?i)^k$", "K", "\u{212a}"],
    [r"(?i)^[^a]$", "b", "A"],
    [r"^(a(?i)b)c$", "aBc", "aBC"],
    [r"^..$", "ж", "жж"],
    [r"^\xd0\266$", "ж", "Ð¶"],
    [r"^[]a[]+$", "[a]", "b"],
    [r"^[a&&b~~]+$", "a&b~", "c"],
    [r"^[+--]$", ",", "."],
    [r"^{username}\.a{,2}}$", "{username}.a{,2}}", "{username}.aa}"],
    [r"^\<a\>\_\-\y$", "<a>_-y", "a"],
    [r"^a\hb\Z", "a\tb", "a1b"],
    [r"^a$", "a\n", "a\nb"],
    [r"^\cA\e\0\N$", "\x01\x1b\0a", "\x01\x1b\0\n"],
    [r"(?x) ^ a [ ] b \# $ # comment", "a b#", "ab#"],
    [r"^a(?#comment)b$", "ab", "acommentb"],
    [r"^(?<one>a)(?'two'b)(?P<three>c)\k{one}(?P=two)\g3\g{-1}\1$", "abcabcca", "abcabccb"],
    [r"^(a|b)(?1)$", "ab", "ac"],
    [r"^(a)?(?(1)b|c)$", "ab", "ac"],
    [r"^a++b?+(?>c)$", "aabc", "aab"],
    [r"^(?!amq\.).*(?<!\.dead)$", "orders", "orders.dead"],
    [r"^(?|a|b)c$", "bc", "c"],
    [r"[[:<:]]a[[:>:]]", "b.a.b", "bab"],
    [r"^\p{Lu}\PL$", "A1", "a1"],
];

#[test]
fn the_syntax_and_the_classes_are_pcres() {
    for [source, matched, other] in CASES {
        let pattern = Pattern::new(source).unwrap_or_else(|refusal| panic!("{}", refusal.reason));
        assert_eq!([matched, other].map(|name| pattern.matches(name.as_bytes())), [true, false], "{source}");
    }
}

#[test]
fn what_pcre_refuses_is_refused() {
    for source in [
        "(",
        ")",
        "[a",
        "[]",
        "[b-a]",
        "a\\",
        r"\x{100}",
        r"\u0041",
        "[[:what:]]",
        "[:alpha:]",
        "*a",
        "(?z)",
        r"\1",
    ] {
        let is_refused = Pattern::new(source).is_err_and(|refusal| refusal.reason.contains(source));
        assert!(is_refused, "{source}");
    }
}

#[test]
fn a_variable_is_plain_text_within_quotes_and_without() {
    for source in [r"^{username}$", r"^\Q{username}\E$", r"^\Q\E{username}$", r"(?x)^ {username} $"] {
        let permission = TopicPermission::new("/", r"a. \E|b", "amq.topic", source, "").unwrap();
        assert_eq!(
            [r"a. \E|b", "b", r"ax \E|b"].map(|key| permission.write.matches(key.as_bytes())),
            [true, false, false]
        );
    }
}

#[test]
fn no_pattern_causes_a_panic() {
    let pieces: Vec<_> =
        r"\ [ ] ( ) (? { } ^ $ - : < > ' Q E P p x c g k 0 1 9 , * + | # ж R &".split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let source: String = (0..random.usize(1..9)).map(|_| *random.choice(&pieces).unwrap()).collect();
        _ = Pattern::new(&source).map(|pattern| pattern.matches(b"a1\xff"));
    }
}
