//! The three kinds of subscription: to channels, to streams, and to streams in a group.

mod channels;
mod group;
mod holdings;
mod member;
mod membership;
mod place;
mod reader;
mod stream;

pub use channels::ChannelConsumer;
pub use group::GroupConsumer;
pub use reader::Reader;
pub use stream::StreamConsumer;
