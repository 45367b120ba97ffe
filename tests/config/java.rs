//! Java's client properties, Kafka's spelling of them and `zoo.cfg`.

use std::time::Duration;

use actix_zookeeper::{
    Acl, Config, ConfigError,
    config::{Loader, Origin},
    transports::{HostnameVerification, TlsVersion},
};
use actix_zookeeper_testkit::Authority;

use crate::{Directory, assert_refused, load};

const SECURE: &str = "zookeeper.client.secure=true\n";

const BROKER: &str = r"# Saved in C:\users\kafka
broker.id=1
server.max.startup.time.ms=1
listeners=SSL://:9093
ssl.keystore.location=/elsewhere/broker.jks
ssl.keystore.password=${file:/elsewhere/secrets:password}
ssl.endpoint.identification.algorithm=
zookeeper.connect = zk1:2181,\
    zk2:2182/kafka
zookeeper.session.timeout.ms: 18000
zookeeper.connection.timeout.ms 6000
zookeeper.request.timeout=0
zookeeper.max.in.flight.requests=10
zookeeper.sync.time.ms=2000
zookeeper.sasl.enabled=false
zookeeper.set.acl=TRUE
jute.maxbuffer=0x400000
";

/// Reads the texts in order, under names that say nothing.
fn layered(texts: &[&str], variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let directory = Directory::new();
    let files = texts.iter().enumerate().map(|(index, text)| directory.write(&index.to_string(), text));
    files.fold(Loader::new().variables(variables.iter().copied()), Loader::java_file).load()
}

#[test]
fn a_brokers_file_is_read_however_it_is_saved() {
    let utf16 = format!("\u{feff}{BROKER}");
    for content in [
        BROKER.into(),
        format!("\u{feff}{}", BROKER.replace('\n', "\r\n")).into_bytes(),
        BROKER.replace('\n', "\r").into_bytes(),
        BROKER.replace("0\n", "0 \t\n  ").into_bytes(),
        [b"# J\xfcrgen\n", BROKER.as_bytes()].concat(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        let config = load("server.properties", content).unwrap();
        assert_eq!(config.servers.to_string(), "zk1:2181,zk2:2182/kafka");
        assert_eq!(
            [config.session_timeout, config.connect_timeout.unwrap(), config.request_timeout],
            [18, 6, 30].map(Duration::from_secs)
        );
        assert_eq!((config.limits.request_size, config.limits.calls_in_flight), (4 << 20, 10));
        assert_eq!(config.default_acl, Acl::parse_list("auth::cdrwa,world:anyone:r").unwrap());
        assert!(config.tls.is_none() && config.sasl.is_none());
    }
}

#[test]
fn a_zoo_cfg_gives_the_servers() {
    let members = "server.1=zk1:2888:3888\nserver.2=[::2]:2888:3888:observer\nserver.3=0.0.0.0:2888:3888\n";
    let ports = "clientPort=2181\nsecureClientPort=2281\nssl.keyStore.location=/elsewhere\n";
    let with_ports = "server.1=zk1:2888:3888;2191\nserver.2=zk2:2888:3888:participant;10.0.0.2:2192\n";
    let directory = Directory::new();
    let dynamic = directory.write("zoo.cfg.dynamic.1", format!("{with_ports}version=1"));
    for (text, plain, tls) in [
        (ports.to_owned(), "localhost:2181", "localhost:2281"),
        (format!("{ports}clientPortAddress=::1\nsecureClientPortAddress=zk"), "[::1]:2181", "zk:2281"),
        (format!("{ports}{members}"), "zk1:2181,[::2]:2181", "zk1:2281,[::2]:2281"),
        (format!("{ports}{with_ports}"), "zk1:2191,10.0.0.2:2192", "zk1:2281,zk2:2281"),
        (
            format!("{ports}dynamicConfigFile={}", dynamic.display()),
            "zk1:2191,10.0.0.2:2192",
            "zk1:2281,zk2:2281",
        ),
        (
            "secureClientPort=2181\nserver.1=zk1:2888:3888:participant;127.0.0.1:12181\n\
             server.2=zk2:2888:3888|zk2b:2888:3888:participant;127.0.0.1:12181"
                .to_owned(),
            "127.0.0.1:12181",
            "zk1:2181,zk2:2181,zk2b:2181",
        ),
        ("server.1=0.0.0.0:2888:3888;1;2".to_owned(), "localhost:1", "localhost:2"),
        ("clientPort=2181\nclient.portUnification=true".to_owned(), "localhost:2181", "localhost:2181"),
    ] {
        assert_eq!(load("zoo.cfg", &text).unwrap().servers.to_string(), plain, "{text}");
        for config in [layered(&[&text, SECURE], &[]), layered(&[&text], &[("ZK__TLS", "true")])] {
            let config = config.unwrap();
            assert_eq!((config.servers.to_string(), config.tls.is_some()), (tls.into(), true), "{text}");
        }
    }
    assert_refused(load("zoo.cfg", "secureClientPort=2281"), "", "only a TLS port");
    assert_refused(load("zoo.cfg", members), "", "no `clientPort`");
    assert_refused(layered(&["clientPort=2181", SECURE], &[]), "", "no `secureClientPort`");
    assert_refused(load("zoo.cfg", "clientPort=70000"), "clientPort", "65535");
    assert_refused(load("zoo.cfg", "server.1=zk1"), "server.1", "host:port:port");
    assert_refused(load("zoo.cfg", "dynamicConfigFile=/no/such"), "dynamicConfigFile", "/no/such");
}

#[test]
fn later_sources_override_earlier_ones() {
    let directory = Directory::new();
    let java =
        directory.write("a", format!("{SECURE}zookeeper.connect=java\nzookeeper.ssl.protocol=TLSv1.3"));
    let system = [("zookeeper.connect", "system"), ("jute.maxbuffer", "2000000"), ("user.dir", "/")];
    let loader =
        Loader::new().java_properties(system).java_file(java).variables([("ZK__SERVERS", "variable")]);
    let servers = |loader: Loader| loader.load().unwrap().servers.hosts[0].name.clone();
    assert_eq!(servers(loader.clone()), "variable");
    assert_eq!(servers(loader.clone().pin_servers()), "java");
    let later = directory.write("b", "clientPort=1\nsecureClientPort=2\nsecureClientPortAddress=later");
    assert_eq!(servers(loader.clone().pin_servers().java_file(later)), "later");

    for (own, check) in [
        ("tls = true", HostnameVerification::CommonName),
        ("tls.hostname_verification = 'strict'", HostnameVerification::Strict),
    ] {
        let config = loader.clone().file(directory.write("zk.toml", own)).load().unwrap();
        let tls = config.tls.unwrap();
        assert_eq!((tls.hostname_verification, tls.min_version), (check, TlsVersion::V1_3));
        assert_eq!(config.limits.request_size, 2_000_000);
    }
}

#[test]
fn host_names_go_unchecked_only_where_the_file_says_so() {
    for (line, check) in [
        ("", HostnameVerification::CommonName),
        ("zookeeper.ssl.quorum.hostnameVerification=false", HostnameVerification::CommonName),
        ("zookeeper.ssl.clientHostnameVerification=false", HostnameVerification::CommonName),
        ("ssl.endpoint.identification.algorithm=", HostnameVerification::CommonName),
        ("zookeeper.ssl.endpoint.identification.algorithm=Https", HostnameVerification::CommonName),
        ("zookeeper.ssl.endpoint.identification.algorithm=", HostnameVerification::Off),
        ("zookeeper.ssl.hostnameVerification=false", HostnameVerification::Off),
    ] {
        assert_eq!(
            layered(&[&format!("{SECURE}{line}")], &[]).unwrap().tls.unwrap().hostname_verification,
            check
        );
    }
}

#[test]
fn a_security_key_that_cannot_be_honoured_is_named_as_it_was_written() {
    let directory = Directory::new();
    let store = "zookeeper.ssl.keystore.location=/no/such.jks\n";
    for (before, line, cause) in [
        ("", "zookeeper.client.secure=ture", "true or false"),
        ("", "zookeeper.client.secure=true # for production", "true or false"),
        ("", "zookeeper.client.secure=", "true or false"),
        ("", "zookeeper.client.Secure=true", "no security key"),
        ("", "zookeeper.ssl.client.enabled=true", "no security key"),
        ("", "-Dzookeeper.client.secure=true", "without `-D`"),
        ("", "zookeeper.ssl.truststore.location=a.jks", "needs `zookeeper.ssl.client.enable=true`"),
        ("", "zookeeper.connect=zk1 zk2", "commas"),
        ("", "jute.maxbuffer=4M", "whole number"),
        ("", "jute.maxbuffer=0", "above zero"),
        (SECURE, "zookeeper.ssl.client.enable=false", "contradicts `zookeeper.client.secure`"),
        (SECURE, "zookeeper.ssl.hostnameVerification=no", "true or false"),
        (SECURE, "zookeeper.ssl.endpoint.identification.algorithm=none", "HTTPS"),
        (SECURE, "zookeeper.ssl.protocol=SSLv3", "TLSv1.2 or TLSv1.3"),
        (SECURE, "zookeeper.ssl.enabled.protocols=TLSv1,TLSv1.1", "TLSv1.2 or TLSv1.3"),
        (SECURE, "zookeeper.ssl.ciphersuites=TLS_RSA_WITH_AES_128_CBC_SHA", "TLS_AES_128_GCM_SHA256"),
        (SECURE, "zookeeper.ssl.crl=true", "`tls.crl_files`"),
        (SECURE, "com.sun.net.ssl.checkRevocation=true", "`tls.crl_files`"),
        (SECURE, "zookeeper.ssl.ocsp.enable=true", "OCSP"),
        (SECURE, "zookeeper.ssl.context.supplier.class=a.B", "Java class"),
        (SECURE, "zookeeper.ssl.trustStore.location=a.bcfks", "BCFKS"),
        (SECURE, "zookeeper.ssl.trustStore.location=/no/such.pem", "cannot be read"),
        (SECURE, "javax.net.ssl.trustStore=a.jks", "`zookeeper.ssl.trustStore.location`"),
        (&format!("{SECURE}{store}"), "zookeeper.ssl.keystore.type=PKCS11", "JKS, PKCS12 or PEM"),
        (&format!("{SECURE}{store}"), "zookeeper.ssl.keystore.password=${file:/a:hunter2}", "providers"),
        (&format!("{SECURE}{store}"), "zookeeper.ssl.keyStore.passwordPath=/no/such", "cannot read"),
    ] {
        let file = directory.write("client.properties", format!("{before}{line}"));
        let result = Config::from_sources(Some(&file), [("", ""); 0]);
        assert_eq!(result.as_ref().expect_err(line).origin(), Some(&Origin::File(file)));
        assert!(!format!("{result:?}").contains("hunter2"), "{result:?}");
        assert_refused(result, line.split_once('=').unwrap().0, cause);
    }
}

#[test]
fn a_demand_for_revocation_checks_is_met_only_by_a_list() {
    let (directory, authority) = (Directory::new(), Authority::new().unwrap());
    let load = |switch: &str, lists: &str| {
        let java = directory.write("java", format!("{SECURE}{switch}"));
        let own = directory.write("zk.toml", format!("tls.crl_files = [{lists}]"));
        let loader = Loader::new().variables([("", ""); 0]).java_file(java).file(own);
        loader.java_properties([("com.sun.net.ssl.checkRevocation", "true")]).load()
    };
    assert_refused(load("zookeeper.ssl.crl=true", ""), "zookeeper.ssl.crl", "`tls.crl_files`");
    let list = format!("{:?}", authority.revocation_list(&[]).unwrap());
    assert_eq!(load("zookeeper.ssl.crl=true", &list).unwrap().tls.unwrap().crl_files.len(), 1);
    assert!(load("zookeeper.ssl.crl=false", "").unwrap().tls.is_some());
}

#[test]
fn the_wrong_file_is_refused() {
    for text in ["", "# nothing\n", "bootstrap.servers=kafka:9093\nsecurity.protocol=SSL"] {
        assert_refused(load("client.properties", text), "", "no `zookeeper.` property");
    }
    for cut_off in [&b"\xff\xfe=\xff\x07"[..], b"\xef\xbb\xbfa=\xc3", b"\xef"] {
        assert_refused(load("client.properties", cut_off), "", "no `zookeeper.` property");
    }
    assert_refused(load("a.properties", "a=1\nzookeeper.connect=C:\\users"), "", "line 2");
    assert_refused(load("a.properties", "zookeeper.connect=a,\\"), "", "middle of a line");
    let pasted = load("a.properties", "zookeeper.client.secure\u{a0}=true").unwrap_err();
    assert!(pasted.cause().contains("stray character"), "{pasted}");
}
