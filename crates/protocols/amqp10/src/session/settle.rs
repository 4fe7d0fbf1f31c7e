//! A receiver's outcomes, alone and in transactions.

use leveret_convert::annotations_table;
use leveret_model::{Arguments, Disposition, SessionRequest};

use super::Session;
use crate::context::Context;
use crate::fault::{Fault, ROLLED_BACK};
use crate::link::Link;
use crate::requests::Answer;
use crate::transactions::{Ending, Retirement};
use crate::wire::performative;
use crate::wire::state::{DeliveryState, Outcome, Report, TransactionId};

impl Session {
    /// An error is the session's.
    #[inline]
    pub fn on_disposition(
        &mut self,
        cx: &mut Context,
        frame: performative::Disposition<'_>,
    ) -> Result<(), Fault> {
        let performative::Disposition { is_receiver, first, last, is_settled, state } = frame;
        let DeliveryState { outcome, annotations, transaction } = state;
        // A sender's disposition only settles what the broker has forgotten already.
        let Some((first_id, last_id)) = self.outbox.delivery_ids(first, last).filter(|_| is_receiver) else {
            return Ok(());
        };
        let Some(outcome) = outcome.or(is_settled.then_some(Outcome::Released)) else { return Ok(()) };
        let annotations = match annotations {
            none if none.is_empty() => None,
            some => Some(Arguments::from(annotations_table(some)?.as_table())),
        };
        let ids = first_id..=last_id;
        let names_released = transaction.is_some() && self.unsettled.may_name_released(ids.clone());
        let was_retired = if is_settled {
            self.unsettled.forget_retired(ids.clone())
        } else {
            self.unsettled.is_any_retired(ids.clone())
        };
        if let Some(id) = transaction.map(TransactionId::of) {
            let awaits_any = self.unsettled.awaits_any(ids.clone());
            if awaits_any {
                cx.transactions.check(id)?;
            }
            if names_released || !(awaits_any || was_retired) {
                // They have gone back to their queue with their link, and a commit would not be the whole of the work.
                let description =
                    "the transaction has an outcome for a delivery that is no longer the client's";
                cx.transactions.fail(id, &Fault::new(ROLLED_BACK, description));
            }
            while let Some((delivery_id, tag, link)) = self.unsettled.take(ids.clone()) {
                if !is_settled {
                    self.unsettled.retire(delivery_id);
                }
                let (session, outcome, annotations) = (self.number, outcome.clone(), annotations.clone());
                cx.transactions
                    .add_retirement(id, Retirement { session, link, delivery_id, tag, outcome, annotations });
            }
            return Ok(());
        }
        self.unsettled.settle_range(ids, outcome.disposition(), |tag| {
            if let Some(annotations) = annotations.clone() {
                cx.requests.ask_session(self.number, SessionRequest::Annotate(tag, annotations), None);
            }
        });
        if !is_settled {
            self.gathered.awaits_durability = true;
            self.answer(Answer::Disposition(Report { last, ..Report::to_receiver(first, outcome) }));
        }
        Ok(())
    }

    /// After a rollback, a delivery that the client still knows is its own again. Any other goes back to its queue, and
    /// has failed unless the client had meant to release it.
    pub fn on_transaction_ended(&mut self, retirement: Retirement, ending: Ending) {
        let Retirement { link, delivery_id, tag, outcome, .. } = retirement;
        let is_known = self.unsettled.forget_retired(delivery_id..=delivery_id)
            && self.links.by_id.get(&link).is_some_and(Link::is_live);
        match ending {
            Ending::Committed => {
                self.unsettled.forget(tag.0, tag.0 + 1);
                self.report(is_known.then(|| Report::to_receiver(delivery_id as u32, outcome)));
            }
            Ending::RolledBack if is_known => self.unsettled.await_client(delivery_id, tag, link),
            Ending::RolledBack if outcome.disposition() == Disposition::Released => {
                self.unsettled.settle(tag, Disposition::Released);
            }
            Ending::RolledBack => self.unsettled.settle(tag, Disposition::Failed),
        }
    }
}
