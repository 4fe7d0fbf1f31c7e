//! What an operator asks the engine to do, and what comes of it. The engine does a long command in slices,
//! between clients' requests.

use crate::accounts::{ConsoleLogin, Limits, Permission, TopicPermission};
use crate::audit::{AuditEvent, AuditPage, AuditQuery};
use crate::browse::{Page, Peek};
use crate::definitions::Parameter;
use crate::ids::{ConnectionId, QueueId};
use crate::migration::MigrationStep;
use crate::name::{Arguments, Name};
use crate::policy::{Policy, PolicyKind};
use crate::preconditions::Preconditions;
use crate::repair::{Export, ExportPart, ImportedMessage, Repair, RepairOutcome};
use crate::specs::{
    BindingSpec, Conditions, Definitions, ExchangeSpec, ImportOutcome, Put, QueueSpec, UserSpec, VhostSpec,
};
use crate::stream::{ReadStream, StreamPage};

#[derive(Clone, Debug)]
pub enum Command {
    /// Does nothing. As any answer, its own comes once all that has happened so far is durable.
    AwaitDurable,
    /// The command, if the preconditions hold when its turn comes. Otherwise it is `NotAllowed`.
    If(Box<Preconditions>, Box<Command>),
    /// The answer is `Put`, as for each command of that name. A user who creates one may do anything in it.
    PutVhost(VhostSpec),
    /// As `PutVhost`, but leaves one that exists as it is.
    AddVhost(VhostSpec),
    /// As `PutVhost`, for one that must exist.
    UpdateVhost(VhostSpec),
    /// Without a value, the limit is cleared.
    SetVhostLimit {
        vhost: String,
        limit: String,
        value: Option<i64>,
    },
    /// Replaces all its limits. The answer is `Put`, and it counts as created if there was none.
    PutVhostLimits {
        vhost: String,
        limits: Limits,
    },
    /// Closes its connections, and deletes all that is in it.
    DeleteVhost(String),
    /// A new user gets the permissions too.
    PutUser(UserSpec, Vec<Permission>),
    /// As `PutUser`, but leaves one that exists as it is.
    AddUser(UserSpec),
    /// As `PutUser`, for one that must exist.
    UpdateUser(UserSpec),
    /// Without a value, the limit is cleared.
    SetUserLimit {
        user: String,
        limit: String,
        value: Option<i64>,
    },
    /// Lets users that a repair has left log in from other machines again: those named, or else all. The
    /// answer is `Names`, of those that had not been accepted before.
    AcceptUsers(Vec<String>),
    /// Closes its connections. Its permissions go with it.
    DeleteUser(String),
    /// As `DeleteUser`, for those of them that exist.
    DeleteUsers(Vec<String>),
    PutPermission(Permission),
    DeletePermission {
        vhost: String,
        user: String,
    },
    /// It counts as created if the user had none in that virtual host.
    PutTopicPermission(TopicPermission),
    /// For one exchange, or for all.
    DeleteTopicPermissions {
        vhost: String,
        user: String,
        exchange: Option<String>,
    },
    /// Unless it is forced, a policy is refused if it would displace one that keeps messages from being lost.
    PutPolicy {
        policy: Policy,
        is_forced: bool,
    },
    DeletePolicy {
        kind: PolicyKind,
        vhost: String,
        name: String,
    },
    /// Replaces the policy keys that are set on this queue alone.
    SetOverrides {
        vhost: String,
        queue: String,
        overrides: Arguments,
    },
    /// The default ack timeout. It reaches deliveries that are already held, and lasts until the broker stops.
    SetConsumerTimeout(Option<u64>),
    PutParameter(Parameter),
    DeleteParameter {
        vhost: String,
        component: String,
        name: String,
    },
    PutGlobalParameter {
        name: String,
        value: String,
    },
    DeleteGlobalParameter(String),
    SetClusterName(String),
    PutExchange(ExchangeSpec),
    DeleteExchange {
        vhost: String,
        name: String,
        conditions: Conditions,
    },
    PutQueue(QueueSpec),
    /// The answer is the `Count` of its ready and waiting messages.
    DeleteQueue {
        vhost: String,
        name: String,
        conditions: Conditions,
    },
    /// The answer is the `Count` of the messages that went.
    PurgeQueue {
        vhost: String,
        name: String,
    },
    PutBinding(BindingSpec),
    DeleteBinding(BindingSpec),
    /// Beyond a limit for each user, it ends that user's oldest.
    BeginConsoleLogin(ConsoleLogin),
    /// Gives the login with this digest of its cookie the user of a new token, unless it has ended.
    RenewConsoleLogin(Name, crate::ExternalUser),
    /// By the digest of its cookie. It is no error if there is none.
    EndConsoleLogin(Name),
    /// Tells the clients the reason. The answer is the `Count` of those that were open.
    CloseConnections {
        connections: Vec<ConnectionId>,
        reason: String,
    },
    /// Applies wholly or not at all, also across a crash. Queues and exchanges that exist stay as they are;
    /// anything else is overwritten. The answer is `Imported`.
    Import(Box<Definitions>),
    /// The answer is a `Page`.
    Peek(Peek),
    /// The answer is a `StreamPage`.
    ReadStream(ReadStream),
    /// Where the stream's consumers of this name go on. Without an offset, the name is forgotten.
    SetStreamOffset {
        vhost: String,
        stream: String,
        name: Name,
        next_offset: Option<u64>,
    },
    /// Each partition is a stream's name and its binding key. The arguments are for those streams.
    CreateSuperStream {
        vhost: String,
        name: Name,
        partitions: Vec<(Name, Name)>,
        arguments: Arguments,
    },
    DeleteSuperStream {
        vhost: String,
        name: Name,
    },
    /// The answer is `Exported`.
    Export(Box<Export>),
    /// The answer is `Repaired`. It stops if nobody waits for it any more.
    Repair(Box<Repair>),
    /// As `Repair`, but it goes on by itself. The answer comes at once, and is the `Id` of its status.
    StartRepair(Box<Repair>),
    /// By its id. It is no error if it has ended.
    StopRepair(Name),
    /// Takes all messages out of a delayed exchange, at once. The answer is their `Count`.
    CancelDelayed {
        vhost: String,
        exchange: String,
    },
    /// The answer is the `Staging` queue, which gathers the messages where no client can reach them.
    BeginMessageImport {
        vhost: String,
        queue: String,
    },
    StageMessages(QueueId, Vec<ImportedMessage>),
    /// All staged messages then reach their queue, also across a crash. The answer is `Repaired`.
    CommitMessageImport {
        staging: QueueId,
        is_dry_run: bool,
    },
    /// Drops the staged messages, unless the import is committed. A start does the same.
    AbandonMessageImport(QueueId),
    /// One step of taking over a queue's messages from another broker. No permission binds it.
    Migrate {
        vhost: String,
        queue: String,
        step: Box<MigrationStep>,
    },
    /// A paused queue takes messages, and gives out none.
    SetPaused {
        vhost: String,
        queue: String,
        is_paused: bool,
    },
    /// Ends the window in which the queue drops messages with this deduplication key.
    ForgetKey {
        vhost: String,
        queue: String,
        key: String,
    },
    /// Adds to the audit trail what has happened outside the engine.
    Audit(Box<AuditEvent>),
    /// The answer is `Audited`.
    ReadAudit(Box<AuditQuery>),
}

#[derive(Debug)]
pub enum Answer {
    Done,
    Put(Put),
    Count(u64),
    Names(Vec<Name>),
    Imported(ImportOutcome),
    Page(Page),
    StreamPage(StreamPage),
    Exported(ExportPart),
    Repaired(Box<RepairOutcome>),
    Id(Name),
    Staging(QueueId),
    Audited(AuditPage),
}

/// A type that some commands answer with.
pub trait FromAnswer: Sized {
    /// Panics if the command has an answer of another type, which is a mistake of the caller's.
    fn from_answer(answer: Answer) -> Self;
}

/// For a caller that only needs to know that the command has succeeded.
impl FromAnswer for () {
    fn from_answer(_: Answer) {}
}

macro_rules! answers {
    ($($variant:ident($inner:ty)),*) => {$(
        impl From<$inner> for Answer {
            fn from(inner: $inner) -> Self {
                Self::$variant(inner)
            }
        }

        impl FromAnswer for $inner {
            fn from_answer(answer: Answer) -> Self {
                let Answer::$variant(inner) = answer else { panic!("the command answers with {answer:?}") };
                inner
            }
        }
    )*};
}

answers!(
    Put(Put),
    Count(u64),
    Names(Vec<Name>),
    Imported(ImportOutcome),
    Page(Page),
    StreamPage(StreamPage),
    Exported(ExportPart),
    Id(Name),
    Staging(QueueId),
    Audited(AuditPage)
);

impl From<RepairOutcome> for Answer {
    fn from(outcome: RepairOutcome) -> Self {
        Self::Repaired(outcome.into())
    }
}

impl FromAnswer for RepairOutcome {
    fn from_answer(answer: Answer) -> Self {
        let Answer::Repaired(outcome) = answer else { panic!("the command answers with {answer:?}") };
        *outcome
    }
}

impl From<()> for Answer {
    fn from((): ()) -> Self {
        Self::Done
    }
}
