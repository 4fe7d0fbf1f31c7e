//! The plain text without which a pattern cannot match, by which an index finds the patterns to try.

use fancy_regex::Expr;

/// Each match contains one of these texts. `None` if no such texts are known.
pub(super) fn required(expr: &Expr) -> Option<Vec<String>> {
    match expr {
        Expr::Literal { val, casei: false } => Some(vec![val.clone()]),
        Expr::Group(inner) => required(inner),
        Expr::AtomicGroup(inner) | Expr::Repeat { child: inner, lo: 1.., .. } => required(inner),
        Expr::Alt(branches) => {
            branches.iter().map(required).collect::<Option<Vec<_>>>().map(|all| all.concat())
        }
        Expr::Concat(parts) => {
            let runs = parts.chunk_by(|one, next| literal(one).and(literal(next)).is_some());
            let choices = runs.filter_map(|run| match run {
                [part] => required(part),
                _ => Some(vec![run.iter().filter_map(literal).collect()]),
            });
            choices.max_by_key(|texts| texts.iter().map(String::len).min())
        }
        _ => None,
    }
}

fn literal(expr: &Expr) -> Option<&str> {
    if let Expr::Literal { val, casei: false } = expr { Some(val) } else { None }
}
