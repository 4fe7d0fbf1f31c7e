//! Which queues a message reaches. All the work of finding them is charged to a `Budget`.

pub(crate) mod budget;
pub(crate) mod built_in;
pub(crate) mod consistent_hash;
pub(crate) mod delay;
pub(crate) mod destinations;
pub(crate) mod exchange;
pub(crate) mod exchanges;
pub(crate) mod federation_upstream;
pub(crate) mod headers;
pub(crate) mod modulus_hash;
pub(crate) mod more_keys;
pub(crate) mod random;
pub(crate) mod recent_history;
pub(crate) mod router;
pub(crate) mod search;
pub(crate) mod topic;
pub(crate) mod unroutable;
