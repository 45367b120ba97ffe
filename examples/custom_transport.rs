//! A transport of your own: ZooKeeper through a Unix socket, as a sidecar or `ssh -L` offers one.
//!
//! `cargo run --example custom_transport` starts a throwaway server, and a relay that stands for the sidecar.

use std::{error::Error, io, net::SocketAddr, path::PathBuf};

use actix_zookeeper::{
    Bytes, Client,
    transports::{BoxedStream, Endpoint, Transport, async_trait},
};
use actix_zookeeper_testkit::Server;
use tokio::net::{TcpStream, UnixListener, UnixStream};

/// Reaches the server on port N through the socket `N.sock` in one directory.
struct UnixSockets {
    directory: PathBuf,
}

#[async_trait]
impl Transport for UnixSockets {
    // The client does the rest: time limits, the order of servers, reconnecting and keeping the session.
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        let socket = self.directory.join(format!("{}.sock", endpoint.address.port()));
        Ok(Box::new(UnixStream::connect(socket).await?))
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = Server::start()?;
    println!("read {:?} through a Unix socket", write_and_read(server.address()).await?);
    Ok(())
}

async fn write_and_read(server: SocketAddr) -> Result<Bytes, Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    tokio::spawn(relay(UnixListener::bind(directory.path().join("2181.sock"))?, server));

    let transport = UnixSockets { directory: directory.path().into() };
    let zk = Client::builder("127.0.0.1:2181".parse()?).transport(transport).connect().await?;
    zk.create("/greeting", "hello").await?;
    let (data, _) = zk.get("/greeting").await?;
    zk.close().await?;
    Ok(data)
}

async fn relay(listener: UnixListener, server: SocketAddr) -> io::Result<()> {
    loop {
        let (mut client, _) = listener.accept().await?;
        let mut server = TcpStream::connect(server).await?;
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
    }
}
