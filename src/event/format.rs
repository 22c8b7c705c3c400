//! The choices that a caller has about the form of an event.

/// How an event lies on the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentMode {
    /// The data is the payload and the attributes are headers.
    Binary,
    /// The whole JSON event is the payload.
    Structured,
}

/// What a caller says the data is, whatever its content type claims.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DataType {
    String,
    Bytes,
    Json,
    /// A decimal to clients; eight big-endian bytes on the broker.
    Long,
}
