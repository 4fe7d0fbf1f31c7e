//! One consumer's position in a stream.

use leveret_model::{Name, OffsetSpec};
use minicbor::{Decode, Encode};

use super::options::Options;
use super::scan::{Place, Scan};

/// Whether a consumer is served. Only a subscription of the stream protocol is asked before that changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub(crate) enum Activity {
    #[n(0)]
    Active,
    #[n(1)]
    Standby,
    #[n(2)]
    Activating,
    #[n(3)]
    Deactivating,
}

/// What a cluster replicates of a cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct CursorImage {
    #[n(0)]
    pub start: OffsetSpec,
    #[n(1)]
    pub place: Place,
    #[n(2)]
    pub activity: Activity,
    /// The chunks that a subscription of the stream protocol may still get. Other consumers have a prefetch.
    #[n(3)]
    pub credit: Option<u32>,
    /// The stream's position in the super stream that the subscription has named.
    #[n(4)]
    pub partition: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Cursor {
    pub options: Options,
    pub start: OffsetSpec,
    pub scan: Scan,
    pub activity: Activity,
    pub credit: Option<u32>,
    pub partition: Option<usize>,
    /// It has left its queue's ready consumers, and `Readers::wake` brings it back.
    pub is_waiting: bool,
    pub delivered: u64,
}

impl Cursor {
    pub fn new(options: Options, image: CursorImage) -> Self {
        let CursorImage { start, place, activity, credit, partition } = image;
        let scan = Scan::new(place);
        Self { options, start, scan, activity, credit, partition, is_waiting: false, delivered: 0 }
    }

    pub fn image(&self) -> CursorImage {
        let &Self { start, activity, credit, partition, .. } = self;
        CursorImage { start, place: self.scan.place, activity, credit, partition }
    }

    pub fn is_subscription(&self) -> bool {
        self.credit.is_some()
    }

    /// Set if its acks store its offset. The `Progress` of that name then has its place.
    pub fn tracked_name(&self) -> Option<&Name> {
        self.options.group().filter(|_| !self.is_subscription())
    }
}
