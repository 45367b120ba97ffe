use actix_zookeeper::{Config, ConnectString, config::Host};

use crate::{assert_refused, load};

#[test]
fn reads_what_the_java_client_reads() {
    for (text, canonical) in [
        ("zk1", "zk1:2181"),
        ("zk1:", "zk1:2181"),
        (" zk1:1 , ,zk_2.example.com.:65535,\r\n", "zk1:1,zk_2.example.com.:65535"),
        ("zk1/", "zk1:2181"),
        ("zk1,10.0.0.2:2182/app/a b", "zk1:2181,10.0.0.2:2182/app/a b"),
        ("zk1/a,b", "zk1:2181/a,b"),
        ("[::1],[fe80::1%eth0]:2182/app", "[::1]:2181,[fe80::1%eth0]:2182/app"),
        ("::1:2182,::1", "[::1]:2182,[::1]:2181"),
    ] {
        let servers: ConnectString = text.parse().unwrap();
        assert_eq!(servers.to_string(), canonical);
        assert_eq!(canonical.parse(), Ok(servers));
    }
    assert_eq!("[::1]:7".parse(), Ok(Host::new("::1", 7)));
}

#[test]
fn mistakes_are_named() {
    for (text, cause) in [
        ("", "no server"),
        ("/app", "no server"),
        ("zk1:0", "1 to 65535"),
        ("zk1:65536", "1 to 65535"),
        (":2181", "is not host"),
        ("[::1", "is not host"),
        ("[::1]2181", "is not host"),
        ("zk1:2888:3888", "is not host"),
        ("zk1:2181 zk2:2181", "commas"),
        ("zk1;zk2", "commas"),
        ("[fe80::1%eth0 zk2]", "commas"),
        ("fe80::1%a]:2181", "is not host"),
        ("[fe80::1%\x1b[2J]", "is not host"),
        ("zk://zk1:2181", "not a URL"),
        ("zk1/app/", "must not end with '/'"),
        ("zk1:2181/app,zk2:2181/app", "the chroot comes once"),
        ("zk1/app,zk2/app", "the chroot comes once"),
    ] {
        assert_refused(text.parse::<Config>(), "servers", cause);
    }
}

#[test]
fn a_list_means_the_same_as_a_string() {
    for list in [r#"["a", "b", "/app"]"#, r#"["a", "b/app"]"#, r#"["a/app", "b/app"]"#, r#""a,b/app""#] {
        let config = load("zk.toml", format!("servers = {list}")).unwrap();
        assert_eq!(config.servers.to_string(), "a:2181,b:2181/app");
    }
    assert_refused(load("zk.toml", r#"servers = ["a/x", "b/y"]"#), "servers", "different chroots");
    assert_refused(load("zk.toml", "servers = []"), "servers", "no server");
}
