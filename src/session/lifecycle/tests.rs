use tokio::sync::oneshot;

use super::*;
use crate::session::link::tests::open_link;

const TIMEOUT: Duration = Duration::from_secs(6);

fn config() -> Config {
    Config::new("zk:2181".parse().unwrap())
}

/// A client that has opened a session, and when it last heard the server. Its link has ended since.
fn disconnected(config: Config) -> (Lifecycle, Instant) {
    let mut lifecycle = Lifecycle::new(Arc::new(config), None, Instant::now());
    let response =
        ConnectResponse { timeout: Some(TIMEOUT), session_id: 7, password: &[0; 16], read_only: false };
    assert_eq!(lifecycle.handle_handshake(&response, &mut open_link()).unwrap(), Greeting::Accepted);
    let link = open_link();
    assert!(lifecycle.handle_open(&link, &mut Outbox::default()));
    lifecycle.handle_link_end(&link, false, link.heard());
    (lifecycle, link.heard())
}

#[test]
fn a_session_is_given_up_only_while_no_link_is_past_its_handshake() {
    let (lifecycle, heard) = disconnected(config());
    assert_eq!(lifecycle.expiry_deadline(None), Some(heard + Duration::from_secs(8)));
    assert_eq!(lifecycle.expiry_deadline(Some(&open_link())), None);
}

#[test]
fn an_expiry_fails_pinned_handles_and_asks_for_a_new_session() {
    let (mut lifecycle, _) = disconnected(config());
    let (free, pinned) = (
        Scope::new(&config()),
        Scope { generation: Some(lifecycle.status.generation), ..Scope::new(&config()) },
    );
    assert!(lifecycle.check(&pinned).is_ok() && lifecycle.connect_request().session.is_some());
    assert!(matches!(lifecycle.expire("a test", &mut Outbox::default()), Expiry::Replaced(_)));
    assert_eq!(lifecycle.check(&pinned).unwrap_err().kind(), ErrorKind::SessionExpired);
    assert!(lifecycle.check(&free).is_ok() && lifecycle.connect_request().session.is_none());
}

#[test]
fn an_expiry_is_final_if_the_settings_say_so() {
    let (mut lifecycle, _) = disconnected(Config { on_expiry: OnExpiry::Stop, ..config() });
    assert!(matches!(lifecycle.expire("a test", &mut Outbox::default()), Expiry::Final(_)));
}

#[test]
fn a_close_that_reaches_no_server_gives_up_with_an_unknown_outcome() {
    let ((mut lifecycle, now), outbox) = (disconnected(config()), &mut Outbox::default());
    let (caller, mut answer) = oneshot::channel();
    lifecycle.close(CloseWaiter::Close(Some(caller)), outbox, now);
    assert_eq!(lifecycle.close_step(None, false, true, now), CloseStep::Wait);
    assert_eq!(lifecycle.close_step(Some(&open_link()), false, true, now), CloseStep::SendClose);
    let end = lifecycle.next_deadline(None, false).unwrap();
    assert_eq!(lifecycle.close_step(None, false, true, end), CloseStep::Stop);
    let [closed, outage] = [ErrorKind::Closed, ErrorKind::ConnectionLoss].map(Error::not_sent);
    drop(lifecycle.stop(SessionState::Closed, closed, outage, outbox, end));
    assert_eq!(answer.try_recv().unwrap().unwrap_err().outcome(), Outcome::Unknown);
}
