//! The snippets about the test kit.

use std::error::Error;

use snippet::snippet;

use crate::{common::connect, printed::printed};

snippet!("docs/testing.md", 1);

#[tokio::test(start_paused = true)]
async fn a_lagging_member() -> Result<(), Box<dyn Error>> {
    snippet!("docs/testing.md", 2);
    assert_eq!(server.with(|model| model.connections()[0].member), 0);
    Ok(())
}

#[tokio::test]
async fn servers() -> Result<(), Box<dyn Error>> {
    snippet!("docs/testing.md", 3);
    assert!(connect(&servers).await.exists("/").await?.is_some());
    assert!(printed()[0].contains("zk_server_state\tstandalone"));
    Ok(())
}

#[tokio::test]
async fn an_ensemble() -> Result<(), Box<dyn Error>> {
    snippet!("docs/testing.md", 4);
    assert_eq!(servers.split(',').count(), 3);
    assert_ne!(ensemble.leader()?.address(), leader.address());
    Ok(())
}

#[tokio::test]
async fn a_lost_reply() -> Result<(), Box<dyn Error>> {
    snippet!("docs/testing.md", 5);
    assert!(zk.exists("/order").await?.is_some());
    Ok(())
}

#[test]
fn tls_sasl_and_kerberos() -> Result<(), Box<dyn Error>> {
    snippet!("docs/testing.md", 6);
    let (_, ca, certificate, key) = settings;
    assert!([ca, certificate, key, &keytab, &ticket_cache].iter().all(|file| file.is_file()));
    assert!(server.is_running());
    Ok(())
}
