//! Chromium's own `WebSocket`.

use serde_json::json;
use testkit::Gateway;

use crate::browser::Browser;

const PAGE: &str = r#"<script>
  const results = [], events = [];
  const socket = new WebSocket("ws://GATEWAY/jobs?acks=client&publish_topic=jobs&publish_results=true", "cloudevents.json");
  socket.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    ("specversion" in frame ? events : results).push(frame);
  };
</script>"#;

#[test]
#[ignore = "needs Chromium"]
fn a_page_publishes_and_what_it_did_not_acknowledge_comes_again() {
    let mut browser = Browser::start();
    let gateway = Gateway::with_config(&format!(
        "[[routes]]\nid = 'jobs'\npath = '/jobs'\noptions = {{ topic = 'jobs', group = 'workers' }}\n\
         allowed_overrides = '*'\ncors_origins = '{}'",
        browser.origin
    ));
    browser.call(json!(["show", PAGE.replace("GATEWAY", &gateway.address().to_string())]));
    browser.wait_until("socket.readyState === WebSocket.OPEN");
    assert_eq!(browser.evaluate("socket.protocol"), "cloudevents.json");

    browser.evaluate(
        "socket.send(JSON.stringify({ specversion: '1.0', id: 'a', source: '/page', type: 'job', data: 'é€😀' }));
         socket.send('left open');
         socket.send(new Uint8Array([255, 254]))",
    );
    browser.wait_until("events.length === 3 && results.length === 3");
    assert_eq!(browser.evaluate("results.map((result) => result.published)"), json!([true, true, true]));
    let events = browser.evaluate("events");
    assert_eq!((&events[0]["id"], &events[0]["data"]), (&json!("a"), &json!("é€😀")));
    assert_eq!(events[2]["data_base64"], "//4=");

    let close = "socket.send(JSON.stringify({ ack: [events[2].id, events[0].id] }));
                 new Promise((resolve) => { socket.onclose = (end) => resolve(end.wasClean); socket.close(1000); })";
    assert_eq!(browser.evaluate(close), true);
    assert_eq!(gateway.get("/jobs?take=1").send().json()["id"], events[1]["id"]);
    assert_eq!(gateway.get("/admin/connections/default/lag?group=workers").send().json()["lag"], 0);
}
