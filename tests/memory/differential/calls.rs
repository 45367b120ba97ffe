//! Requests as bytes, and replies as text from which times, zxids and session ids have been taken out.

use actix_zookeeper_testkit::opcode::*;

/// Permissions, scheme and id.
pub type Acl = Vec<(i32, &'static str, &'static str)>;
pub type Path = &'static str;

/// One request. A leading `~` in a path stands for the root of the test case.
#[derive(Clone, Debug)]
pub enum Call {
    Create {
        opcode: i32,
        path: Path,
        data: Option<&'static str>,
        acl: Acl,
        flags: i32,
        ttl: i64,
    },
    SetData(Path, Option<&'static str>, i32),
    SetAcl(Path, Acl, i32),
    /// An opcode whose request is a path.
    Path(i32, Path),
    /// An opcode whose request is a path and a watch flag.
    Read(i32, Path, bool),
    /// An opcode whose request is a path and a version, a watch mode or a watcher type.
    Numbered(i32, Path, i32),
    Multi(i32, Vec<Call>),
    /// The five lists, as of so many transactions ago.
    SetWatches {
        opcode: i32,
        behind: i64,
        lists: [Vec<Path>; 5],
    },
    Auth(&'static str, &'static str),
    /// An opcode with no body.
    Bare(i32),
}

pub struct Encoder<'a> {
    pub root: &'a str,
    pub last_zxid: i64,
    pub bytes: Vec<u8>,
}

impl Encoder<'_> {
    pub fn int(&mut self, value: i32) -> &mut Self {
        self.bytes.extend(value.to_be_bytes());
        self
    }

    pub fn long(&mut self, value: i64) -> &mut Self {
        self.bytes.extend(value.to_be_bytes());
        self
    }

    pub fn flag(&mut self, value: bool) -> &mut Self {
        self.bytes.push(value.into());
        self
    }

    pub fn buffer(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.int(bytes.as_ref().len() as i32).bytes.extend(bytes.as_ref());
        self
    }

    fn data(&mut self, data: Option<&str>) -> &mut Self {
        match data {
            Some(data) => self.buffer(data),
            None => self.int(-1),
        }
    }

    fn path(&mut self, path: &str) -> &mut Self {
        self.buffer(path.replace('~', self.root))
    }

    fn acl(&mut self, acl: &Acl) -> &mut Self {
        acl.iter().fold(self.int(acl.len() as i32), |out, (perms, scheme, id)| {
            out.int(*perms).buffer(scheme).buffer(id)
        })
    }

    pub fn call(&mut self, call: &Call) -> &mut Self {
        match call {
            Call::Create { opcode, path, data, acl, flags, ttl } => {
                self.path(path).data(*data).acl(acl).int(*flags);
                if *opcode == CREATE_TTL { self.long(*ttl) } else { self }
            }
            Call::SetData(path, data, version) => self.path(path).data(*data).int(*version),
            Call::SetAcl(path, acl, version) => self.path(path).acl(acl).int(*version),
            Call::Path(_, path) => self.path(path),
            Call::Read(_, path, watch) => self.path(path).flag(*watch),
            Call::Numbered(_, path, number) => self.path(path).int(*number),
            Call::Multi(_, calls) => {
                let out = calls
                    .iter()
                    .fold(self, |out, call| out.int(call.opcode()).flag(false).int(-1).call(call));
                out.int(-1).flag(true).int(-1)
            }
            Call::SetWatches { opcode, behind, lists } => {
                self.long(self.last_zxid - behind);
                for list in &lists[..if *opcode == SET_WATCHES { 3 } else { 5 }] {
                    list.iter().fold(self.int(list.len() as i32), |out, path| out.path(path));
                }
                self
            }
            Call::Auth(scheme, credential) => self.int(0).buffer(scheme).buffer(credential),
            Call::Bare(_) => self,
        }
    }
}

impl Call {
    pub fn opcode(&self) -> i32 {
        match *self {
            Self::Create { opcode, .. } | Self::SetWatches { opcode, .. } => opcode,
            Self::Path(opcode, _) | Self::Read(opcode, ..) | Self::Numbered(opcode, ..) => opcode,
            Self::Multi(opcode, _) | Self::Bare(opcode) => opcode,
            Self::SetData(..) => SET_DATA,
            Self::SetAcl(..) => SET_ACL,
            Self::Auth(..) => AUTH,
        }
    }
}

pub struct Decoder<'a> {
    pub bytes: &'a [u8],
    /// Zxids are shown as their distance from this one, or else not at all.
    pub first_zxid: Option<i64>,
    /// A session is shown as its position here.
    pub sessions: &'a [i64],
}

impl Decoder<'_> {
    fn array<const N: usize>(&mut self) -> [u8; N] {
        self.bytes.split_off(..N).expect("the frame is too short").try_into().unwrap()
    }

    pub fn int(&mut self) -> i32 {
        i32::from_be_bytes(self.array())
    }

    pub fn long(&mut self) -> i64 {
        i64::from_be_bytes(self.array())
    }

    pub fn buffer(&mut self) -> Option<Vec<u8>> {
        usize::try_from(self.int()).ok().map(|length| self.bytes.split_off(..length).unwrap().to_vec())
    }

    fn text(&mut self) -> String {
        self.buffer().map_or("null".into(), |bytes| format!("{:?}", String::from_utf8_lossy(&bytes)))
    }

    fn zxid(&mut self) -> String {
        match self.long() {
            zxid @ ..=0 => zxid.to_string(),
            zxid => self.first_zxid.map_or("z".into(), |first| format!("z{:+}", zxid - first)),
        }
    }

    fn list(&mut self, item: impl Fn(&mut Self) -> String) -> Vec<String> {
        (0..self.int()).map(|_| item(self)).collect()
    }

    /// A list whose order the server leaves to a hash table.
    fn set(&mut self, item: impl Fn(&mut Self) -> String) -> String {
        let mut items = self.list(item);
        items.sort();
        format!("{{{}}}", items.join(", "))
    }

    fn stat(&mut self) -> String {
        let (czxid, mzxid, has_times) = (self.zxid(), self.zxid(), [self.long() > 0, self.long() > 0]);
        let (versions, owner) = ([self.int(), self.int(), self.int()], self.long());
        let owner =
            self.sessions.iter().position(|id| *id == owner).map_or(owner.to_string(), |at| format!("s{at}"));
        let (length, children, pzxid) = (self.int(), self.int(), self.zxid());
        format!(
            "stat({czxid} {mzxid} {has_times:?} {versions:?} owner={owner} {length}B {children} children {pzxid})"
        )
    }

    fn body(&mut self, opcode: i32) -> String {
        match opcode {
            CREATE | SYNC => self.text(),
            CREATE2 | CREATE_CONTAINER | CREATE_TTL | GET_DATA => self.text() + &self.stat(),
            EXISTS | SET_DATA | SET_ACL => self.stat(),
            GET_ACL => {
                self.set(|entry| format!("{} {} {}", entry.int(), entry.text(), entry.text())) + &self.stat()
            }
            GET_CHILDREN | GET_EPHEMERALS => self.set(Self::text),
            GET_CHILDREN2 => self.set(Self::text) + &self.stat(),
            GET_ALL_CHILDREN_NUMBER | ADD_WATCH | -1 => self.int().to_string(),
            WHO_AM_I => self.set(|identity| identity.text() + &identity.text()),
            MULTI | MULTI_READ => {
                let mut results = Vec::new();
                while let (opcode, [0], error) = (self.int(), self.array(), self.int()) {
                    results.push(format!("{opcode}/{error}: {}", self.body(opcode)));
                }
                format!("[{}]", results.join("; "))
            }
            _ => String::new(),
        }
    }

    /// A whole frame: an event, or the reply to a request with this opcode.
    pub fn frame(mut self, opcode: i32) -> String {
        let text = match (self.int(), self.zxid(), self.int()) {
            (-1, zxid, 0) => format!("event {} state {} at {} {zxid}", self.int(), self.int(), self.text()),
            (xid, zxid, 0) => format!("reply {xid} to {opcode} {zxid}: {}", self.body(opcode)),
            // What follows an error is to be skipped.
            (xid, zxid, error) => return format!("reply {xid} to {opcode} {zxid}: error {error}"),
        };
        assert!(self.bytes.is_empty(), "{:?} follows {text}", self.bytes);
        text
    }
}
