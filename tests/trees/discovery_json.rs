//! Instances as registrars in other languages write them, read by real Curator and by us.

use actix_zookeeper::recipes::{Discovery, ServiceInstance};
use futures_util::future::try_join_all;
use serde_json::json;

use crate::{common::*, curator::curator};

const SPRING: &str = "org.springframework.cloud.zookeeper.discovery.ZookeeperInstance";

const FIELDS: &str =
    "name id address port sslPort registrationTimeUTC serviceType enabled uriSpec payload other";

const VALUES: &str = r#"null|true|false|0|-0|1|3|4|80.9|1.50|8e1|1e999|12345678901234567890123|""|" "|"80"|" 80\n"|"+80"
|"080"|"null"|"true"|"False"|" TRUE "|"01"|"STATIC"|" PERMANENT "|"{scheme}://x/{ port }"|[]|{}|{"parts":[{}]}
|{"parts":[{"value":80,"variable":null},{"value":"scheme","variable":"true"},{"value":"[","variable":1,"x":0}]}"#;

fn samples() -> Vec<Vec<u8>> {
    let each_value = |field| VALUES.split('|').map(move |value| format!(r#"{{"{field}":{value}}}"#));
    let mut texts: Vec<_> = FIELDS.split(' ').flat_map(each_value).collect();
    let deep = format!("{}1{}", r#"{"a":"#.repeat(140), "}".repeat(140));
    texts.extend([
        r#"{"port":"8080","registrationTimeUTC":1700000000.25}"#.into(),
        r#"{"registrationTimeUTC":"9007199254740993"}"#.into(),
        r#"{"port":1,"port":2}"#.into(),
        "\u{feff} {\"port\":1}\r\n\0".into(),
        r#"{"other":"\ud800","payload":"\ud800"}"#.into(),
        format!(r#"{{"payload":{deep}}}"#),
        format!(r#"{{"payload":{{"@class":"{SPRING}","metadata":{{"zone":7,"odd":"\ud800"}}}}}}"#),
        format!(r#"{{"payload":["{SPRING}",{{"metadata":{{"zone":true}}}}]}}"#),
    ]);
    let mut samples: Vec<_> = texts.into_iter().map(String::into_bytes).collect();
    for text in [r#"{"port":1}"#, "\u{feff}{\"port\":1}"] {
        samples.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
        samples.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
        samples.push(text.chars().map(u32::from).flat_map(u32::to_le_bytes).collect());
        samples.push(text.chars().map(u32::from).flat_map(u32::to_be_bytes).collect());
    }
    samples
}

/// As `TreesPeer` answers `read`.
fn describe(found: &ServiceInstance) -> String {
    let fields = [
        json!(found.name),
        json!(found.id),
        json!(found.address),
        json!(found.port),
        json!(found.ssl_port),
        json!(found.registration_time),
        json!(found.service_type),
        json!(found.enabled),
        json!(found.uri_spec.as_ref().map(|spec| spec.build(found)).unwrap_or_default()),
        json!(found.metadata("zone")),
    ];
    let texts = fields.map(|field| field.as_str().map_or_else(|| field.to_string(), str::to_owned));
    format!("[{}]", texts.join(", ")).replace('\n', " ")
}

#[tokio::test]
async fn whatever_curator_reads_is_served_with_the_same_values() {
    let (zk, samples) = (sandbox().await, samples());
    let mut java = curator(&zk).await;
    zk.create("/api", "").await.unwrap();
    let create = |(number, data): (usize, &Vec<u8>)| zk.create(format!("/api/{number:04}"), data.clone());
    let paths = try_join_all(samples.iter().enumerate().map(create)).await.unwrap();
    paths.iter().for_each(|path| java.tell(&format!("read {path}")));

    let service = Discovery::new(&zk, "/").service("api").await.unwrap();
    let (instances, left_out) = (service.instances(), service.left_out());
    let (mut instances, mut compared) = (instances.iter(), 0);
    for (path, sample) in paths.iter().zip(&samples) {
        let ours = left_out.get(path).cloned().unwrap_or_else(|| describe(instances.next().unwrap()));
        let theirs = java.hear().await;
        if theirs != "refused" {
            assert_eq!(ours, theirs, "{}", String::from_utf8_lossy(sample));
            compared += 1;
        }
    }
    assert!(compared > 240, "Curator read only {compared}");
}

#[test]
fn an_impossible_port_beside_a_good_one_counts_as_none() {
    let instance: ServiceInstance =
        serde_json::from_str(r#"{"address":"a","port":"80","sslPort":-1}"#).unwrap();
    assert_eq!(instance.uri(), "http://a:80");
}

#[test]
fn null_in_a_template_counts_as_nothing() {
    for (parts, uri) in [("null", "http://a:80"), (r#"[null,{"value":"address","variable":true}]"#, "a")] {
        let json = format!(r#"{{"address":"a","port":80,"uriSpec":{{"parts":{parts}}}}}"#);
        assert_eq!(serde_json::from_str::<ServiceInstance>(&json).unwrap().uri(), uri);
    }
}
