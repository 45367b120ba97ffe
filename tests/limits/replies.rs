//! What a server sends. A proxy swells a real server's frames.

use actix_zookeeper::{Client, WatchEvent, config::SaslConfig};
use actix_zookeeper_testkit::{Direction, Frame, Proxy, Server, Verdict, opcode};

use crate::{
    MIB,
    calls::assert_link_is_unharmed,
    common::{config, connect, new_root, next},
    judge, try_sizes,
};

/// The xid, the zxid and the error code.
const HEADER: usize = 16;

/// `frame`, with `filler` added to the buffer or text at `offset` so that the whole has `size` bytes.
fn swell(frame: &Frame, offset: usize, size: usize, filler: u8) -> Verdict {
    let (before, rest) = frame.bytes.split_at(offset);
    let (length, rest) = rest.split_first_chunk().unwrap();
    let (content, after) = rest.split_at(u32::from_be_bytes(*length) as usize);
    let filling = vec![filler; size - frame.bytes.len()];
    let length = u32::try_from(content.len() + filling.len()).unwrap().to_be_bytes();
    Verdict::Replace([before, &length, content, &filling, after].concat())
}

async fn behind_proxy(change: impl Fn(&Frame) -> Option<Verdict> + Send + 'static) -> (String, Proxy) {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    proxy.intercept(move |frame| change(frame).unwrap_or(Verdict::Pass));
    (proxy.connect_string() + &new_root().await, proxy)
}

#[test]
fn reply_size() {
    let prepare = async |size| {
        let is_data = |frame: &Frame| frame.reply_to == Some(opcode::GET_DATA);
        behind_proxy(move |frame| is_data(frame).then(|| swell(frame, HEADER, size, 7))).await
    };
    try_sizes(&[64 * MIB, 256 * MIB], prepare, async |size, servers| {
        let zk = connect(servers).await;
        let cause = format!("{size} bytes, and limits.reply_size is 67108864");
        if let Some((data, _)) = judge(size == 64 * MIB, zk.get("/").await, &cause) {
            // All but the data's length and the stat.
            assert!(data == vec![7; size - HEADER - 4 - 68]);
        }
        assert_link_is_unharmed(&zk).await;
    });
}

#[test]
fn event_size() {
    // The path follows the event's type and the session's state.
    let prepare = async |size| {
        behind_proxy(move |frame| frame.is_event().then(|| swell(frame, HEADER + 8, size, b'a'))).await
    };
    try_sizes(&[16 * MIB, 128 * MIB], prepare, async |size, servers| {
        let zk = connect(servers).await;
        let mut watch = zk.watch_recursive("/").await.unwrap();
        let created = judge(size == 16 * MIB, zk.create("/a", "").await, "a frame is far too long");
        match next(&mut watch).await {
            WatchEvent::Node(event) => assert!(created.is_some() && event.path.len() > size - 100),
            other => assert!(created.is_none() && matches!(other, WatchEvent::Gap(_)), "{other:?}"),
        }
        assert!(zk.exists("/a").await.unwrap().is_some());
    });
}

#[test]
fn digest_md5_challenge() {
    let server = std::sync::LazyLock::new(|| Server::builder().sasl_user("bob", "secret").start().unwrap());
    let prepare = async |size| {
        let proxy = Proxy::start(server.address()).unwrap();
        proxy.intercept(move |frame| {
            match frame.direction == Direction::ToClient && frame.contains("nonce=") {
                true => swell(frame, HEADER, HEADER + 4 + size, b' '),
                false => Verdict::Pass,
            }
        });
        (proxy.connect_string(), proxy)
    };
    try_sizes(&[2048, 15 * MIB], prepare, async |size, servers| {
        let mut config = config(servers);
        config.sasl = Some(SaslConfig::digest_md5("bob", "secret"));
        let zk = judge(size == 2048, Client::connect(config).await, "longer than DIGEST-MD5's 2048 bytes");
        assert!(zk.is_none_or(|zk| zk.status().authenticated));
    });
}
