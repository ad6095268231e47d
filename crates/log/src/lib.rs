//! Topics, groups and transactions, on Kafka or embedded
