//! One suite for every broker, driven by the capabilities that each declares.

mod fixture;
mod fixtures;

fn main() {}
