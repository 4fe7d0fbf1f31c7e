//! What a new password must be like. A hash tells nothing of that, and is always taken.

use leveret_model::{Error, Pattern};

#[derive(Clone, Default)]
pub struct PasswordRules {
    pub min_bytes: usize,
    pub pattern: Option<Pattern>,
}

impl PasswordRules {
    pub(crate) fn check(&self, password: &str) -> Result<(), Error> {
        let reason = if password.len() < self.min_bytes {
            format!("minimum required password length is {}", self.min_bytes)
        } else if self.pattern.as_ref().is_some_and(|pattern| !pattern.matches(password.as_bytes())) {
            "the password does not match credential_validator.regexp".into()
        } else {
            return Ok(());
        };
        Err(Error::invalid(reason))
    }
}
