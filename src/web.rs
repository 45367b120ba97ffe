//! For actix-web: [`Error`] as a response, and a readiness handler. It needs the feature `actix-web`.
//!
//! A handler can return an [`Error`], or pass one on with `?`. The response has only a status and its standard
//! phrase, and the error itself goes to the log.
//!
//! | Status | When |
//! |---|---|
//! | 504 | The [outcome](Error::outcome) is unknown, so a write may have been applied. |
//! | 503 | The failed step changed nothing, and it may work later or on another instance. |
//! | 413 | The data is too large for ZooKeeper. |
//! | 500 | Anything else. Only the handler knows whether a missing node means 404, or a wrong version 409. |

use actix_web::{
    HttpResponse, ResponseError, Route,
    http::{
        StatusCode,
        header::{CacheControl, CacheDirective, ContentType},
    },
};

use crate::{Error, ErrorKind, Outcome, recipes::Health};

impl ResponseError for Error {
    fn status_code(&self) -> StatusCode {
        match self.kind() {
            _ if self.outcome() == Outcome::Unknown => StatusCode::GATEWAY_TIMEOUT,
            _ if self.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::ConnectFailed
            | ErrorKind::SessionExpired
            | ErrorKind::NotReadOnly
            | ErrorKind::Closed
            | ErrorKind::TimedOut
            | ErrorKind::HoldLost
            | ErrorKind::Fenced
            | ErrorKind::Full
            | ErrorKind::Stale => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::RequestTooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn error_response(&self) -> HttpResponse {
        let status = self.status_code();
        tracing::warn!(error = %self, status = status.as_u16(), "a request has failed");
        respond(status, format!("{}\n", status.canonical_reason().unwrap_or_default()))
    }
}

/// A route that answers 200 while `health` is ready, and otherwise 503 with the names of the checks that fail.
///
/// ```no_run
/// # use actix_zookeeper::{Client, recipes::Health, web::readiness};
/// # fn example(zk: Client) {
/// let app = actix_web::App::new().route("/ready", readiness(Health::new(&zk)));
/// # }
/// ```
pub fn readiness(health: Health) -> Route {
    Route::new().to(move || {
        let report = health.report();
        let failing: Vec<_> = report.problems().map(|(name, _)| name).collect();
        std::future::ready(match report.is_ready() {
            true => respond(StatusCode::OK, "ready\n".into()),
            false => respond(StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {}\n", failing.join(", "))),
        })
    })
}

fn respond(status: StatusCode, text: String) -> HttpResponse {
    HttpResponse::build(status)
        .insert_header(ContentType::plaintext())
        .insert_header(CacheControl(vec![CacheDirective::NoStore]))
        .body(text)
}
