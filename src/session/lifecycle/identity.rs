//! Which sessions a client has: the present one, and one that it has given up and must still close.

use std::time::Instant;

use crate::{messages::SavedSession, wire::ConnectResponse};

/// What names a session to the servers.
#[derive(Clone)]
pub(super) struct Identity {
    pub id: i64,
    pub password: Vec<u8>,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Opened,
    /// A read-only server opened it, so the quorum does not know it.
    ReadOnly,
    /// Another process saved it.
    Resumed,
}

/// A session that this client's clock has given up. It may still live, and hold its ephemeral nodes.
#[derive(Default)]
enum Abandoned {
    #[default]
    None,
    /// The next link resumes it, only to close it.
    ToClose(Identity),
    /// The present link does.
    BeingClosed(Identity),
    /// A read-only server cannot close it, so the next link does not try.
    Skipped(Identity),
    /// It could not be closed, and the ensemble will have expired it by then.
    LeftUntil(Instant),
}

pub(super) struct Identities {
    present: Option<Identity>,
    abandoned: Abandoned,
}

impl Identities {
    pub fn new(resume: Option<&SavedSession>) -> Self {
        let resumed = |saved: &SavedSession| Identity {
            id: saved.session_id(),
            password: saved.expose_password().to_vec(),
            origin: Origin::Resumed,
        };
        Self { present: resume.map(resumed), abandoned: Abandoned::None }
    }

    pub fn present(&self) -> Option<&Identity> {
        self.present.as_ref()
    }

    /// Decides which session a new link is for.
    pub fn begin_link(&mut self) {
        self.abandoned = match std::mem::take(&mut self.abandoned) {
            Abandoned::ToClose(identity) if self.present.is_none() => Abandoned::BeingClosed(identity),
            Abandoned::Skipped(identity) => Abandoned::ToClose(identity),
            other => other,
        };
    }

    /// The session that the present link is for, unless it asks for a new one.
    pub fn of_link(&self) -> Option<&Identity> {
        if let Abandoned::BeingClosed(identity) = &self.abandoned { Some(identity) } else { self.present() }
    }

    /// Whether the present link only serves to close the abandoned session.
    pub fn link_closes_abandoned(&self) -> bool {
        matches!(self.abandoned, Abandoned::BeingClosed(_))
    }

    pub fn open(&mut self, response: &ConnectResponse<'_>) {
        let origin = if response.read_only { Origin::ReadOnly } else { Origin::Opened };
        self.present =
            Some(Identity { id: response.session_id, password: response.password.to_vec(), origin });
    }

    /// The link has ended before it could close the abandoned session. With `skip`, the next one does not try.
    pub fn postpone_close(&mut self, skip: bool) {
        if let Abandoned::BeingClosed(identity) = &self.abandoned {
            self.abandoned = if skip {
                Abandoned::Skipped(identity.clone())
            } else {
                Abandoned::ToClose(identity.clone())
            };
        }
    }

    /// Forgets the session that the link is for. Returns it, if it was the present one.
    pub fn end(&mut self) -> Option<Identity> {
        if self.link_closes_abandoned() {
            self.abandoned = Abandoned::None;
            return None;
        }
        self.present.take()
    }

    /// Notes that the present session, which is about to [end](Self::end), may live on.
    pub fn abandon(&mut self) {
        if let Some(identity) = &self.present {
            self.abandoned = Abandoned::ToClose(identity.clone());
        }
    }

    /// Whether an abandoned session is still to be closed.
    pub fn has_abandoned(&self) -> bool {
        !matches!(self.abandoned, Abandoned::None | Abandoned::LeftUntil(_))
    }

    /// Leaves the abandoned session, if there is one, to expire by `until`.
    pub fn leave_abandoned(&mut self, until: Instant) {
        if self.has_abandoned() {
            self.abandoned = Abandoned::LeftUntil(until);
        }
    }

    /// Whether an abandoned session may still hold its ephemeral nodes.
    pub fn abandoned_may_live(&self, now: Instant) -> bool {
        self.has_abandoned() || matches!(self.abandoned, Abandoned::LeftUntil(until) if now < until)
    }

    pub fn forget_present(&mut self) {
        self.present = None;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// A client that has given up session 7.
    fn abandoned() -> Identities {
        let mut identities = Identities::new(Some(&SavedSession::new(7, [0; 16], Duration::ZERO, 0)));
        identities.abandon();
        assert!(identities.end().is_some());
        identities
    }

    /// The session that a new link asks for.
    fn begin_link(identities: &mut Identities) -> Option<i64> {
        identities.begin_link();
        identities.of_link().map(|identity| identity.id)
    }

    #[test]
    fn links_resume_an_abandoned_session_until_it_is_closed() {
        let mut identities = abandoned();
        assert_eq!(begin_link(&mut identities), Some(7));
        identities.postpone_close(false);
        assert_eq!(begin_link(&mut identities), Some(7));
        assert!(identities.link_closes_abandoned() && identities.present().is_none());
        assert!(identities.end().is_none(), "it must not expire a second time");
        assert_eq!(begin_link(&mut identities), None);
        assert!(!identities.abandoned_may_live(Instant::now()));
    }

    #[test]
    fn a_skipped_close_is_tried_again_by_the_link_after_the_next() {
        let mut identities = abandoned();
        identities.begin_link();
        identities.postpone_close(true);
        assert_eq!([(); 2].map(|()| begin_link(&mut identities)), [None, Some(7)]);
    }

    #[test]
    fn a_session_that_is_left_may_live_until_its_time_is_up() {
        let (mut identities, now) = (abandoned(), Instant::now());
        let until = now + Duration::from_secs(1);
        identities.leave_abandoned(until);
        assert_eq!(begin_link(&mut identities), None);
        assert!(identities.abandoned_may_live(now) && !identities.abandoned_may_live(until));
    }
}
