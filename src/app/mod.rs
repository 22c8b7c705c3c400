//! The program: command line, config, shards and lifecycle.
