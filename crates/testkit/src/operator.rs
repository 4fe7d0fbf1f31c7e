//! An operator's commands as plain calls.

use leveret_engine::{Engine, Execution};
use leveret_model::{
    Actor, Arguments, BindingSpec, Command, Conditions, Definitions, Error, ExchangeSpec, FromAnswer,
    ImportOutcome, Name, Parameter, Permission, Policy, PolicyKind, Put, QueueSpec, TopicPermission,
    UserSpec, VhostSpec,
};

const MAX_SLICES: usize = 100_000;

pub trait Operator {
    /// Lets the engine work until the command is done. It must not need the disk.
    fn run<T: FromAnswer>(&mut self, actor: Actor, command: Command) -> Result<T, Error>;

    fn put_vhost(&mut self, spec: &VhostSpec) -> Result<Put, Error> {
        self.run(Actor::Operator, Command::PutVhost(spec.clone()))
    }

    fn remove_vhost(&mut self, name: &str) -> Result<(), Error> {
        self.run(Actor::Operator, Command::DeleteVhost(name.into()))
    }

    fn set_vhost_limit(&mut self, vhost: &str, limit: &str, value: Option<i64>) -> Result<(), Error> {
        self.run(Actor::Operator, Command::SetVhostLimit { vhost: vhost.into(), limit: limit.into(), value })
    }

    fn put_user(&mut self, spec: &UserSpec) -> Result<Put, Error> {
        self.run(Actor::Operator, Command::PutUser(spec.clone(), Vec::new()))
    }

    fn accept_users(&mut self, names: &[String]) -> Result<Vec<Name>, Error> {
        self.run(Actor::Operator, Command::AcceptUsers(names.into()))
    }

    fn remove_user(&mut self, name: &str) -> Result<(), Error> {
        self.run(Actor::Operator, Command::DeleteUser(name.into()))
    }

    fn put_permission(&mut self, permission: &Permission) -> Result<Put, Error> {
        self.run(Actor::Operator, Command::PutPermission(permission.clone()))
    }

    fn remove_permission(&mut self, vhost: &str, user: &str) -> Result<(), Error> {
        self.run(Actor::Operator, Command::DeletePermission { vhost: vhost.into(), user: user.into() })
    }

    fn put_topic_permission(&mut self, permission: &TopicPermission) -> Result<Put, Error> {
        self.run(Actor::Operator, Command::PutTopicPermission(permission.clone()))
    }

    fn remove_topic_permissions(
        &mut self,
        vhost: &str,
        user: &str,
        exchange: Option<&str>,
    ) -> Result<(), Error> {
        self.run(
            Actor::Operator,
            Command::DeleteTopicPermissions {
                vhost: vhost.into(),
                user: user.into(),
                exchange: exchange.map(Into::into),
            },
        )
    }

    fn put_policy(&mut self, policy: &Policy) -> Result<Put, Error> {
        self.run(Actor::Operator, Command::PutPolicy { policy: policy.clone(), is_forced: true })
    }

    fn remove_policy(&mut self, kind: PolicyKind, vhost: &str, name: &str) -> Result<(), Error> {
        self.run(Actor::Operator, Command::DeletePolicy { kind, vhost: vhost.into(), name: name.into() })
    }

    fn put_parameter(&mut self, parameter: &Parameter) -> Result<Put, Error> {
        self.run(Actor::Operator, Command::PutParameter(parameter.clone()))
    }

    fn remove_parameter(&mut self, vhost: &str, component: &str, name: &str) -> Result<(), Error> {
        self.run(
            Actor::Operator,
            Command::DeleteParameter { vhost: vhost.into(), component: component.into(), name: name.into() },
        )
    }

    fn put_global_parameter(&mut self, name: &str, value: &str) -> Result<Put, Error> {
        self.run(Actor::Operator, Command::PutGlobalParameter { name: name.into(), value: value.into() })
    }

    fn remove_global_parameter(&mut self, name: &str) -> Result<(), Error> {
        self.run(Actor::Operator, Command::DeleteGlobalParameter(name.into()))
    }

    fn import(&mut self, definitions: &Definitions) -> Result<ImportOutcome, Error> {
        self.run(
            Actor::Operator,
            Command::Import(Definitions { is_forced: true, ..definitions.clone() }.into()),
        )
    }

    fn put_exchange(&mut self, actor: Actor, spec: &ExchangeSpec) -> Result<Put, Error> {
        self.run(actor, Command::PutExchange(spec.clone()))
    }

    fn remove_exchange(
        &mut self,
        actor: Actor,
        vhost: &str,
        name: &str,
        conditions: Conditions,
    ) -> Result<(), Error> {
        self.run(actor, Command::DeleteExchange { vhost: vhost.into(), name: name.into(), conditions })
    }

    fn put_queue(&mut self, actor: Actor, spec: &QueueSpec) -> Result<Put, Error> {
        self.run(actor, Command::PutQueue(spec.clone()))
    }

    fn remove_queue(
        &mut self,
        actor: Actor,
        vhost: &str,
        name: &str,
        conditions: Conditions,
    ) -> Result<u64, Error> {
        self.run(actor, Command::DeleteQueue { vhost: vhost.into(), name: name.into(), conditions })
    }

    fn purge(&mut self, actor: Actor, vhost: &str, name: &str) -> Result<u64, Error> {
        self.run(actor, Command::PurgeQueue { vhost: vhost.into(), name: name.into() })
    }

    fn put_binding(&mut self, actor: Actor, spec: &BindingSpec) -> Result<Put, Error> {
        self.run(actor, Command::PutBinding(spec.clone()))
    }

    fn remove_binding(&mut self, actor: Actor, spec: &BindingSpec) -> Result<(), Error> {
        self.run(actor, Command::DeleteBinding(spec.clone()))
    }

    fn set_overrides(
        &mut self,
        actor: Actor,
        vhost: &str,
        queue: &str,
        overrides: &Arguments,
    ) -> Result<(), Error> {
        self.run(
            actor,
            Command::SetOverrides { vhost: vhost.into(), queue: queue.into(), overrides: overrides.clone() },
        )
    }
}

impl Operator for Engine {
    fn run<T: FromAnswer>(&mut self, actor: Actor, command: Command) -> Result<T, Error> {
        let id = match self.execute(actor, command) {
            Execution::Done(answer) => return answer.map(T::from_answer),
            Execution::Started(id) => id,
        };
        let finished = (0..MAX_SLICES).find_map(|_| {
            self.work();
            self.take_finished().into_iter().find(|job| job.id == id)
        });
        finished.expect("the command waits for the disk").answer.map(T::from_answer)
    }
}
