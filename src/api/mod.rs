//! Routes, options and transports.
