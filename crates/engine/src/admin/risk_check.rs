//! Refusing policies that put more messages at risk than the request allows.

use std::collections::VecDeque;

use leveret_model::{Error, QueueId};

use super::preconditions::check_messages;
use super::risk::{self, ProposedRules};
use super::slice::{Slice, Step};
use crate::catalog::policy::PoliciesInForce;
use crate::catalog::vhost::Vhost;
use crate::queue::Queue;
use crate::runtime::Context;
use crate::state::State;

/// Finds the queues' new rules in slices, and counts their messages in the last.
pub(super) struct RiskCheck {
    max_messages: u64,
    unchecked: VecDeque<QueueId>,
    proposed: Vec<ProposedRules>,
}

impl RiskCheck {
    pub fn new<'a>(max_messages: u64, vhosts: impl IntoIterator<Item = &'a Vhost>) -> Self {
        let unchecked = vhosts.into_iter().flat_map(|vhost| vhost.queues().values().copied()).collect();
        Self { max_messages, unchecked, proposed: Vec::new() }
    }

    /// `policies_of` gives what would be in force for a queue.
    pub fn step(
        &mut self,
        state: &State,
        cx: &Context,
        slice: &mut Slice,
        policies_of: impl Fn(&Queue) -> Option<Box<PoliciesInForce>>,
    ) -> Result<Step<()>, Error> {
        while let Some(id) = slice.next(&cx.meter, &mut self.unchecked) {
            let Some(queue) = state.queues.get(id) else { continue };
            let policies = policies_of(queue);
            if policies.as_deref() != queue.policies() {
                self.proposed.push(ProposedRules::new(state, cx, queue, policies.as_deref()));
            }
        }
        if !self.unchecked.is_empty() {
            return Ok(Step::Continue);
        }
        check_messages(risk::total(&risk::assess(state, cx, &self.proposed)), self.max_messages)
            .map(Step::Done)
    }
}
