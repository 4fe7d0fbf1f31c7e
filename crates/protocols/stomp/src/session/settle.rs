//! ACK and NACK, and the frames of transactions.

use leveret_model::{Disposition, SessionRequest, Transaction, text};

use super::Session;
use crate::error::ErrorFrame;
use crate::frame::Frame;
use crate::names::MessageName;
use crate::requests::{Requests, SESSION};
use crate::subscriptions::AckMode;
use crate::transactions;
use crate::unacked::Ack;

impl Session {
    #[inline]
    pub(super) fn settle(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), ErrorFrame> {
        let ack = self.ack_of(frame)?;
        if let Some(name) = frame.header("transaction") {
            self.transactions.add_ack(name, ack)?;
            self.conclude_if_asked(frame, SessionRequest::Echo, requests);
        } else {
            self.unacked.settle(ack, requests)?;
            self.conclude_if_asked(frame, SessionRequest::AwaitDurable, requests);
        }
        Ok(())
    }

    #[inline]
    fn ack_of(&self, frame: &Frame<'_>) -> Result<Ack, ErrorFrame> {
        let header = self.version.ack_header();
        let must_include = |message, article| {
            let detail = format!("\"{}\" must include {article} \"{header}\" header\n", text(frame.command));
            ErrorFrame::new(message, detail)
        };
        let id = frame.header(header).ok_or_else(|| must_include("Missing header", "the"))?;
        let name = MessageName::parse(id).ok_or_else(|| must_include("Invalid header", "a valid"))?;
        // After a reconnection, the same consumer and number stand for another message.
        let subscription =
            self.subscriptions.active(name.consumer_tag).filter(|_| *name.session == *self.name);
        let subscription = subscription.ok_or_else(|| {
            let detail = format!("Message with id \"{}\" has no subscription", text(id));
            ErrorFrame::new("Subscription not found", detail)
        })?;
        let disposition = match frame.command {
            b"ACK" => Disposition::Accepted,
            _ if frame.flag("requeue").unwrap_or(self.settings.default_nack_requeue) => Disposition::Failed,
            _ => Disposition::Rejected,
        };
        let is_cumulative = subscription.ack_mode == AckMode::Client;
        Ok(Ack { subscription: subscription.number, tag: name.tag, is_cumulative, disposition })
    }

    pub(super) fn begin(&mut self, frame: &Frame<'_>, requests: &mut Requests<'_>) -> Result<(), ErrorFrame> {
        self.transactions.begin(transaction_name(frame)?)?;
        self.conclude_if_asked(frame, SessionRequest::Echo, requests);
        Ok(())
    }

    pub(super) fn abort(&mut self, frame: &Frame<'_>, requests: &mut Requests<'_>) -> Result<(), ErrorFrame> {
        self.transactions.remove(transaction_name(frame)?)?;
        self.conclude_if_asked(frame, SessionRequest::Echo, requests);
        Ok(())
    }

    pub(super) fn commit(
        &mut self,
        frame: &Frame<'_>,
        requests: &mut Requests<'_>,
    ) -> Result<(), ErrorFrame> {
        let name = transaction_name(frame)?;
        let open = self.transactions.remove(name)?;
        if open.has_failed {
            return Err(transactions::failed(name));
        }
        // Each error from here on closes the connection, which gives back the deliveries that have been taken.
        let mut whole = Transaction { publishes: open.publishes, ..Transaction::default() };
        for ack in open.acks {
            self.unacked.take(ack, |tag| whole.settlements.push((SESSION, tag, ack.disposition)))?;
        }
        if whole.settlements.len() > Transaction::MAX_BYTES / Transaction::OVERHEAD_BYTES {
            return Err(transactions::too_large());
        }
        for declaration in open.queues.into_values() {
            requests.push(SessionRequest::EnsureQueue(declaration.into()));
        }
        let mut wants_reply = false;
        for receipt in open.receipts.iter().map(|id| &id[..]).chain(frame.header("receipt")) {
            wants_reply = self.answers.await_reply(requests.frame, Some(receipt));
        }
        requests.conclude(SessionRequest::CommitWhole(whole.into()), wants_reply);
        Ok(())
    }
}

fn transaction_name<'a>(frame: &Frame<'a>) -> Result<&'a [u8], ErrorFrame> {
    frame.header("transaction").ok_or_else(|| {
        let detail = format!("\"{}\" must include a 'transaction' header\n", text(frame.command));
        ErrorFrame::new("Missing transaction", detail)
    })
}
