//! A server that cannot do the job is not "ready", and its calls are refused by name.

use serde_json::json;
use testkit::{Gateway, Transport, description, eventually, unique};
use url::Url;

use crate::case::{Case, case};
use crate::rig::{QUIET, Rig};

pub fn cases() -> Vec<Case> {
    vec![case!(an_unfit_server_is_refused).when_in_gateway(false)]
}

fn an_unfit_server_is_refused(rig: &Rig) {
    let launch = |url: &str| rig.stand.launch(&*rig.fixture, url, "");
    let web_server = Gateway::start();
    let mut url = Url::parse(&rig.fixture.url()).expect("a valid URL");
    url.set_host(Some("127.0.0.1")).expect("the URL takes a host");
    url.set_port(Some(web_server.address().port())).expect("the URL takes a port");
    expect_unavailable(&launch(url.as_str()), "");

    for unfit in rig.life().unfit_servers() {
        let gateway = launch(&unfit.url);
        if unfit.lacks_only_groups {
            gateway.wait_ready();
            let refusal = gateway.get(&format!("{}&group=workers", target())).try_subscribe(Transport::Ndjson);
            let description = refusal.expect_err("a refusal").expect_error(400, "bad_request");
            assert!(description.contains(unfit.cause), "{description}");
        } else {
            expect_unavailable(&gateway, unfit.cause);
        }
    }
}

fn expect_unavailable(gateway: &Gateway, cause: &str) {
    // Until the first attempt to connect has ended, a refusal cannot name the cause.
    eventually(&format!("the refusals say {cause:?}"), || {
        let subscribed = gateway.get(&target()).try_subscribe(Transport::Ndjson).expect_err("a refusal");
        [gateway.post(&target()).json(&json!(1)).send(), subscribed].iter().all(|refusal| {
            refusal.expect_error(503, "connection_unavailable");
            description(&refusal.json()).contains(cause)
        })
    });
    std::thread::sleep(QUIET);
    assert_eq!(gateway.get("/readyz").send().status, 503);
}

fn target() -> String {
    format!("/events?topic={}", unique("suite"))
}
