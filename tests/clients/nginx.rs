//! Behind nginx with the deployment page's settings, nothing waits in a buffer.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use testkit::manual::block;
use testkit::{Gateway, Request, Transport, eventually, required_env};

use crate::manual::{aimed_at, run_shell};
use crate::program::Program;

/// What Debian's `nginx.conf` turns on, with every file in the working directory.
const MAIN: &str = "daemon off; master_process off; pid nginx.pid; events {}
http {
    sendfile on; tcp_nopush on; gzip on; access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; scgi_temp_path scgi; uwsgi_temp_path uwsgi;
    include site.conf;
}";

struct Nginx {
    address: SocketAddr,
    _process: Program,
    dir: TempDir,
}

#[test]
#[ignore = "needs nginx"]
fn each_event_arrives_before_the_next_is_published() {
    let gateway = Gateway::start();
    let nginx = Nginx::before(&gateway);
    for transport in [Transport::Ndjson, Transport::Sse, Transport::WebSocket] {
        // Without heartbeats, nothing would ever push a held event out.
        let request = nginx.request("GET", "/events/orders?heartbeat=0").header("Accept-Encoding", "gzip");
        let mut subscriber = request.header("Origin", &format!("http://{}", nginx.address)).subscribe(transport);
        for n in 0..3 {
            nginx.request("POST", "/events/orders").json(&json!(n)).send().published();
            assert_eq!(subscriber.event()["data"], n, "{transport}");
        }
    }
}

#[test]
#[ignore = "needs nginx"]
fn a_stream_that_was_cut_short_still_looks_so() {
    let mut gateway = Gateway::start();
    let nginx = Nginx::before(&gateway);
    let mut subscriber = nginx.request("GET", "/events/orders").subscribe(Transport::Ndjson);
    gateway.kill();
    assert_ne!(subscriber.read_to_end().1, testkit::End::Complete);
}

#[test]
#[ignore = "needs nginx"]
fn a_chunked_body_is_read_by_line_only_when_it_says_so() {
    let gateway = Gateway::start();
    let nginx = Nginx::before(&gateway);
    for (target, events) in [("/events/orders", 1), ("/events/orders?lines=true", 2)] {
        let mut upload = nginx.request("POST", target).content_type("text/plain").chunked();
        upload.write_chunk("one\ntwo\n");
        upload.finish();
        assert_eq!(upload.read_response().published().len(), events);
    }
}

#[test]
#[ignore = "needs nginx and curl"]
fn an_upload_larger_than_the_buffers_gets_every_result() {
    let gateway = Gateway::start();
    let nginx = Nginx::before(&gateway);
    let lines = format!("\"{}\"\n", "x".repeat(4000)).repeat(10_000);
    std::fs::write(nginx.dir.path().join("lines"), lines).unwrap();
    let curl = "curl -fsS localhost:8080/events/orders -H 'Content-Type: application/x-ndjson' --data-binary @lines";
    let results = run_shell(curl, nginx.address, nginx.dir.path());
    assert_eq!(results.iter().filter(|result| result["published"] == true).count(), 10_000);
}

impl Nginx {
    fn before(gateway: &Gateway) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let dir = TempDir::new().unwrap();
        let site = aimed_at(&block("docs/deployment.md", "nginx", "proxy_pass"), gateway.address());
        assert!(site.contains("listen 80;"));
        std::fs::write(dir.path().join("site.conf"), site.replace("listen 80;", &format!("listen {address};")))
            .unwrap();
        std::fs::write(dir.path().join("nginx.conf"), MAIN).unwrap();

        let mut nginx = Command::new(required_env("TEST_NGINX"));
        let _process = Program::start(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(dir.path()));
        eventually("nginx listens", || TcpStream::connect(address).is_ok());
        Self { address, _process, dir }
    }

    fn request(&self, method: &str, target: &str) -> Request {
        Request::new(self.address, method, target)
    }
}
