//! Damage that the list alone does not show: `007` saved as `7`, or `1001` as `1001.0`. Ids are never
//! matched loosely; a likeness between a missing id and an unexpected one is only pointed out.

use foldhash::HashMap;

use crate::Finding;

/// A spreadsheet turns later digits into zeros.
const SPREADSHEET_DIGITS: usize = 15;

pub(crate) fn note(missing: &[Finding], unexpected: &[String]) -> Option<String> {
    if missing.is_empty() || unexpected.is_empty() {
        return None;
    }
    let by_essence: HashMap<_, _> =
        missing.iter().map(|finding| (normalised(&finding.id), finding)).collect();
    let (finding, twin) = unexpected.iter().find_map(|id| {
        Some((by_essence.get(&normalised(id)).or_else(|| by_essence.get(&rounded(id)?))?, id))
    })?;
    Some(format!(
        "line {}: \"{}\" is missing, but \"{twin}\" arrived. Ids are compared exactly; a spreadsheet or an \
         export may have changed those in the list",
        finding.line, finding.id
    ))
}

fn normalised(id: &str) -> String {
    let id = id.strip_suffix(".0").or_else(|| id.strip_suffix(".00")).unwrap_or(id);
    let kept = id.chars().filter(|character| !(character.is_whitespace() || ",.'{}".contains(*character)));
    kept.skip_while(|character| matches!(character, '0' | '+')).flat_map(char::to_lowercase).collect()
}

fn rounded(id: &str) -> Option<String> {
    let kept = id.get(..SPREADSHEET_DIGITS).filter(|_| id.bytes().all(|byte| byte.is_ascii_digit()))?;
    Some(format!("{kept:0<width$}", width = id.len()))
}
