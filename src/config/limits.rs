use serde::{Deserialize, Serialize};

use super::{ConfigError, values};

/// The `[limits]` table: bounds on what one client holds and sends.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// Requests that are sent and not yet answered; further calls wait. Calls that are merged share one request.
    /// Default: 1,000.
    #[serde(deserialize_with = "values::count")]
    pub calls_in_flight: usize,
    /// Calls that wait to be sent; further ones are refused at once. Default: 1,000,000.
    #[serde(deserialize_with = "values::count")]
    pub calls_waiting: usize,
    /// Bytes of the calls that wait to be sent; further calls are refused at once. Default: 256 MiB.
    #[serde(deserialize_with = "values::count")]
    pub bytes_waiting: usize,
    /// Bytes of one encoded request. Keep it at the servers' `jute.maxbuffer`. Default: 1,048,575.
    #[serde(deserialize_with = "values::count")]
    pub request_size: usize,
    /// Bytes of one reply. Default: 64 MiB.
    #[serde(deserialize_with = "values::count")]
    pub reply_size: usize,
    /// Bytes of the paths of a session's ephemeral nodes, with four more for each; further creates are refused. Keep it
    /// below twice the servers' `jute.maxbuffer`, or the end of the session brings them down. Default: 2,096,000.
    #[serde(deserialize_with = "values::count")]
    pub ephemeral_bytes: usize,
    /// Events kept for one watch whose consumer is behind; past it the stream shows a gap. Default: 65,536.
    #[serde(deserialize_with = "values::count")]
    pub watch_buffer: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            calls_in_flight: 1000,
            calls_waiting: 1_000_000,
            bytes_waiting: 256 << 20,
            request_size: (1 << 20) - 1,
            reply_size: 64 << 20,
            ephemeral_bytes: 2_096_000,
            watch_buffer: 65_536,
        }
    }
}

impl Limits {
    pub(super) fn validate(&self) -> Result<(), ConfigError> {
        // Frame lengths and request ids are 32-bit signed numbers on the wire.
        const ON_WIRE: usize = i32::MAX as usize;
        for (key, value, most) in [
            ("limits.calls_in_flight", self.calls_in_flight, ON_WIRE),
            ("limits.calls_waiting", self.calls_waiting, usize::MAX),
            ("limits.bytes_waiting", self.bytes_waiting, usize::MAX),
            ("limits.request_size", self.request_size, ON_WIRE),
            ("limits.reply_size", self.reply_size, ON_WIRE),
            ("limits.ephemeral_bytes", self.ephemeral_bytes, usize::MAX),
            ("limits.watch_buffer", self.watch_buffer, usize::MAX),
        ] {
            if value == 0 {
                return Err(ConfigError::new(key, "must be above zero"));
            }
            if value > most {
                return Err(ConfigError::new(key, format_args!("must be at most {most}")));
            }
        }
        Ok(())
    }
}
