//! The ways in which old scripts pass TLS and SASL settings.

use std::fs;

use actix_zookeeper_testkit::{Authority, Server, Tls};

use super::mode::linked;
use crate::running::{Ended, Place, Running};

const TLS: [&str; 3] = [
    "zookeeper.client.secure=true",
    "zookeeper.ssl.keyStore.location=client.pem",
    "zookeeper.ssl.trustStore.location=ca.pem",
];
const KAFKA_TLS: &str = "zookeeper.ssl.client.enable=true
zookeeper.ssl.keystore.location=client.pem
zookeeper.ssl.truststore.location=ca.pem
";
const JAAS_FLAG: &str = "-Djava.security.auth.login.config=jaas.conf";

fn jaas(password: &str) -> String {
    let module = "org.apache.zookeeper.server.auth.DigestLoginModule";
    format!(r#"Client {{ {module} required username="ann" password="{password}"; }};"#)
}

#[track_caller]
fn assert_known_as(ended: Ended, identities: &[&str]) {
    let output = ended.ok();
    let found: Vec<_> = ["x509: CN=app", "sasl: ann"].into_iter().filter(|it| output.contains(it)).collect();
    assert_eq!(found, identities, "{output}");
    assert_eq!(output.contains("state:SaslAuthenticated"), identities.contains(&"sasl: ann"), "{output}");
}

#[test]
fn files_and_jvm_flags_are_honoured_or_refused_by_name() {
    let authority = Authority::new().unwrap();
    let server =
        Server::builder().tls(Tls::new(&authority).unwrap()).sasl_user("ann", "secret").start().unwrap();
    let (place, client) = (Place::at(server.tls_connect_string()), authority.client("app").unwrap());
    place.write("client.pem", [client.key_pem(), client.cert_pem()].concat());
    place.write("ca.pem", authority.ca_pem());
    place.write("client.properties", TLS.join("\n"));
    place.write("kafka.properties", KAFKA_TLS);
    place.write("jaas.conf", jaas("secret"));
    let run = |name, arguments: &str, variables: &[(&str, &str)]| {
        let arguments = arguments.replace("TLS", &place.servers).replace("PLAIN", &server.connect_string());
        let mut command = linked(&place, name);
        Running::start(command.args(arguments.split(' ')).envs(variables.iter().copied())).finish()
    };
    let (certificate, both) = (&["x509: CN=app"], &["x509: CN=app", "sasl: ann"]);

    for (name, arguments) in [
        ("zkctl", "-server TLS -client-configuration client.properties whoami"),
        ("zkctl", "TLS -zk-tls-config-file kafka.properties whoami"),
        ("zkCli.sh", "-client-configuration client.properties -server TLS whoami"),
        ("zookeeper-shell.sh", "TLS -zk-tls-config-file kafka.properties whoami"),
    ] {
        assert_known_as(run(name, arguments, &[]), certificate);
    }
    let last = "TLS whoami -zk-tls-config-file kafka.properties";
    assert_known_as(run("zookeeper-shell.sh", last, &[("KAFKA_OPTS", JAAS_FLAG)]), both);

    let flags = format!("-Xmx256m -Dzookeeper.client.secure=false\n  -D{}", TLS.join(" -D"));
    let variables = [("CLIENT_JVMFLAGS", flags.as_str()), ("JVMFLAGS", JAAS_FLAG)];
    assert_known_as(run("zkCli.sh", "-server TLS whoami", &variables), both);
    assert_known_as(run("zkctl", "-server PLAIN whoami", &variables), &[]);

    let own_context =
        [("JVMFLAGS", "-Dzookeeper.client.secure=true -Dzookeeper.ssl.context.supplier.class=Own")];
    run("zkCli.sh", "-server PLAIN ls /", &own_context).fails(2, "zookeeper.ssl.context.supplier.class");

    fs::create_dir(place.directory.path().join("conf")).unwrap();
    place.write("conf/java.env", format!("CLIENT_JVMFLAGS=\"$CLIENT_JVMFLAGS {JAAS_FLAG}\"\n"));
    assert_known_as(run("zkCli.sh", "-server TLS whoami", &variables[..1]), both);

    fs::create_dir(place.directory.path().join("other")).unwrap();
    place.write("other/zookeeper-env.sh", format!("JVMFLAGS='-D{}'", TLS.join(" -D")));
    assert_known_as(run("zkCli.sh", "--config other -server TLS whoami", &[]), certificate);

    place.write("jaas.conf", jaas("wrong"));
    run("zkCli.sh", "-server PLAIN ls /", &[]).fails(1, "KeeperErrorCode = AuthFailed for /\n");
}
