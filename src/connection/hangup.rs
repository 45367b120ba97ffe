//! Finds out why a server hangs up on a first handshake.

use std::time::Duration;

use super::writable::ask;
use crate::{
    session::Explanation,
    transports::{Endpoint, Transport},
};

const EXPLANATION_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) async fn explain(transport: &dyn Transport, endpoint: &Endpoint) -> Explanation {
    let explanation = async {
        let cause = transport.explain_hangup(endpoint).await?;
        // A port that takes both TLS and plaintext also hangs up while it lacks a quorum.
        (!answers_commands(transport, endpoint).await).then_some(cause)
    };
    match tokio::time::timeout(EXPLANATION_TIMEOUT, explanation).await {
        Ok(Some(cause)) => Explanation::Found(cause),
        Ok(None) => Explanation::Asked,
        Err(_) => Explanation::Missing,
    }
}

/// Whether a server understands `transport` there. It answers in words also when it serves nobody or forbids the command.
async fn answers_commands(transport: &dyn Transport, endpoint: &Endpoint) -> bool {
    // A TLS port would wait for a fifth byte.
    ask(transport, endpoint, b"isro\n").await.is_ok_and(|answer| answer.iter().all(u8::is_ascii_alphabetic))
}
