//! The versions of STOMP, and how one is agreed.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Version {
    #[default]
    V1_0,
    V1_1,
    V1_2,
}

impl Version {
    pub const SUPPORTED: &str = "1.0,1.1,1.2";
    const ALL: [Self; 3] = [Self::V1_0, Self::V1_1, Self::V1_2];

    /// The highest of those in an `accept-version` header.
    pub fn highest_of(accepted: &[u8]) -> Option<Self> {
        let named = |name: &[u8]| Self::ALL.into_iter().find(|it| it.name().as_bytes() == name.trim_ascii());
        accepted.split(|&byte| byte == b',').filter_map(named).max()
    }

    pub fn name(self) -> &'static str {
        ["1.0", "1.1", "1.2"][usize::from(self.minor())]
    }

    pub fn minor(self) -> u8 {
        self as u8
    }

    /// The header by which ACK and NACK name a message.
    pub fn ack_header(self) -> &'static str {
        if self == Self::V1_2 { "id" } else { "message-id" }
    }
}
