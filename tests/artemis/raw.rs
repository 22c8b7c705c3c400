//! A plain AMQP 1.0 client, for the messages that JMS cannot write.

use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::types::messaging::{Message, SerializableBody, Target};
use fe2o3_amqp::types::primitives::Symbol;
use fe2o3_amqp::{Connection, Sender, Session};
use testkit::required_env;

pub fn write<B: SerializableBody>(queue: &str, messages: impl IntoIterator<Item = Message<B>>) {
    write_to("queue", queue, messages);
}

/// `kind` is `queue` or `topic`.
pub fn write_to<B: SerializableBody>(kind: &str, address: &str, messages: impl IntoIterator<Item = Message<B>>) {
    let url = required_env("TEST_ARTEMIS_URL").replace("artemis://", "amqp://");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    runtime.block_on(async {
        let connection = Connection::builder().container_id("raw").sasl_profile(SaslProfile::Anonymous);
        let mut connection = connection.open(url.as_str()).await.expect("a connection");
        let mut session = Session::begin(&mut connection).await.expect("a session");
        let target = Target::builder().address(address).capabilities(vec![Symbol::from(kind)]).build();
        let mut sender = Sender::builder().name("raw").target(target).attach(&mut session).await.expect("a link");
        for message in messages {
            assert!(sender.send(message).await.expect("an outcome").is_accepted());
        }
    });
}
