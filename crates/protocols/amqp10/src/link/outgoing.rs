//! A link on which a client receives: its credit, and the messages that wait for some.
//!
//! The engine counts a consumer's credit too. Its count runs ahead of the link's by the messages that a filter has
//! left out, and by those that wait here.

use leveret_model::{DeliveryTag, Grant, Name};

use super::kept::{KeptMessage, KeptMessages};
use crate::filter::Filter;
use crate::session::LinkFlow;
use crate::wire::performative::{Attach, Flow, SenderSettles};

/// How many more messages a link with a filter takes from its stream than it has credit for. Without them, a client
/// with little credit would cost a round trip to the engine for each message that is left out.
const FILTER_LOOKAHEAD: u64 = 512;

/// Where its messages come from.
#[derive(Debug)]
pub(crate) enum Feed {
    None,
    Consumer {
        tag: Name,
        filter: Option<Box<Filter>>,
    },
    /// Direct reply-to, through the engine's session with this number.
    Replies(u16),
    /// With the name that it shares with the link for the requests.
    Management(Name),
}

#[derive(Debug)]
pub(crate) struct Outgoing {
    pub feed: Feed,
    pub sends_settled: bool,
    pub max_message_size: u64,
    /// The delivery count, and where the client's credit ends.
    count: u64,
    limit: u64,
    /// The credit that the engine has used.
    used: u64,
    pub drains: bool,
    pub wants_echo: bool,
    pub is_grant_due: bool,
    /// Those that wait for credit.
    pub waiting: KeptMessages,
    /// Those that come after `waiting`, and that the filter has had no time for yet.
    pub unfiltered: KeptMessages,
}

impl Outgoing {
    pub fn new(attach: &Attach<'_>) -> Self {
        Self {
            feed: Feed::None,
            sends_settled: attach.sender_settles == Some(SenderSettles::Always),
            max_message_size: attach.max_message_size.unwrap_or(u64::MAX),
            count: 0,
            limit: 0,
            used: 0,
            drains: false,
            wants_echo: false,
            is_grant_due: false,
            waiting: KeptMessages::default(),
            unfiltered: KeptMessages::default(),
        }
    }

    #[inline]
    pub fn credit(&self) -> u64 {
        self.limit.saturating_sub(self.count)
    }

    pub fn has_sent(&self) -> bool {
        self.count > 0
    }

    #[inline]
    pub fn filter(&self) -> Option<&Filter> {
        if let Feed::Consumer { filter, .. } = &self.feed { filter.as_deref() } else { None }
    }

    /// Returns whether the flow does no more than add credit.
    pub fn on_flow(&mut self, flow: &Flow) -> bool {
        let before = self.limit;
        if let Some(credit) = flow.link_credit {
            let unseen = (self.count as u32).wrapping_sub(flow.delivery_count).cast_signed().max(0);
            self.limit = (self.count + u64::from(credit)).saturating_sub(unseen.cast_unsigned().into());
        }
        let had_drained = std::mem::replace(&mut self.drains, flow.drains);
        self.wants_echo |= flow.wants_echo;
        self.limit >= before && !(had_drained || flow.drains || flow.wants_echo)
    }

    /// What the engine may deliver.
    pub fn grant(&self) -> Grant {
        if !self.unfiltered.is_empty() {
            return Grant { limit: self.used, drains: false };
        }
        let room = self.credit().saturating_sub(self.waiting.count());
        let lookahead = if room > 0 && self.filter().is_some() { FILTER_LOOKAHEAD } else { 0 };
        Grant { limit: self.used + room + lookahead, drains: self.drains }
    }

    #[inline]
    pub fn count_from_engine(&mut self) {
        self.used += 1;
    }

    /// Counts a message as sent, if it need not wait.
    ///
    /// The engine keeps a consumer without a filter within its credit. What it has delivered before it heard of less
    /// is sent, since the client cannot tell that from a message that was on its way.
    #[inline]
    pub fn try_send(&mut self) -> bool {
        let may_go = matches!(self.feed, Feed::Consumer { filter: None, .. })
            || (self.credit() > 0 && self.waiting.is_empty());
        self.count += u64::from(may_go);
        may_go
    }

    /// The next message that has waited, if there is credit for it. It counts as sent.
    pub fn send_waiting(&mut self, held_bytes: &mut usize) -> Option<KeptMessage> {
        if self.credit() == 0 {
            return None;
        }
        self.waiting.pop(held_bytes).inspect(|_| self.count += 1)
    }

    pub fn drop_waiting(&mut self, held_bytes: &mut usize) -> impl Iterator<Item = DeliveryTag> + use<> {
        self.waiting.clear(held_bytes).chain(self.unfiltered.clear(held_bytes))
    }

    /// The engine has ended a drain. Returns whether the client is to hear of that. If a filter has used up the
    /// engine's credit but not the client's, or has messages left to try, the drain goes on with the next grant.
    pub fn on_drained(&mut self, used: u64) -> bool {
        let unused = used.saturating_sub(std::mem::replace(&mut self.used, used)).min(self.credit());
        if !self.unfiltered.is_empty() {
            return false;
        }
        self.count += unused;
        let is_over = self.drains && self.credit() == 0;
        self.drains &= !is_over;
        is_over || unused > 0
    }

    /// Ends a drain that the engine has no part in. Returns whether there was one.
    pub fn drain_alone(&mut self) -> bool {
        if self.drains {
            self.count = self.count.max(self.limit);
        }
        std::mem::take(&mut self.drains)
    }

    pub fn flow(&self, handle: u32, available: u64, is_drained: bool) -> LinkFlow {
        let narrow = |count: u64| u32::try_from(count).unwrap_or(u32::MAX);
        let (credit, available) =
            (narrow(self.credit()), narrow(available + self.waiting.count() + self.unfiltered.count()));
        LinkFlow { handle, delivery_count: self.count as u32, credit, available: Some(available), is_drained }
    }
}
