//! Decodes what a client sends.

use std::sync::Arc;

use super::{AclEntry, Code, jute::Reader, release::Release, watches::WatchMode};
use crate::opcode::*;

pub(super) struct ConnectRequest {
    pub last_zxid: i64,
    pub timeout_millis: i32,
    pub session: i64,
    pub password: Vec<u8>,
    /// The response has the read-only byte only if the request had it.
    pub has_read_only: bool,
}

impl ConnectRequest {
    pub fn decode(input: &mut Reader<'_>) -> Result<Self, Code> {
        let _protocol_version = input.int()?;
        Ok(Self {
            last_zxid: input.long()?,
            timeout_millis: input.int()?,
            session: input.long()?,
            password: input.buffer()?.unwrap_or_default().to_vec(),
            has_read_only: input.bool().is_ok(),
        })
    }
}

pub(super) enum Request {
    /// The connected member answers it from its own copy.
    Local(Local),
    /// The leader puts it in order.
    Write(Write),
    Sync(String),
}

pub(super) enum Local {
    /// A ping, or any other request that succeeds with an empty reply.
    Empty,
    Read(Read),
    MultiRead(Vec<Read>),
    GetEphemerals(String),
    WhoAmI,
    AddWatch(String, WatchMode),
    CheckWatches(String, i32),
    RemoveWatches(String, i32),
    SetWatches(Restore),
    Sync(String),
    Refused(Code),
}

pub(super) struct Read {
    pub opcode: i32,
    pub path: String,
    pub watch: bool,
}

pub(super) struct Restore {
    pub last_zxid: i64,
    pub data: Vec<String>,
    pub exist: Vec<String>,
    pub child: Vec<String>,
    pub persistent: Vec<String>,
    pub recursive: Vec<String>,
}

pub(super) enum Write {
    One(Operation),
    Multi(Vec<Operation>),
    CloseSession,
    /// It fails, and uses up a zxid like any failed write.
    Malformed,
}

pub(super) enum Operation {
    Create(Create),
    Delete { path: String, version: i32 },
    SetData { path: String, data: Option<Arc<[u8]>>, version: i32 },
    SetAcl { path: String, acl: Vec<AclEntry>, version: i32 },
    Check { path: String, version: i32 },
}

pub(super) struct Create {
    /// It decides whether the node is a container, and whether the reply has a stat.
    pub opcode: i32,
    pub path: String,
    pub data: Option<Arc<[u8]>>,
    pub acl: Vec<AclEntry>,
    pub flags: i32,
    pub ttl_millis: Option<i64>,
}

impl Request {
    pub fn decode(opcode: i32, input: &mut Reader<'_>, release: Release) -> Self {
        let write = |write: Result<Write, Code>| match write {
            Err(_) if opcode == MULTI || release.malformed_write_uses_zxid() => {
                Ok(Self::Write(Write::Malformed))
            }
            write => write.map(Self::Write),
        };
        let request = match opcode {
            CREATE | CREATE2 | CREATE_CONTAINER | CREATE_TTL | DELETE | SET_DATA | SET_ACL => {
                write(Operation::decode(opcode, input).map(Write::One))
            }
            MULTI => write(
                multi(input, |opcode, input| Operation::decode_in_multi(opcode, input, release))
                    .map(Write::Multi),
            ),
            CLOSE_SESSION => Ok(Self::Write(Write::CloseSession)),
            SYNC => input.string().map(Self::Sync),
            _ => Local::decode(opcode, input).map(Self::Local),
        };
        request.unwrap_or_else(|code| Self::Local(Local::Refused(code)))
    }

    /// What the request needs, if the in-memory server lacks it.
    pub fn unsupported(&self) -> Option<&'static str> {
        let sets_quota = |operation: &Operation| match operation {
            Operation::Create(create) => create.path.starts_with("/zookeeper/quota/"),
            _ => false,
        };
        match self {
            Self::Write(Write::One(operation)) if sets_quota(operation) => Some("quotas"),
            Self::Write(Write::Multi(operations)) if operations.iter().any(sets_quota) => Some("quotas"),
            Self::Local(Local::Refused(Code::Unimplemented)) => Some("reconfig"),
            _ => None,
        }
    }
}

impl Local {
    fn decode(opcode: i32, input: &mut Reader<'_>) -> Result<Self, Code> {
        Ok(match opcode {
            PING => Self::Empty,
            EXISTS | GET_DATA | GET_CHILDREN | GET_CHILDREN2 => {
                Self::Read(Read { opcode, path: input.string()?, watch: input.bool()? })
            }
            GET_ACL | GET_ALL_CHILDREN_NUMBER => {
                Self::Read(Read { opcode, path: input.string()?, watch: false })
            }
            MULTI_READ => Self::MultiRead(multi(input, |opcode, input| {
                let (path, _ignored_watch) = (input.string()?, input.bool()?);
                match opcode {
                    GET_DATA | GET_CHILDREN => Ok(Read { opcode, path, watch: false }),
                    _ => Err(Code::MarshallingError),
                }
            })?),
            GET_EPHEMERALS => Self::GetEphemerals(input.nullable_string()?.unwrap_or_default()),
            WHO_AM_I => Self::WhoAmI,
            ADD_WATCH => match (input.string()?, input.int()?) {
                (path, 0) => Self::AddWatch(path, WatchMode::Persistent),
                (path, 1) => Self::AddWatch(path, WatchMode::Recursive),
                _ => return Err(Code::MarshallingError),
            },
            CHECK_WATCHES => Self::CheckWatches(input.string()?, input.int()?),
            REMOVE_WATCHES => Self::RemoveWatches(input.string()?, input.int()?),
            SET_WATCHES | SET_WATCHES2 => {
                let last_zxid = input.long()?;
                let mut paths = || input.list(Reader::string)?.ok_or(Code::MarshallingError);
                let (data, exist, child) = (paths()?, paths()?, paths()?);
                let (persistent, recursive) =
                    if opcode == SET_WATCHES2 { (paths()?, paths()?) } else { Default::default() };
                Self::SetWatches(Restore { last_zxid, data, exist, child, persistent, recursive })
            }
            _ => Self::Refused(Code::Unimplemented),
        })
    }
}

impl Operation {
    fn decode(opcode: i32, input: &mut Reader<'_>) -> Result<Self, Code> {
        let path = input.string()?;
        let acl = |input: &mut Reader<'_>| input.list(AclEntry::decode).map(Option::unwrap_or_default);
        Ok(match opcode {
            CREATE | CREATE2 | CREATE_CONTAINER | CREATE_TTL => Self::Create(Create {
                opcode,
                path,
                data: input.buffer()?.map(Arc::from),
                acl: acl(input)?,
                flags: input.int()?,
                ttl_millis: (opcode == CREATE_TTL).then(|| input.long()).transpose()?,
            }),
            DELETE => Self::Delete { path, version: input.int()? },
            SET_DATA => Self::SetData { path, data: input.buffer()?.map(Arc::from), version: input.int()? },
            SET_ACL => Self::SetAcl { path, acl: acl(input)?, version: input.int()? },
            CHECK => Self::Check { path, version: input.int()? },
            _ => return Err(Code::MarshallingError),
        })
    }

    /// In a multi, the flags and not the opcode say which kind of create it is.
    fn decode_in_multi(opcode: i32, input: &mut Reader<'_>, release: Release) -> Result<Self, Code> {
        match Self::decode(opcode, input)? {
            Self::SetAcl { .. } => Err(Code::MarshallingError),
            Self::Create(_) if !release.knows(opcode) => Err(Code::MarshallingError),
            Self::Create(create) => {
                let opcode = match create.flags {
                    4 => CREATE_CONTAINER,
                    5 | 6 if opcode == CREATE_TTL => CREATE_TTL,
                    5 | 6 => return Err(Code::MarshallingError),
                    ..0 | 7.. if opcode != CREATE_TTL && release.multi_refuses_unknown_flags_whole() => {
                        return Err(Code::MarshallingError);
                    }
                    _ if matches!(opcode, CREATE2 | CREATE_CONTAINER)
                        && release.multi_answers_create2_with_stat() =>
                    {
                        CREATE2
                    }
                    _ => CREATE,
                };
                let ttl_millis = create.ttl_millis.filter(|_| opcode == CREATE_TTL);
                Ok(Self::Create(Create { opcode, ttl_millis, ..create }))
            }
            other => Ok(other),
        }
    }

    /// The opcode that heads its result in a multi.
    pub fn result_opcode(&self) -> i32 {
        match self {
            Self::Create(Create { opcode: CREATE, .. }) => CREATE,
            Self::Create(_) => CREATE2,
            Self::Delete { .. } => DELETE,
            Self::SetData { .. } => SET_DATA,
            Self::SetAcl { .. } => SET_ACL,
            Self::Check { .. } => CHECK,
        }
    }
}

fn multi<T>(
    input: &mut Reader<'_>,
    operation: impl Fn(i32, &mut Reader<'_>) -> Result<T, Code>,
) -> Result<Vec<T>, Code> {
    let mut operations = Vec::new();
    while let (opcode, false, _) = (input.int()?, input.bool()?, input.int()?) {
        operations.push(operation(opcode, input)?);
    }
    Ok(operations)
}
