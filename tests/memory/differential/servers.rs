//! The two servers behind one interface that moves frames.

use std::{
    io::{BufReader, ErrorKind, Read, Write},
    net::TcpStream,
    time::Duration,
};

use actix_zookeeper_testkit::{
    Server,
    model::{ConnectionId, Machine, Model, Received},
};

use crate::common::PATIENCE;

pub trait Subject {
    type Link;

    fn connect(&mut self) -> Self::Link;
    fn send(&mut self, link: &mut Self::Link, bytes: &[u8]);
    /// `None` if the server closes the link first.
    fn read(&mut self, link: &mut Self::Link, count: usize) -> Option<Vec<u8>>;
    fn pass(&mut self, time: Duration);

    fn read_frame(&mut self, link: &mut Self::Link) -> Option<Vec<u8>> {
        let length = self.read(link, 4)?;
        self.read(link, u32::from_be_bytes(length.try_into().unwrap()) as usize)
    }
}

impl Subject for &Server {
    type Link = BufReader<TcpStream>;

    fn connect(&mut self) -> Self::Link {
        let socket = TcpStream::connect(self.address()).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        BufReader::new(socket)
    }

    fn send(&mut self, link: &mut Self::Link, bytes: &[u8]) {
        // The next read tells of a closed link.
        let _ = link.get_mut().write_all(bytes);
    }

    fn read(&mut self, link: &mut Self::Link, count: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; count];
        match link.read_exact(&mut bytes).map_err(|error| error.kind()) {
            Ok(()) => Some(bytes),
            Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => None,
            Err(other) => panic!("the real server gives {other}"),
        }
    }

    fn pass(&mut self, time: Duration) {
        std::thread::sleep(time);
    }
}

impl Subject for Model {
    type Link = ConnectionId;

    fn connect(&mut self) -> Self::Link {
        Model::connect(self, Machine::Client(0), 0).unwrap()
    }

    fn send(&mut self, link: &mut Self::Link, bytes: &[u8]) {
        // In pieces that cut through lengths and headers.
        bytes.chunks(bytes.len() / 3 + 1).for_each(|piece| Model::send(self, *link, piece));
    }

    fn read(&mut self, link: &mut Self::Link, count: usize) -> Option<Vec<u8>> {
        match self.receive(*link, count) {
            Received::Bytes(bytes) => Some(bytes),
            Received::Closed => None,
            Received::Nothing => panic!("the in-memory server does not answer"),
        }
    }

    fn pass(&mut self, time: Duration) {
        self.advance_to(self.now() + time);
    }
}
