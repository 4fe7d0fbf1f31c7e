//! Trying an import on a copy of the definitions, in slices, before anything is changed.

use std::collections::VecDeque;

use leveret_model::{
    Actor, BindingSpec, Definitions, Error, ExchangeId, ImportOutcome, MessageId, Password, QueueId, UserSpec,
};

use super::import_step::{ImportProgress, steps_of};
use super::resources;
use super::slice::{JOB_SLICE, Slice, Step};
use crate::catalog::footprint::Footprint;
use crate::journal::import_step::ImportStep;
use crate::journal::record::Change;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::settings::{AuditSettings, Settings};
use crate::state::State;
use crate::storage::index::memtable::Memtable;
use crate::topology::bindings;
use crate::topology::caller::Caller;

pub(super) struct DryRun {
    clients: Clients,
    state: State,
    cx: Context,
    /// What is still to be copied.
    exchanges: VecDeque<ExchangeId>,
    queues: VecDeque<QueueId>,
    untried: Box<dyn Iterator<Item = ImportStep> + Send>,
    progress: ImportProgress,
    /// What the steps add to the topology.
    added: Footprint,
    /// The steps that have passed, in lists of one slice.
    passed: VecDeque<Vec<ImportStep>>,
}

impl DryRun {
    /// The copy has no messages, bindings or policies, as no step fails for those.
    pub fn new(live: &State, cx: &mut Context, definitions: Definitions) -> Self {
        let mut state = State::default();
        for change in live.catalog.as_changes().into_iter().filter(|it| !matches!(it, Change::PolicySet(_))) {
            state.apply(change).expect("each change comes after what it names");
        }
        Self {
            clients: Clients::default(),
            state,
            cx: Context::new(
                Settings {
                    audit: AuditSettings { is_enabled: false, ..cx.settings.audit },
                    ..cx.settings.clone()
                },
                cx.now,
                cx.random.bytes(),
                Memtable::default(),
                MessageId::default(),
            ),
            exchanges: live.exchanges.ids().into(),
            queues: live.queues.live_ids().into(),
            untried: Box::new(steps_of(definitions)),
            progress: ImportProgress { checks_queue_limit: true, ..ImportProgress::default() },
            added: Footprint::default(),
            passed: VecDeque::new(),
        }
    }

    /// Ends with the steps, in which each plain password has become its hash, since they may be journalled.
    pub fn step(
        &mut self,
        live: &State,
        cx: &Context,
        slice: &mut Slice,
    ) -> Result<Step<VecDeque<Vec<ImportStep>>>, Error> {
        // What clients delete meanwhile is left out.
        while let Some(id) = slice.next(&cx.meter, &mut self.exchanges) {
            _ = live
                .exchanges
                .get(id)
                .map(|it| self.state.apply(Change::ExchangeDeclared(it.definition().clone())));
        }
        while let Some(id) = slice.next(&cx.meter, &mut self.queues) {
            _ = live
                .queues
                .get(id)
                .map(|it| self.state.apply(Change::QueueDeclared(it.definition().clone())));
        }
        while slice.admits(&cx.meter) {
            let Some(step) = self.untried.next() else {
                let complaint = live.footprint().complaint(
                    self.added,
                    &cx.settings.quotas,
                    cx.alarms.topology_bytes_at_alarm,
                );
                return match complaint {
                    Some(complaint) => {
                        Err(Error::invalid(format!("cannot import the definitions: {complaint}")))
                    }
                    None => Ok(Step::Done(std::mem::take(&mut self.passed))),
                };
            };
            let steps_before = self.cx.meter.steps();
            self.try_step(live, step)?;
            cx.meter.add(self.cx.meter.steps() - steps_before);
        }
        Ok(Step::Continue)
    }

    pub fn take_outcome(&mut self) -> ImportOutcome {
        std::mem::take(&mut self.progress.outcome)
    }

    fn try_step(&mut self, live: &State, mut step: ImportStep) -> Result<(), Error> {
        let before = self.state.footprint();
        self.progress.take(&mut self.clients, &mut self.state, &mut self.cx, &step)?;
        let is_bound_already = |spec: &BindingSpec| {
            let caller = Caller::of(&live.catalog, &Actor::Operator, &spec.vhost);
            caller
                .and_then(|it| bindings::find(live, &it, &resources::binding_request(spec)))
                .is_ok_and(|it| it.is_some())
        };
        if !matches!(&step, ImportStep::Binding(spec) if is_bound_already(spec)) {
            self.added += self.state.footprint();
            self.added -= before;
        }
        if let ImportStep::User(UserSpec { name, password: Some(password), .. }) = &mut step {
            *password = Password::Hashed(self.state.catalog.existing_user(name.as_bytes())?.password.clone());
        }
        match self.passed.back_mut().filter(|last| last.len() < JOB_SLICE) {
            Some(last) => last.push(step),
            None => self.passed.push_back(vec![step]),
        }
        Ok(())
    }
}
