use std::time::Instant;

use crate::session::{features::Features, link::Link, outbox::Outbox, watches::Watches};

/// The other parts of the session that sending and answering calls involves.
pub(in crate::session) struct Context<'a> {
    pub link: &'a mut Link,
    pub features: &'a Features,
    pub watches: &'a mut Watches,
    pub outbox: &'a mut Outbox,
    pub now: Instant,
}
