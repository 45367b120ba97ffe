//! From a new stream to a link that is ready for calls.

use std::time::{Duration, Instant};

use super::{
    Action, Identity, Life, Session, Stage,
    features::probe,
    link::Purpose,
    loss::{Break, Flow},
};
use crate::{
    Error, ErrorKind, ServerVersion,
    messages::Credential,
    sasl::SaslError,
    transports::Endpoint,
    watch::{SessionEvent, SessionState},
    watcher_registry::Update,
    wire::{self, ConnectRequest, ConnectResponse, Reader, ReplyHeader, Writer, opcode, xid},
};

/// The driver's answer to [`Action::Login`] and [`Action::Challenge`].
pub(crate) enum LoginStep {
    Token(Vec<u8>),
    /// SASL, if there is any, is over. These credentials are from the settings.
    Done {
        sasl: bool,
        credentials: Vec<Credential>,
    },
}

/// A new leader reports such a zxid until its first transaction, while its followers, which have the same data,
/// go on reporting the last one before. So it cannot show that a server is behind.
pub(super) fn begins_epoch(zxid: i64) -> bool {
    zxid > 0 && zxid as u32 == 0
}

impl Session {
    /// Whether the server can be left to refuse the handshake if it is behind. If not, the link begins with a sync.
    fn trusts_handshake(&self) -> bool {
        self.caught_up && !begins_epoch(self.last_zxid)
    }

    /// A stream is open, and the server has `share` to answer on it.
    pub fn handle_stream(&mut self, endpoint: Endpoint, share: Duration, now: Instant) {
        // A server that is behind hangs up, and after a wipe all are. A new session checks by itself.
        let last_zxid = if self.identity.is_some() && self.trusts_handshake() { self.last_zxid } else { 0 };
        let link = &mut self.link;
        link.stage = Stage::Handshake;
        link.last_sent = now;
        link.handshake_deadline = now + share;
        link.features = self.features.recall(&endpoint, now);
        link.endpoint = Some(endpoint);
        link.heard_before = self.heard;
        link.retiring =
            self.retired.is_some() && self.identity.is_none() && !std::mem::take(&mut self.skip_retired);
        let identity = if link.retiring { &self.retired } else { &self.identity };
        let request = ConnectRequest {
            last_zxid,
            timeout: self.config.session_timeout,
            session: identity.as_ref().map(|identity| (identity.id, &*identity.password)),
            allow_read_only: self.config.allow_read_only && !link.retiring,
        };
        wire::frame(&mut link.output, |output| request.encode(&mut Writer::new(output)));
    }

    pub(super) fn handle_handshake(&mut self, frame: &[u8], now: Instant) -> Flow {
        if frame.len() == ReplyHeader::SIZE {
            let kind = ErrorKind::from_code(ReplyHeader::decode(&mut Reader::new(frame))?.code);
            return Err(Break::Lost(format!(
                "refused the handshake: {kind} (read-only mode needs local sessions)"
            )));
        }
        let response = ConnectResponse::decode(&mut Reader::new(frame))?;
        let Some(timeout) = response.timeout else {
            return Err(if self.link.retiring || self.identity.is_some() {
                Break::SessionGone
            } else {
                Break::Lost("refused to open a session".into())
            });
        };
        if response.read_only && !self.config.allow_read_only {
            return Err(Break::Lost("is read-only, and allow_read_only is off".into()));
        }
        self.link.read_only = response.read_only;
        match &self.identity {
            _ if self.link.retiring => {}
            Some(identity) if identity.id != response.session_id => {
                return Err(Break::Lost("answered the handshake for another session".into()));
            }
            Some(_) => self.timeout = timeout,
            None => {
                self.timeout = timeout;
                self.caught_up = self.last_zxid == 0;
                self.identity = Some(Identity {
                    id: response.session_id,
                    password: response.password.to_vec(),
                    born_read_only: response.read_only,
                    announced: false,
                });
            }
        }
        self.heartbeat.handle_handshake(self.link.last_sent, timeout);
        (self.heard, self.link.last_reply) = (now, now);
        match self.link.endpoint.clone().filter(|_| self.logs_in) {
            Some(endpoint) => {
                self.link.stage = Stage::Login;
                self.actions.push_back(Action::Login(endpoint));
            }
            None => self.present_credentials(Vec::new(), now),
        }
        Ok(())
    }

    pub fn handle_login(&mut self, step: Result<LoginStep, SaslError>, now: Instant) {
        match step {
            _ if self.link.stage != Stage::Login => {}
            Ok(LoginStep::Token(token)) => {
                self.send(opcode::SASL, Purpose::Sasl, now, |out| out.buffer(Some(&token)))
            }
            Ok(LoginStep::Done { sasl, credentials }) => {
                self.link.authenticated = sasl;
                self.present_credentials(credentials, now);
            }
            Err(SaslError::Refused(why)) => self.end_link(Break::refused(ErrorKind::AuthFailed, &why), now),
            Err(error) => self.end_link(Break::Lost(error.to_string()), now),
        }
    }

    fn present_credentials(&mut self, mut credentials: Vec<Credential>, now: Instant) {
        self.link.stage = Stage::Credentials;
        credentials.extend(self.credentials.iter().cloned());
        for credential in credentials {
            self.send(opcode::AUTH, Purpose::Credential, now, |out| credential.encode(out));
        }
        match (self.link.retiring, self.trusts_handshake(), self.link.read_only) {
            (true, ..) => self.send_close(now),
            (_, false, false) => self.send(opcode::SYNC, Purpose::CatchUp, now, |out| out.str("/")),
            (_, false, true) => self.send(opcode::PING, Purpose::CatchUp, now, |_| {}),
            (_, true, _) => self.advance(now),
        }
    }

    /// After a sync the server has all that the leader has, so if it is still behind, the data is gone.
    pub(super) fn handle_catch_up(&mut self, zxid: i64) -> Flow {
        let behind = zxid < if begins_epoch(self.last_zxid) { self.last_transaction } else { self.last_zxid };
        if behind {
            if self.link.read_only {
                return Err(Break::Lost("is read-only, and behind what this client has seen".into()));
            }
            tracing::error!(seen = self.last_zxid, found = zxid, "the ensemble's data was wiped or restored");
            self.outbox.push(Update::Announce(Box::new(SessionEvent::DataReset)));
            self.last_transaction = 0;
        }
        // A resumed session restores its watches from the zxid that it had.
        if behind || !self.caught_up {
            self.last_zxid = zxid.max(0);
        }
        self.caught_up = true;
        Ok(())
    }

    /// Begins the next stage of opening, if the present one is over.
    pub(super) fn advance(&mut self, now: Instant) {
        match self.link.stage {
            _ if !self.link.is_idle() => {}
            // Some request must be answered before the link counts as open: it shows that the server admits us.
            Stage::Credentials => {
                self.link.stage = Stage::Probing;
                let wanted =
                    self.config.merge_reads && self.link.features.supports(ServerVersion::V3_6).is_none();
                self.send_probe(if wanted { ServerVersion::V3_6 } else { ServerVersion::V3_4 }, now);
            }
            Stage::Probing => {
                self.link.stage = Stage::Snapshot;
                self.outbox.push(Update::Restore(self.link.number));
            }
            Stage::Restoring => self.open(),
            _ => {}
        }
    }

    pub(super) fn send_probe(&mut self, version: ServerVersion, now: Instant) {
        let (opcode, body) = probe(version);
        self.send(opcode, Purpose::Probe(version), now, body);
    }

    pub(super) fn handle_probe(&mut self, version: ServerVersion, code: i32, now: Instant) -> Flow {
        match (ErrorKind::from_code(code), self.link.endpoint.clone()) {
            (ErrorKind::Unimplemented, Some(endpoint)) if version > ServerVersion::V3_4 => {
                tracing::debug!(server = %endpoint, "the server is older than {version}");
                self.features.remember(endpoint, version, now);
                Err(Break::Reconnect)
            }
            (kind, _) if code == 0 || kind == ErrorKind::NoWatcher => {
                self.link.features.has = self.link.features.has.max(Some(version));
                Ok(())
            }
            (kind, _) => Err(Break::Lost(kind.to_string())),
        }
    }

    fn open(&mut self) {
        let (Some(endpoint), Some(identity)) = (self.link.endpoint.clone(), &mut self.identity) else {
            return;
        };
        self.link.stage = Stage::Open;
        identity.announced = true;
        let state = if self.link.read_only { SessionState::ReadOnly } else { SessionState::Connected };
        tracing::info!(server = %endpoint, session = format_args!("{:#x}", identity.id), timeout = ?self.timeout, "{state}");
        self.status.session_id = Some(identity.id);
        self.status.timeout = Some(self.timeout);
        self.status.server = Some(endpoint.clone());
        self.counters.reconnects += u64::from(self.starting_since.take().is_none());
        self.failures.clear();
        self.actions.push_back(Action::Opened(endpoint));
        if !self.link.read_only {
            // If it was skipped, the server that is back will time it out.
            self.retired = None;
        } else if matches!(self.life, Life::Running) {
            self.actions.push_back(Action::SeekWritable);
        }
        self.outbox.push(Update::Restored);
        if self.link.authenticated {
            self.outbox.push(Update::Announce(Box::new(SessionEvent::Authenticated)));
        }
        self.announce(state, None);
    }

    /// Sends a request of the session's own.
    pub(super) fn send(
        &mut self,
        opcode: i32,
        purpose: Purpose,
        now: Instant,
        body: impl FnOnce(&mut Writer<'_>),
    ) {
        let xid = self.xid_for(opcode);
        wire::request(&mut self.link.output, xid, opcode, |output| body(&mut Writer::new(output)));
        self.link.expect(xid, purpose, now);
    }

    pub(super) fn xid_for(&mut self, opcode: i32) -> i32 {
        match opcode {
            opcode::PING => xid::PING,
            opcode::AUTH => xid::AUTH,
            opcode::SET_WATCHES | opcode::SET_WATCHES2 => xid::SET_WATCHES,
            _ => self.take_xid(),
        }
    }
}

impl Break {
    pub(super) fn refused(kind: ErrorKind, why: &str) -> Self {
        Self::Refused(Error::not_sent(kind).because(why))
    }
}
