use std::time::Duration;

use super::{Malformed, Reader, Writer, opcode};

pub struct ConnectRequest<'a> {
    pub last_zxid: i64,
    pub timeout: Duration,
    /// The id and password of the session to resume.
    pub session: Option<(i64, &'a [u8])>,
    pub allow_read_only: bool,
}

impl ConnectRequest<'_> {
    pub fn encode(&self, out: &mut Writer<'_>) {
        // 3.4 does not answer a null password.
        let (id, password) = self.session.unwrap_or((0, &[0; 16]));
        out.int(0);
        out.long(self.last_zxid);
        out.int(self.timeout.as_millis().try_into().unwrap_or(i32::MAX));
        out.long(id);
        out.buffer(Some(password));
        out.bool(self.allow_read_only);
    }
}

pub struct ConnectResponse<'a> {
    /// `None` when the server does not know the session.
    pub timeout: Option<Duration>,
    pub session_id: i64,
    pub password: &'a [u8],
    pub read_only: bool,
}

impl<'a> ConnectResponse<'a> {
    pub fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        if reader.int()? != 0 {
            return Err(Malformed("the protocol version is unknown"));
        }
        let response = Self {
            timeout: u64::try_from(reader.int()?).ok().filter(|ms| *ms > 0).map(Duration::from_millis),
            session_id: reader.long()?,
            password: reader.buffer()?.unwrap_or_default(),
            read_only: reader.bool().unwrap_or(false),
        };
        // To resume it would ask for a new session, on every link.
        if response.timeout.is_some() && response.session_id == 0 {
            return Err(Malformed("the session's id is 0"));
        }
        Ok(response)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ReplyHeader {
    pub xid: i32,
    pub zxid: i64,
    pub code: i32,
}

impl ReplyHeader {
    pub const SIZE: usize = 16;

    #[inline]
    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        Ok(Self { xid: reader.int()?, zxid: reader.long()?, code: reader.int()? })
    }
}

/// What stands before each operation and each result of a multi.
#[derive(Clone, Copy, Debug)]
pub struct MultiHeader {
    pub opcode: i32,
    code: i32,
}

impl MultiHeader {
    pub const SIZE: usize = 9;

    /// Announces an operation, or with `None` the end of the run.
    #[inline]
    pub fn encode(opcode: Option<i32>, out: &mut Writer<'_>) {
        out.int(opcode.unwrap_or(-1));
        out.bool(opcode.is_none());
        out.int(-1);
    }

    /// The header of the next result, which must be there.
    #[inline]
    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (opcode, done, code) = (reader.int()?, reader.bool()?, reader.int()?);
        if done {
            Err(Malformed("a multi has fewer results than operations"))
        } else {
            Ok(Self { opcode, code })
        }
    }

    /// The error code, if the result behind this header is a failure. It is 0 for a write that was only rolled back.
    ///
    /// ZooKeeper gives a failure a type of its own. ClickHouse Keeper keeps the read's type, and sends no body.
    #[inline]
    pub fn failure(self, reader: &mut Reader<'_>) -> Result<Option<i32>, Malformed> {
        Ok(if self.opcode == opcode::ERROR {
            Some(reader.int()?)
        } else {
            (self.code != 0).then_some(self.code)
        })
    }
}
