//! The plain data that Leveret's engine, protocols and APIs share. It depends on no other crate of Leveret's.
//!
//! A protocol gives the engine each client's [`Request`]s, and gets [`Event`]s back. An operator gives it a
//! [`Command`], and gets an [`Answer`].

mod accounts;
mod audit;
mod authorization;
mod browse;
mod chunk;
mod client;
pub mod codec;
mod collections;
mod command;
mod definitions;
mod delivery;
mod error;
mod event;
mod external_user;
mod feature_level;
pub mod federation;
mod gateway;
mod id_map;
mod ids;
mod imported_files;
mod input_list;
mod link;
mod message;
mod migration;
mod mqtt;
mod name;
mod outbound;
mod outcome;
mod password;
mod pattern;
mod policy;
mod preconditions;
mod properties;
mod protocol;
mod publish;
mod publish_run;
mod receipt;
mod repair;
mod request;
mod scope;
mod small_map;
mod specs;
mod stored_request;
mod stream;
mod table;
mod time;
mod undelivered;

pub use accounts::{
    Access, ConsoleLogin, GUEST, Limits, MAX_CHANNELS, MAX_CONNECTIONS, MAX_QUEUES, Permission,
    TopicPermission, User, limit_reached,
};
pub use audit::{AuditEntry, AuditEvent, AuditPage, AuditQuery, Origin, Requester, Via};
pub use authorization::{Authorization, Decision};
pub use browse::{HeldBy, MessageHolder, MessageState, Page, Peek, PeekedMessage};
pub use chunk::{
    ChunkBuilder, ChunkEntries, ChunkEntry, ChunkPosition, EntryContent, FILTER_VALUE, MAX_BATCH_BYTES,
    MAX_CHUNK_ENTRIES,
};
pub use client::{
    ConnectionIdentity, Credentials, LocalClient, LocalKind, Login, Negotiated, PROXY_HEADERS, Protocol,
    TlsDetails,
};
pub use codec::{MAX_TABLE_DEPTH, Malformed};
pub use collections::{Map, Set, shrink};
pub use command::{Answer, Command, FromAnswer};
pub use definitions::{
    Binding, Cluster, DELAYED_TYPE, Destination, ExchangeDefinition, ExchangeKind, Parameter,
    QueueDefinition, QueueType, Role, VhostDefinition,
};
pub use delivery::{Delivery, DeliveryAnnotations};
pub use error::{EXPIRY_REASON, Error, ErrorKind, SHUTDOWN_REASON};
pub use event::{Event, Events, Flow, Output, PublishOutcome, QueueDescription, Reply};
pub use external_user::{
    Admission, BackendRefusal, BackendSession, ChainRefusal, ExternalConsoleLogin, ExternalUser,
    KeptPassword, LoginAttempt, Question, Rights, Subject, looks_like_token, shown_login_name,
};
pub use feature_level::FeatureLevel;
pub use gateway::{Attachment, GatewayId, RequestProgress};
pub use id_map::IdMap;
pub use ids::{
    BatchNumber, ConnectionId, ConsumerId, DeliveryTag, ExchangeId, JobId, MessageId, QueueId, SessionId,
    VhostId,
};
pub use imported_files::ImportedFiles;
pub use input_list::InputList;
pub use link::{LinkRequest, LinkSource, SourceId};
pub use message::{
    DEATH_ATTEMPTS, DEATH_HISTORY, DEATH_TRAIL, DEATHS, EARLIER_FAILURES, Envelope, FAILED_SEQUENCES,
    FIRST_SEQUENCE, Format, MORE_KEYS, Message, PUBLISHER, RECEIPT_REQUEST, REDELIVERED, REPAIRED, STAMPS,
    UNTRUSTED_DEATH, WAITING_RETRY,
};
pub use migration::{
    MAX_MIGRATED_AT_ONCE, MAX_POSITION_BYTES, MigratedMessage, MigrationBatch, MigrationProgress,
    MigrationStep,
};
pub use mqtt::{
    MqttConnect, MqttReply, MqttRequest, Packet, QOS0_CONSUMER, QOS1_CONSUMER, RETAINED_FOR,
    TopicSubscription, Will, split_shared_filter, topic_binding_key, topic_matches, topic_routing_key,
};
pub use name::{Arguments, Name, is_same_name, text};
pub use outbound::Outbound;
pub use outcome::{DeathReason, FirstCopy, Outcome};
pub use password::{HashAlgorithm, PasswordHash};
pub use pattern::Pattern;
pub use policy::{ApplyTo, Policy, PolicyKind};
pub use preconditions::{Expected, Preconditions, Version, Versioned};
pub use properties::Properties;
pub use protocol::{Heartbeats, ProtocolConnection};
pub use publish::{
    BCC, CC, DIRECT_REPLY_TO, MAX_TTL_MS, NSERVICEBUS_QUEUE, Publish, SPRING_EXCHANGE, STAMP_HEADER,
    StoredPublish, names_origin, parse_expiration,
};
pub use publish_run::{Input, PublishRun};
pub use receipt::{RECEIPT_TO, Receipt, ReceiptRequest, ReceiptWriter, receipt_queue, receipt_queue_of};
pub use repair::{
    AUDITED_IDS, AsOf, Edit, Export, ExportPart, ImportedMessage, Repair, RepairAction, RepairOutcome,
    RepairStatus, Selection, Target, TargetPlace,
};
pub use request::{
    BindingRequest, ConnectionRequest, Credit, CreditScope, Disposition, ExchangeDeclaration, Grant,
    Operation, QueueDeclaration, QueueRef, Request, RequestHeader, SessionRequest, Subscription, TagRange,
    Token, Transaction,
};
pub use scope::{Scope, Wildcard, WildcardPart};
pub use small_map::{SmallMap, SmallSet};
pub use specs::{
    Actor, BindingSpec, Conditions, Definitions, DestinationKind, ExchangeSpec, ImportOutcome, Password, Put,
    QueueSpec, UserSpec, VhostSpec,
};
pub use stored_request::StoredRequest;
pub use stream::{
    MAX_REFERENCE_BYTES, OffsetRange, OffsetSpec, ReadStream, STREAM_OFFSET, StreamDelivery, StreamPage,
    StreamRecipient, StreamRefusal, StreamReply, StreamRequest, StreamSlice,
};
pub use table::{Array, ArrayBuf, Entry, Table, TableBuf, Value};
pub use time::Time;
pub use undelivered::{SourceKind, UNDELIVERED, Undelivered, UndeliveredOrigin, UndeliveredReason};
