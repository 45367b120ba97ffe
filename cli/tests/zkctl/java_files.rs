//! The files that a Java shop hands out.

use std::fs;

use actix_zookeeper_testkit::{Authority, CertificateRequest, Server, Tls, TlsProtocol};

use crate::running::{Place, Running};

const PROPERTIES: &str = "zookeeper.client.secure=true
zookeeper.clientCnxnSocket=org.apache.zookeeper.ClientCnxnSocketNetty
zookeeper.ssl.keyStore.location=keys.jks
zookeeper.ssl.keyStore.password=changeit
zookeeper.ssl.trustStore.location=trust.jks
zookeeper.ssl.trustStore.password=trust-me
zookeeper.sasl.clientconfig=Operator
java.security.auth.login.config=jaas.conf
";

const JAAS: &str = r#"// The password has a quote and a backslash.
Operator {
    org.apache.zookeeper.server.auth.DigestLoginModule required
    username="ann"
    password="a\"b\\c";
};
"#;

#[test]
fn zkcli_and_zkctl_log_in_with_the_same_files() {
    let authority = Authority::new().unwrap();
    let with_common_name = authority.issue(CertificateRequest::new("localhost")).unwrap();
    // By default Java's 3.8.0 client speaks only TLS 1.2, and a 3.9.3 server only 1.3.
    let tls = Tls::new(&authority).unwrap().identity(&with_common_name).protocol(TlsProtocol::V1_2);
    let server = Server::builder().tls(tls).sasl_user("ann", r#"a"b\c"#).start().unwrap();
    let port = server.tls_address().port();
    let place = Place::at(format!("localhost:{port}"));
    let client = authority.client("operator").unwrap();
    place.write("client.pem", [client.key_pem(), client.cert_pem()].concat());
    place.write("ca.pem", authority.ca_pem());
    place.write("client.properties", PROPERTIES);
    place.write("jaas.conf", JAAS);
    let shell = |script: &str| {
        let mut shell = place.program("sh");
        // Java picks one of the addresses of `localhost` at random, and nothing listens on the IPv6 one.
        let options = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Djava.net.preferIPv4Stack=true";
        shell.args(["-ec", script]).env("JAVA_TOOL_OPTIONS", options);
        Running::start(&mut shell).finish()
    };
    // Without a type, keytool writes the trust store as PKCS#12, whatever its name.
    let java = shell(
        "openssl pkcs12 -export -in client.pem -passout pass:changeit -out keys.p12
         keytool -importkeystore -srckeystore keys.p12 -srcstorepass changeit \
             -destkeystore keys.jks -deststorepass changeit -deststoretype JKS
         keytool -importcert -noprompt -file ca.pem -keystore trust.jks -storepass trust-me
         jars=/usr/share/java
         java -cp $jars/zookeeper.jar:$jars/netty-codec.jar:$jars/netty-resolver.jar:$jars/slf4j-nop.jar \
             -Djava.security.auth.login.config=jaas.conf org.apache.zookeeper.ZooKeeperMain \
             -server $ZK__SERVERS -timeout 60000 -client-configuration client.properties whoami",
    );
    let assert_logged_in = |output: String| {
        assert!(output.contains("CN=operator") && output.contains("ann"), "{output}");
    };
    assert_eq!(java.status, 0, "{}", java.errors);
    assert_logged_in(java.text());
    assert_logged_in(place.ok("--config client.properties whoami"));

    let plain = server.address().port();
    place.write("zoo.cfg", format!("clientPort={plain}\nsecureClientPort={port}\nserver.1=localhost:1:2"));
    fs::copy(place.directory.path().join("client.properties"), place.directory.path().join("tls")).unwrap();
    assert_logged_in(place.ok("--config zoo.cfg --java-config tls whoami"));
    assert_logged_in(place.ok("whoami --java-config zoo.cfg --java-config tls"));

    // The file's servers beat the variable, which names the TLS port.
    let alone = place.run("--timeout 60s --session-timeout 60s --java-config zoo.cfg ls /");
    assert!(alone.text() == "zookeeper\n" && alone.errors.contains("no ZK__ variable"), "{}", alone.errors);

    place.write("tls", PROPERTIES.replace("trust-me", "hunter2"));
    let refused = place.run("--java-config tls whoami");
    assert!(refused.status != 0 && !refused.errors.contains("hunter2"), "{}", refused.errors);
    assert!(refused.errors.contains("tls: `zookeeper.ssl.trustStore.location`"), "{}", refused.errors);
}
