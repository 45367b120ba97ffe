//! Logging in as a JAAS file says.

use actix_zookeeper::{
    Client, SessionState,
    config::{JaasConfig, SaslConfig},
};
use actix_zookeeper_testkit::Proxy;
use tempfile::TempDir;

use crate::{common::*, *};

#[tokio::test]
async fn the_file_is_read_as_java_reads_it_and_again_for_every_connection() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("jaas.conf");
    let kafka = "\u{feff}/* The broker's\r\n file */ KafkaServer { a.Module required key=\"${unset}\"; };\r\n\
                 Client { // for ZooKeeper\r\n\torg.apache.kafka.common.security.plain.PlainLoginModule REQUIRED\r\n\
                 username = bob password=\"\\40bob\\'s s\\063cret \"\r\n;} ;";
    replace(&file, kafka);
    let proxy = Proxy::start(ENFORCING.address()).unwrap();
    let config = with_sasl(&proxy.connect_string(), SaslConfig::Jaas(JaasConfig::new(&file)));
    assert!(!format!("{config:?}").contains("cret"));
    let zk = Client::connect(config).await.unwrap();
    assert_eq!(identities(&zk).await, ["sasl:bob"]);

    replace(&file, kafka.replace("cret", "cond"));
    let mut events = cut(&zk, &proxy).await;
    held_up_by(&zk, "refused the SASL login").await;
    replace(&file, "Client {");
    held_up_by(&zk, "line 1: expected").await;
    replace(&file, kafka);
    assert_eq!(reach(&mut events, SessionState::Connected).await.generation, 0);
    assert_eq!(identities(&zk).await, ["sasl:bob"]);
}
