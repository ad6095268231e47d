//! Which partition a key belongs to.

use freshet_types::PartitionId;

/// The choice of Kafka's Java client, so that our topics are co-partitioned with those it writes.
#[inline]
pub fn partition_for(key: &[u8], partitions: u32) -> PartitionId {
    PartitionId((murmur2(key) & 0x7FFF_FFFF) % partitions)
}

/// The default choice of librdkafka, and so of the clients for Python, Go and .NET that are built on it.
#[inline]
pub fn librdkafka_partition_for(key: &[u8], partitions: u32) -> PartitionId {
    PartitionId(crc32fast::hash(key) % partitions)
}

#[inline]
fn murmur2(bytes: &[u8]) -> u32 {
    const SEED: u32 = 0x9747_B28C;
    const MIX: u32 = 0x5BD1_E995;
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = SEED ^ bytes.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(MIX);
        hash = hash.wrapping_mul(MIX) ^ (word ^ word >> 24).wrapping_mul(MIX);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))).wrapping_mul(MIX);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(MIX);
    hash ^ hash >> 15
}

#[cfg(test)]
mod tests {
    use rdkafka::bindings::{rd_kafka_msg_partitioner_consistent, rd_kafka_msg_partitioner_murmur2};

    use super::*;

    #[test]
    fn both_agree_with_the_partitioners_of_librdkafka() {
        let bytes: Vec<u8> = (0..200u8).map(|n| n.wrapping_mul(151)).collect();
        for length in 0..bytes.len() {
            let (key, topic, unused) = (&bytes[..length], std::ptr::null(), std::ptr::null_mut());
            let expected = [rd_kafka_msg_partitioner_murmur2, rd_kafka_msg_partitioner_consistent].map(|choose| {
                // SAFETY: these partitioners read only the key.
                PartitionId(unsafe { choose(topic, key.as_ptr().cast(), length, 1009, unused, unused) } as u32)
            });
            assert_eq!([partition_for(key, 1009), librdkafka_partition_for(key, 1009)], expected);
        }
    }
}
