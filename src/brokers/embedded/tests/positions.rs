//! Direct subscribers that stall, resume and change their topics, with no feed in between.

use super::*;

const SMALL_HISTORY: &str = "history_bytes = 10000";

async fn flood(client: &EmbeddedClient, topic: &str) {
    for _ in 0..20 {
        client.publish(batch(topic, &[&"x".repeat(1000)])).await;
    }
}

#[tokio::test]
async fn a_stalled_reader_is_slow_only_when_its_own_events_are_gone() {
    let client = client(SMALL_HISTORY, None);
    let mut quiet = client.subscribe(direct(&["quiet"], Start::Latest)).await.unwrap();
    let mut busy = client.subscribe(direct(&["busy"], Start::Latest)).await.unwrap();
    flood(&client, "busy").await;
    client.publish(batch("quiet", &["kept"])).await;
    assert_eq!(payloads(&fetch(&mut *quiet, 1).await.unwrap()), ["kept"]);
    assert_eq!(fetch(&mut *busy, 1).await.err(), Some(BrokerError::SlowConsumer));
}

#[tokio::test]
async fn a_position_expires_only_when_what_follows_it_is_gone() {
    let client = client(SMALL_HISTORY, None);
    client.publish(batch("a/1", &["0", "1"])).await;
    let mut reader = client.subscribe(direct(&["a/>"], Start::Earliest)).await.unwrap();
    let read = fetch(&mut *reader, 2).await.unwrap();
    let mut resumed = client.subscribe(direct(&["a/>"], after(&read[0]))).await.unwrap();
    assert_eq!(payloads(&fetch(&mut *resumed, 1).await.unwrap()), ["1"]);

    flood(&client, "b").await;
    client.publish(batch("a/1", &["2", "3"])).await;
    for start in [after(&read[0]), Start::Offset(1), Start::After(Position::new())] {
        let refused = client.subscribe(direct(&["a/>"], start)).await.err();
        assert!(matches!(refused, Some(BrokerError::PositionExpired(_))), "{refused:?}");
    }
    for (start, first) in [(after(&read[1]), "2"), (Start::Offset(2), "2"), (Start::Offset(3), "3")] {
        let mut resumed = client.subscribe(direct(&["a/>"], start)).await.unwrap();
        assert_eq!(payloads(&fetch(&mut *resumed, 1).await.unwrap()), [first]);
    }
}

#[tokio::test]
async fn a_reader_that_is_behind_gets_an_added_topic_only_from_its_end() {
    let client = client("", None);
    let mut reader = client.subscribe(direct(&["stays", "goes"], Start::Latest)).await.unwrap();
    for topic in ["goes", "comes", "stays", "comes"] {
        client.publish(batch(topic, &[&format!("{topic} early")])).await;
    }
    reader.reselect(selection(&["stays", "comes"])).await.unwrap();
    for topic in ["goes", "comes", "stays"] {
        client.publish(batch(topic, &[&format!("{topic} late")])).await;
    }
    assert_eq!(payloads(&fetch(&mut *reader, 3).await.unwrap()), ["stays early", "comes late", "stays late"]);
}

#[tokio::test]
async fn a_batch_larger_than_the_history_reaches_those_who_wait() {
    let client = client(SMALL_HISTORY, None);
    let mut reader = client.subscribe(direct(&["a"], Start::Latest)).await.unwrap();
    let large = "x".repeat(40_000);
    client.publish(batch("a", &["small", &large, "last"])).await;
    assert!(payloads(&fetch(&mut *reader, 3).await.unwrap()) == ["small", &large, "last"]);
}
