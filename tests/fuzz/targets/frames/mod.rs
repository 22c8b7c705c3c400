//! What comes off a socket in a binary protocol. The byte after the settings says which.

mod http2;
mod kafka;
mod mqtt;
mod pulsar;
mod rabbitmq;
mod redis;

use super::Target;

pub const TARGET: Target = Target {
    name: "frames",
    check,
    seeds: &[
        b"0h\0\0\x02\x01\0\0\0\0\x01ab\0\0\x01\x09\0\0\0\0\x01c\0\0\0\x06\0\0\0\0\0\0\0\x01\0\x01\0\0\0\x01d",
        b"0k\x06\x0ace_id\x021\x08null\x01\0\0",
        b"0m\x20\x02\x01\x05\x32\x09\0\x03a/b\0\x07hi\x40\x02\0\x07\x90\x03\0\x01\x80\xd0\0",
        b"1m\x33\x29\0\x01a\0\x07\x21\x26\0\x0bspecversion\0\x031.0\x03\0\x03a/b\x09\0\x01\xff\x0b\x01\x01\x0112",
        b"1m\x20\x06\0\0\x03\x21\0\x0a\x50\x04\0\x07\x95\0\xe0\x02\x8e\0",
        b"0fa/+/#~a/b",
        b"0p\x0a\x01p\x10\x01\x18\x07\x22\x0a\x0a\x05ce_id\x12\x011\x32\x04/w==\x88\x01\x01~{\"a\":1}",
        b"0p\x0a\x01p\x10\x01\x18\x07\x58\x02~\0\0\0\x0a\x0a\x06\x0a\x01a\x12\x01b\x18\x02hi\0\0\0\x04\x18\0\x48\x01",
        b"0p\x0a\x01p\x10\x01\x18\x07\x40\x04\x48\x02~\x02\x04hi",
        b"0P\0\0\0\x0c\x08\x09\x4a\x08\x08\x01\x12\x04\x08\x01\x10\x02\x0e\x01\0\0\0\0\0\0\0\0",
        b"0r\x01\0\0\0\0\0\x0c\0\x0a\0\x1e\0\0\0\0\x10\0\0\0\xce\x01\0\x01\0\0\0\x0c\0\x14\0\x28\x01\x94\x01\xc3\0\0\0\0\xce",
        b"0t\x0ecloudEvents:idS\0\0\0\x011\x04ce-nI\0\0\0\x07\x01\xffF\0\0\0\x0a\x01aA\0\0\0\x03Vt\x01",
        b"\x80t\x0fx-stream-offsetl\0\0\0\0\0\0\0\x07\x01aT\0\0\0\0\0\0\0\x01\x01bD\x02\0\0\0\x07\x01cx\0\0\0\x01\xff\x01dV",
        b"\x80t\x01aV\x01bV\x01cV\x01dV",
        b"\x80t\x01aU\0\x07\x01bS\0\0\0\x28a value that is too long for its frame..",
        b"5s:1\r\n:1\r\n-NOPERM no\r\n*3\r\n$4\r\n*9\r\n\r\n*1\r\n$-1\r\n:7\r\n+PONG\r\n",
    ],
    words: &["\0", "\u{1}", "\u{2}", "~", "/", "+", "#", "\r\n", "*1\r\n", "$0\r\n\r\n", "\u{1}aV", "F\0\0\0\0", "\u{e9}"],
};

fn check(input: &[u8]) -> bool {
    match *input {
        [settings, b'h', ref stream @ ..] => http2::meter(stream, settings),
        [_, b'k', ref block @ ..] => kafka::headers(block),
        [settings, b'm', ref stream @ ..] => mqtt::packets(stream, settings),
        [_, b'f', ref text @ ..] => mqtt::filter(text),
        [_, b'p', ref parts @ ..] => pulsar::entry(parts),
        [_, b'P', ref frame @ ..] => pulsar::frame(frame),
        [settings, b'r', ref stream @ ..] => rabbitmq::stream(stream, settings),
        [settings, b't', ref entries @ ..] => rabbitmq::headers(entries, settings),
        [settings, b's', ref stream @ ..] => redis::answers(stream, settings),
        _ => false,
    }
}
