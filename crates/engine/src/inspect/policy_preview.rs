//! What a change to a policy or to a queue's overrides would do, before it is made.

use leveret_model::{Arguments, Name};

use crate::admin::risk::{self, ProposedRules, Risk};

/// The settings in force, by policy key.
#[derive(Clone, Debug)]
pub struct SettingsChange {
    pub before: Arguments,
    pub after: Arguments,
}

#[derive(Clone, Debug)]
pub struct OverridesPreview {
    pub settings: SettingsChange,
    /// To the queue, and to those that take its dead letters.
    pub risks: Vec<Risk>,
}

impl OverridesPreview {
    pub fn messages_at_risk(&self) -> u64 {
        risk::total(&self.risks)
    }
}

/// For a queue or an exchange that a proposal matches, or that the policy governs now.
#[derive(Clone, Debug)]
pub struct Effect {
    pub name: Name,
    /// Of the proposal's kind.
    pub policy_before: Option<Name>,
    pub policy_after: Option<Name>,
    pub settings: SettingsChange,
    /// Of a queue, for `PreviewReader::risks`.
    pub rules: Option<ProposedRules>,
}
