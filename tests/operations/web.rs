use actix_web::{App, ResponseError, test, web};
use actix_zookeeper::{Client, Error, ErrorKind, Outcome, Result, recipes::Health, web::readiness};

use crate::common::sandbox;

async fn write(zk: web::Data<Client>, size: web::Path<usize>) -> Result<&'static str> {
    zk.set("/secret/path", vec![0; *size]).await.map(|_| "written")
}

#[tokio::test]
async fn responses_name_no_path_server_or_cause() {
    let zk = sandbox().await;
    let app = App::new()
        .app_data(web::Data::new(zk.clone()))
        .route("/write/{size}", web::get().to(write))
        .route("/ready", readiness(Health::new(&zk)))
        .route("/all", readiness(Health::new(&zk).with_check("disk", || Err("/dev/secret is full"))));
    let app = test::init_service(app).await;
    let get = async |path| {
        let response = test::call_service(&app, test::TestRequest::with_uri(path).to_request()).await;
        assert_eq!(response.headers().get("cache-control").unwrap(), "no-store");
        let status = response.status().as_u16();
        format!("{status} {}", str::from_utf8(&test::read_body(response).await).unwrap())
    };
    assert_eq!(get("/write/1").await, "500 Internal Server Error\n");
    assert_eq!(get("/write/2000000").await, "413 Payload Too Large\n");
    assert_eq!(get("/ready").await, "200 ready\n");
    assert_eq!(get("/all").await, "503 not ready: disk\n");

    zk.close().await.unwrap();
    crate::common::until(async || zk.status().is_final).await;
    assert_eq!(get("/write/1").await, "503 Service Unavailable\n");
    assert_eq!(get("/all").await, "503 not ready: session, disk\n");
}

#[tokio::test]
async fn only_a_step_that_changed_nothing_invites_a_retry() {
    for kind in [ErrorKind::ConnectionLoss, ErrorKind::SessionExpired, ErrorKind::TimedOut, ErrorKind::Fenced]
    {
        let status = |outcome| Error::new(kind, outcome).status_code().as_u16();
        assert_eq!([Outcome::NotSent, Outcome::Refused, Outcome::Unknown].map(status), [503, 503, 504]);
    }
}
