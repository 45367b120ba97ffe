use actix_zookeeper::ensemble::{EnsembleConfig, Member, Role};

const TEXT: &str = "\
server.1=zk1:2888:3888:participant;0.0.0.0:2181
server.2=zk2:2888:3888:observer;10.0.0.2:2182;10.0.0.2:2282
server.3=[2001:db8::3]:2888:3888|zk3:2889:3889:participant;[0:0:0:0:0:0:0:0]:2183
server.4=zk4:2888:3888:participant
server.5=zk5:2888:3888:participant;;0.0.0.0:2285
server.6=0.0.0.0:2888:3888:participant;0.0.0.0:2186
group.1=1:3:4
weight.1=2
version=10000000a";

fn client_hosts(tls: bool) -> Vec<String> {
    EnsembleConfig::parse(TEXT.as_bytes())
        .unwrap()
        .client_hosts(tls)
        .iter()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn the_servers_text_reads_and_writes_back() {
    let config = EnsembleConfig::parse(TEXT.as_bytes()).unwrap();
    assert_eq!(config.version, 0x1_0000_000a);
    assert_eq!((config.members[1].id, config.members[1].role), (2, Role::Observer));
    assert_eq!(config.members[2].addresses[0].host, "2001:db8::3");
    assert_eq!(config.to_string(), TEXT);
    assert_eq!(
        EnsembleConfig::parse(format!("\u{feff}{TEXT}\n").replace('\n', " \r\n").as_bytes()),
        Ok(config)
    );
}

#[test]
fn a_byte_order_mark_hides_no_member() {
    let joined = "\u{feff}server.1=a:1:2\n\u{feff}server.2=b:1:2";
    assert_eq!(EnsembleConfig::parse(joined.as_bytes()).unwrap().members.len(), 2);
}

#[test]
fn clients_get_neither_wildcards_nor_quorum_ports() {
    assert_eq!(client_hosts(false), ["zk1:2181", "10.0.0.2:2182", "[2001:db8::3]:2183", "zk3:2183"]);
    assert_eq!(client_hosts(true), ["10.0.0.2:2282", "zk5:2285"]);
}

#[test]
fn a_standalone_server_has_no_members() {
    let config = EnsembleConfig::parse(b"").unwrap();
    assert_eq!((config.to_string(), config.client_hosts(false)), (String::new(), vec![]));
}

#[test]
fn role_and_client_host_may_be_left_out() {
    let member: Member = "server.7=zk7:2888:3888;2181".parse().unwrap();
    assert_eq!(member.to_string(), "server.7=zk7:2888:3888:participant;0.0.0.0:2181");
}

#[test]
fn a_wrong_line_is_named() {
    for line in [
        "server.x=a:1:2",
        "server.1=a:1",
        "server.1=a:1:2:leader",
        "server.1=a:1:2;port",
        "server.1=a:1:2;0",
        "server.1=::2:3",
        "server.1=a::2",
        "version=zz",
    ] {
        let error = EnsembleConfig::parse(line.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(line), "{error}");
    }
}
