//! Connections to an MQTT broker, and the packets on them.
//!
//! rumqttc writes the packets, but its event loop is not used: it names no packet id for a publish,
//! stalls on a colliding id after a refusal, and drops what is in flight without a word.

mod handshake;
mod incoming;
mod outgoing;
mod session;

pub use handshake::{Greeting, SHORT_KEEP_ALIVE_SECONDS};
pub use incoming::{Incoming, Publish, Reason};
pub use outgoing::{TooLarge, qos};
pub use session::{ANSWER_TIMEOUT, LEAVE_TIMEOUT, Session, silent, timer};
