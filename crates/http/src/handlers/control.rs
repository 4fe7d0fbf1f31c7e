//! The process: its state, its start and stop, and the settings that can change while it runs.

use std::num::NonZero;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::reply::{Done, Whole};
use crate::request::Request;
use crate::views::status::{Limit, Status};
use crate::{Error, lenient};

pub(crate) async fn status(request: Request) -> Result<Whole<Status>, Error> {
    let core = request.read(|broker| (broker.cluster_name().into(), broker.overview())).ok();
    Ok(Whole(Status::new(request.api.handle().vitals(), core)))
}

pub(crate) async fn stop(request: Request) -> Result<Done, Error> {
    request.api.stop_app().await.map(|()| Done)
}

pub(crate) async fn start(request: Request) -> Result<Done, Error> {
    request.api.start_app().await.map(|()| Done)
}

pub(crate) async fn shut_down(request: Request) -> Result<Done, Error> {
    request.api.handle().request_shutdown();
    Ok(Done)
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Settings {
    /// In milliseconds. Null is no timeout.
    consumer_timeout: Option<u64>,
    vm_memory_high_watermark: Limit,
    disk_free_limit: Limit,
}

pub(crate) async fn settings(request: Request) -> Result<Whole<Settings>, Error> {
    let handle = request.api.handle();
    let resources = handle.vitals().resources;
    Ok(Whole(Settings {
        consumer_timeout: handle.consumer_timeout_ms(),
        vm_memory_high_watermark: resources.memory_high_watermark.into(),
        disk_free_limit: Limit::Absolute(resources.disk_free_limit_bytes),
    }))
}

/// What is left out stays as it is.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Adjustment {
    /// In milliseconds. Null is no timeout.
    #[serde(deserialize_with = "lenient::given")]
    consumer_timeout: Option<Option<NonZero<u64>>>,
    vm_memory_high_watermark: Option<Limit>,
    disk_free_limit: Option<Limit>,
}

pub(crate) async fn adjust(request: Request, adjustment: Adjustment) -> Result<Done, Error> {
    let Adjustment { consumer_timeout, vm_memory_high_watermark: memory, disk_free_limit: disk } = adjustment;
    if matches!(memory, Some(Limit::Relative(share)) if !(0.0..=1.0).contains(&share)) {
        return Err(Error::bad_request("a relative vm_memory_high_watermark must be from 0 to 1"));
    }
    if matches!(disk, Some(Limit::Relative(ratio)) if ratio < 0.0) {
        return Err(Error::bad_request("a relative disk_free_limit must be 0 or more"));
    }
    let handle = request.api.handle();
    if let Some(timeout_ms) = consumer_timeout {
        handle.set_consumer_timeout(timeout_ms.map(NonZero::get)).await?;
    }
    if let Some(limit) = memory {
        handle.set_memory_high_watermark(limit.into());
    }
    if let Some(limit) = disk {
        handle.set_disk_free_limit(limit.into());
    }
    Ok(Done)
}
