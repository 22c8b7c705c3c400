//! A record's headers are read as they are written, and a list that is cut short gives only whole ones.

use protox::prost::encoding::encode_varint;
use sluicegate::internals::brokers::kafka_headers::decode;

pub fn headers(block: &[u8]) -> bool {
    let read = Vec::from_iter(decode(block));
    let (mut written, mut ends) = (Vec::new(), Vec::new());
    encode_varint(2 * read.len() as u64, &mut written);
    for (name, value) in &read {
        for field in [Some(*name), *value] {
            encode_varint(field.map_or(1, |bytes| 2 * bytes.len() as u64), &mut written);
            written.extend_from_slice(field.unwrap_or_default());
        }
        ends.push(written.len());
    }
    assert!(written.len() <= block.len().max(1));
    for cut in [written.len(), written.len() - 1, written.len() / 2] {
        let whole = ends.partition_point(|end| *end <= cut);
        assert_eq!(Vec::from_iter(decode(&written[..cut])), read[..whole]);
    }
    !read.is_empty()
}
