//! The only Erlang that `eval` understands: reading and setting `consumer_timeout`.

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Expression {
    GetTimeout,
    /// In milliseconds. `None` turns the timeout off.
    SetTimeout(Option<u64>),
}

pub(crate) fn parse(source: &str) -> Option<Expression> {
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
