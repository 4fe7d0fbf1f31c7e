//! The only Erlang that `eval` understands: reading and setting `consumer_timeout`, the check of a
//! password that Puppet makes at each run, and the Cluster Operator's older startup probe.

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Expression {
    GetTimeout,
    ReachedTargetSize,
    /// In milliseconds. `None` turns the timeout off.
    SetTimeout(Option<u64>),
    CheckPassword {
        user: String,
        password: String,
    },
}

pub(crate) fn parse(source: &str) -> Option<Expression> {
    if source.trim().trim_end_matches('.') == "rabbit_nodes:reached_target_cluster_size()" {
        return Some(Expression::ReachedTargetSize);
    }
    parse_login(source).or_else(|| parse_timeout(source))
}

fn parse_login(source: &str) -> Option<Expression> {
    let (user, rest) = binary(source.trim().strip_prefix("rabbit_access_control:check_user_pass_login(")?)?;
    let (password, rest) = binary(rest.strip_prefix(',')?)?;
    matches!(rest, ")" | ").").then_some(Expression::CheckPassword { user, password })
}

/// The text of the `list_to_binary("…")` or `<<"…">>` at the start, and what follows it.
fn binary(source: &str) -> Option<(String, &str)> {
    let forms = [("list_to_binary(\"", ")"), ("<<\"", ">>")];
    let (quoted, end) =
        forms.iter().find_map(|(start, end)| Some((source.trim_start().strip_prefix(start)?, end)))?;
    let (mut characters, mut text) = (quoted.chars(), String::new());
    loop {
        match characters.next()? {
            '"' => return Some((text, characters.as_str().strip_prefix(end)?.trim_start())),
            '\\' => text.push(characters.next()?),
            character => text.push(character),
        }
    }
}

fn parse_timeout(source: &str) -> Option<Expression> {
    let spaced = [":", "(", ")", ",", "."]
        .iter()
        .fold(source.to_owned(), |text, mark| text.replace(mark, &format!(" {mark} ")));
    let tokens: Vec<_> = spaced.split_whitespace().map(unquoted).collect();
    let ["application", ":", function, "(", "rabbit", ",", "consumer_timeout", rest @ ..] =
        tokens.strip_suffix(&["."]).unwrap_or(&tokens)
    else {
        return None;
    };
    match (*function, rest) {
        ("get_env", [")"]) => Some(Expression::GetTimeout),
        ("unset_env", [")"]) | ("set_env", [",", "undefined" | "infinity" | "false", ")"]) => {
            Some(Expression::SetTimeout(None))
        }
        ("set_env", [",", number, ")"]) => {
            Some(Expression::SetTimeout(Some(number.replace('_', "").parse().ok()?)))
        }
        _ => None,
    }
}

fn unquoted(atom: &str) -> &str {
    atom.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(atom)
}

#[cfg(test)]
mod tests {
    use super::Expression::*;
    use super::*;

    #[test]
    fn spacing_and_the_final_dot_do_not_matter() {
        for (source, expected) in [
            ("application:get_env(rabbit,consumer_timeout).", GetTimeout),
            (" application : get_env ( rabbit ,\r\n\t'consumer_timeout' ) ", GetTimeout),
            ("application:set_env(rabbit, consumer_timeout, 120_000) .", SetTimeout(Some(120_000))),
            ("application:set_env(rabbit,consumer_timeout,undefined).", SetTimeout(None)),
            ("application:unset_env(rabbit,consumer_timeout).", SetTimeout(None)),
        ] {
            assert_eq!(parse(source), Some(expected), "{source}");
        }
    }

    #[test]
    fn a_password_is_read_with_its_punctuation() {
        let expected = Some(CheckPassword { user: "ann".into(), password: "a\"), b.".into() });
        for arguments in
            [r#"list_to_binary("ann"), list_to_binary("a\"), b.")"#, r#"<<"ann">>,<<"a\"), b.">>"#]
        {
            assert_eq!(
                parse(&format!("rabbit_access_control:check_user_pass_login({arguments}).")),
                expected
            );
        }
        assert_eq!(parse(r#"rabbit_access_control:check_user_pass_login(<<"ann">>, <<"open\"#), None);
    }

    #[test]
    fn anything_else_is_refused() {
        for value in ["-1", "1 000", "1.5", "60*1000", "99999999999999999999", "1), halt(", ""] {
            assert_eq!(
                parse(&format!("application:set_env(rabbit,consumer_timeout,{value}).")),
                None,
                "{value}"
            );
        }
        for source in ["", "node().", "application:get_env(rabbit,heartbeat)."] {
            assert_eq!(parse(source), None, "{source}");
        }
    }
}
