//! Just enough of a ZooKeeper client to see what the kit did.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use actix_zookeeper_testkit::opcode;

pub const PATIENCE: Duration = Duration::from_secs(60);
pub const PERSISTENT: i32 = 0;
pub const EPHEMERAL: i32 = 1;

pub struct Session<S = TcpStream> {
    pub stream: S,
    pub id: i64,
    pub password: Vec<u8>,
    next_xid: i32,
}

pub struct Reply {
    pub xid: i32,
    pub error: i32,
    pub body: Vec<u8>,
}

pub fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

impl Session {
    pub fn open(address: SocketAddr) -> Self {
        Self::over(connect(address)).unwrap()
    }

    /// `None` if the server says that the session has expired.
    pub fn resume(&self, address: SocketAddr) -> io::Result<Option<Self>> {
        Self::handshake(connect(address), self.id, &self.password)
    }
}

impl<S: Read + Write> Session<S> {
    pub fn over(stream: S) -> io::Result<Self> {
        Ok(Self::handshake(stream, 0, &[0; 16])?.unwrap())
    }

    fn handshake(mut stream: S, id: i64, password: &[u8]) -> io::Result<Option<Self>> {
        let request = [&[0; 12][..], &int(60_000), &id.to_be_bytes(), &buffer(password), &[1]].concat();
        stream.write_all(&buffer(request))?;
        let reply = read_frame(&mut stream)?;
        let id = i64::from_be_bytes(reply[8..16].try_into().unwrap());
        Ok((int_at(&reply, 4) > 0).then(|| Self {
            stream,
            id,
            password: reply[20..36].to_vec(),
            next_xid: 1,
        }))
    }

    pub fn send(&mut self, opcode: i32, body: &[u8]) {
        self.stream.write_all(&buffer([&int(self.next_xid), &int(opcode), body].concat())).unwrap();
        self.next_xid += 1;
    }

    pub fn receive(&mut self) -> io::Result<Reply> {
        let frame = read_frame(&mut self.stream)?;
        Ok(Reply { xid: int_at(&frame, 0), error: int_at(&frame, 12), body: frame[16..].to_vec() })
    }

    pub fn call(&mut self, opcode: i32, body: &[u8]) -> Reply {
        self.send(opcode, body);
        self.receive().unwrap()
    }

    pub fn send_create(&mut self, path: &str, flags: i32) {
        let open_acl = [&int(1)[..], &int(31), &buffer("world"), &buffer("anyone")].concat();
        self.send(opcode::CREATE, &[&buffer(path)[..], &buffer(""), &open_acl, &int(flags)].concat());
    }

    pub fn create(&mut self, path: &str, flags: i32) {
        self.send_create(path, flags);
        assert_eq!(self.receive().unwrap().error, 0, "creating {path}");
    }

    pub fn exists(&mut self, path: &str) -> bool {
        self.call(opcode::EXISTS, &[buffer(path), vec![0]].concat()).error == 0
    }

    pub fn watch(&mut self, path: &str) {
        self.call(opcode::EXISTS, &[buffer(path), vec![1]].concat());
    }

    #[track_caller]
    pub fn assert_closed(&mut self) {
        let kind = self.receive().err().map(|error| error.kind());
        assert!(
            matches!(kind, Some(io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset)),
            "{kind:?}"
        );
    }
}

/// A read with a timeout is not restarted after a signal, not even after one without a handler.
pub fn uninterrupted(mut read: impl FnMut() -> io::Result<usize>) -> Result<usize, io::ErrorKind> {
    loop {
        match read().map_err(|error| error.kind()) {
            Err(io::ErrorKind::Interrupted) => {}
            outcome => return outcome,
        }
    }
}

/// Load can only make this pass, never fail.
#[track_caller]
pub fn assert_silent(stream: &TcpStream) {
    stream.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!(uninterrupted(|| stream.peek(&mut [0])), Err(io::ErrorKind::WouldBlock));
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn int(value: i32) -> [u8; 4] {
    value.to_be_bytes()
}

pub fn buffer(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&int(bytes.as_ref().len() as i32), bytes.as_ref()].concat()
}

fn int_at(bytes: &[u8], offset: usize) -> i32 {
    i32::from_be_bytes(bytes[offset..offset + 4].try_into().unwrap())
}

fn read_frame(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame)?;
    Ok(frame)
}
