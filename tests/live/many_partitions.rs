//! Tokens on Kafka topics of many partitions, and those of an earlier release.

#[allow(dead_code, reason = "Kafka's own tests use the rest")]
#[path = "../kafka/cluster.rs"]
mod cluster;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use testkit::{
    End, Frame, Gateway, Polled, Server, Subscriber, Transport, eventually_some, number, required_env, sorted, unique,
};

use self::cluster::Cluster;
use crate::gateway;

const EVENTS: u64 = 2000;

#[test]
#[ignore = "needs Kafka"]
fn on_500_partitions_ids_add_at_most_half_and_none_skips_an_event() {
    // While a server makes so many partitions, other tests' new topics would wait for seconds.
    let server = Server::start("kafka");
    let (cluster, topic) = (Cluster::at(server.url()), unique("wide"));
    cluster.create(&topic, 500, &[]);
    let (gateway, target) = (gateway(&cluster.url, "", ""), format!("/events/{topic}"));
    let open = |options: &str| {
        let request = gateway.get(&format!("{target}?heartbeat=0&take={EVENTS}&{options}"));
        eventually_some("Kafka has made every partition", || {
            let opened = request.clone().try_subscribe(Transport::Sse);
            opened.map_err(|refusal| refusal.expect_error(503, "connection_unavailable")).ok()
        })
    };
    let [mut bare, mut shared, mut own] = ["positions=false", "", "control=true"].map(open);
    let keyed = (0..EVENTS).map(|n| {
        json!({"specversion": "1.0", "id": n.to_string(), "source": "/s", "type": "t", "partitionkey": n.to_string(), "data": n})
    });
    gateway.publish_all(&target, keyed);

    let bare = blocks(&mut bare);
    assert!(bare.len() as u64 == EVENTS && bare.iter().all(|block| block.id.is_none()));
    for blocks in [blocks(&mut shared), blocks(&mut own)] {
        assert!(size(&blocks) <= size(&bare) * 3 / 2, "{} bytes against {}", size(&blocks), size(&bare));
        let with_id = Vec::from_iter((0..blocks.len()).filter(|&index| blocks[index].id.is_some()));
        assert!(with_id.len() > 50 && with_id.last() == Some(&(blocks.len() - 1)), "{with_id:?}");
        for index in [0, 1, with_id.len() / 2, with_id.len() - 2].map(|nth| with_id[nth]) {
            expect_rest(&gateway, &target, &blocks, index);
        }
    }
}

#[test]
#[ignore = "needs Kafka"]
fn a_token_of_the_first_release_resumes() {
    // As version 0.1.0 writes it for a topic of this name that had one, two and no events in its three partitions.
    const TOKEN: &str = "AQMBFXJlbGVhc2VkLTAwMDAwMDAwMDAwMAABAAAAAQIAAAACAAAA";
    const NAME: &str = "released-000000000000";
    let (cluster, topic) = (Cluster::at(required_env("TEST_KAFKA_URL")), unique("released"));
    let mut bytes = BASE64_URL_SAFE_NO_PAD.decode(TOKEN).unwrap();
    let at = bytes.windows(NAME.len()).position(|window| window == NAME.as_bytes()).unwrap();
    bytes[at..at + NAME.len()].copy_from_slice(topic.as_bytes());
    let token = BASE64_URL_SAFE_NO_PAD.encode(bytes);

    cluster.create(&topic, 3, &[]);
    let (gateway, target) = (gateway(&cluster.url, "", ""), format!("/events/{topic}"));
    let _live_feed = gateway.subscribe(Transport::Sse, &target);
    for (partition, n) in [(0, 100), (1, 101), (1, 102), (0, 0), (1, 1), (2, 2)] {
        gateway.publish(&format!("{target}?partition={partition}"), &json!(n));
    }
    let request = gateway.get(&format!("{target}?take=3"));
    assert_eq!(sorted(&request.clone().header("Last-Event-ID", &token).subscribe(Transport::Sse).rest()), [0, 1, 2]);
    assert_eq!(sorted(&request.option("after", &token).subscribe(Transport::Ndjson).rest()), [0, 1, 2]);
}

/// Checks that the id of this block brings exactly the events behind it.
fn expect_rest(gateway: &Gateway, target: &str, blocks: &[Frame], index: usize) {
    let behind = blocks[index + 1..].iter().filter(|block| block.data.is_some());
    let mut expected: Vec<u64> = behind.map(|block| number(&block.json())).collect();
    expected.sort_unstable();
    let request = gateway.get(target).option("take", expected.len());
    let mut resumed =
        request.header("Last-Event-ID", blocks[index].id.as_ref().expect("an id")).subscribe(Transport::Sse);
    assert_eq!(sorted(&resumed.rest()), expected, "after block {index}");
}

fn blocks(stream: &mut Subscriber) -> Vec<Frame> {
    let mut blocks = Vec::new();
    loop {
        match stream.poll_frame(testkit::PATIENCE) {
            Polled::Ready(block) if block.name.as_deref() == Some("subscription") => {}
            Polled::Ready(block) => blocks.push(block),
            Polled::Ended(End::Complete) => return blocks,
            other => panic!("after {} blocks: {other:?}", blocks.len()),
        }
    }
}

fn size(blocks: &[Frame]) -> usize {
    let id_size = |block: &Frame| block.id.as_ref().map_or(0, |id| id.len() + "id: \n".len());
    blocks.iter().map(|block| id_size(block) + block.text().len()).sum()
}
