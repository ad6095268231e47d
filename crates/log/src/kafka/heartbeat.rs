//! How often a group's consumer sends a heartbeat, from which it learns of a rebalance.

use std::time::Duration;

use super::KafkaSettings;
use super::settings::Role;
use crate::Result;

const QUICK: Duration = Duration::from_secs(1);
/// Kafka's own default.
const SLOW: Duration = Duration::from_secs(3);
/// Heartbeats are much of an idle server's CPU, so only this many consumers have quick ones.
const QUICK_CONSUMERS: usize = 32;

/// For a new consumer, in a process that has `consumers` others.
pub(super) fn interval(settings: &KafkaSettings, consumers: usize) -> Result<Duration> {
    Ok(match settings.duration(Role::Group, "heartbeat.interval.ms")? {
        Some(given) => given,
        None => (settings.session_timeout()? / 3).min(if consumers < QUICK_CONSUMERS { QUICK } else { SLOW }),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With few consumers, and with many.
    fn millis(setting: Option<(&str, &str)>) -> [u128; 2] {
        let mut settings = KafkaSettings::new("127.0.0.1:9092");
        if let Some((name, value)) = setting {
            settings.set(name, value).unwrap();
        }
        [QUICK_CONSUMERS - 1, QUICK_CONSUMERS].map(|consumers| interval(&settings, consumers).unwrap().as_millis())
    }

    #[test]
    fn consumers_beyond_the_first_few_beat_slowly() {
        assert_eq!(millis(None), [1000, 3000]);
    }

    #[test]
    fn three_heartbeats_fit_in_a_session() {
        assert_eq!(millis(Some(("session.timeout.ms", "6000"))), [1000, 2000]);
        assert_eq!(millis(Some(("session.timeout.ms", "1500"))), [500, 500]);
    }

    #[test]
    fn an_interval_that_is_given_holds_for_every_consumer() {
        assert_eq!(millis(Some(("heartbeat.interval.ms", "500"))), [500, 500]);
        assert_eq!(millis(Some(("consumer.heartbeat.interval.ms", "4000"))), [4000, 4000]);
    }
}
