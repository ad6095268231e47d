//! `freshet produce`: lines into a topic.

use std::io::{ErrorKind, Read};
use std::sync::mpsc;

use memchr::{memchr_iter, memmem, memrchr};

use crate::client::runtime;
use crate::{Client, Error, LineLayout, Result};

const READ_BYTES: usize = 64 << 10;
const BATCH_BYTES: usize = 2 << 20;
/// With a full batch before it, such a line still fits the server's limit on a request.
const MAX_LINE_BYTES: usize = 8 << 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Writes one record for each line of `input`, in order, and returns how many.
///
/// A request takes whatever was read while the one before it was on its way. So a file goes in large batches, and a
/// line from a slow source goes at once.
pub fn produce(client: &Client, topic: &str, layout: &LineLayout, input: impl Read + Send + 'static) -> Result<usize> {
    let runtime = runtime()?;
    // An empty batch finds a wrong URL or topic before the user has typed anything.
    runtime.block_on(client.produce(topic, layout, Vec::new()))?;

    let (sender, receiver) = mpsc::sync_channel(BATCH_BYTES / READ_BYTES);
    let separator = layout.key_separator.clone();
    let reader =
        std::thread::spawn(move || read_lines(input, separator.as_deref(), |lines| sender.send(lines).is_ok()));
    while let Ok(mut batch) = receiver.recv() {
        while batch.len() < BATCH_BYTES
            && let Ok(more) = receiver.try_recv()
        {
            batch.extend(more);
        }
        runtime.block_on(client.produce(topic, layout, batch))?;
    }
    reader.join().expect("reading lines does not panic")
}

/// Hands over runs of whole lines until the input ends, a line is bad, or `deliver` returns false.
fn read_lines(
    mut input: impl Read,
    separator: Option<&str>,
    mut deliver: impl FnMut(Vec<u8>) -> bool,
) -> Result<usize> {
    let (mut buffer, mut unfinished, mut count) = (vec![0; READ_BYTES], Vec::new(), 0);
    let finder = separator.map(memmem::Finder::new);
    let bad_line = |count: usize, problem: String| {
        Error::Input(format!("line {} {problem}; every line before it was written", count + 1))
    };
    loop {
        let read = match input.read(&mut buffer) {
            Ok(0) if unfinished.is_empty() || (count == 0 && unfinished == BYTE_ORDER_MARK) => return Ok(count),
            Ok(0) => &b"\n"[..],
            Ok(length) => &buffer[..length],
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Err(error) => return Err(Error::Input(format!("cannot read the input: {error}"))),
        };
        let Some(last) = memrchr(b'\n', read) else {
            unfinished.extend_from_slice(read);
            if unfinished.len() > MAX_LINE_BYTES {
                return Err(bad_line(count, format!("is longer than {} MiB", MAX_LINE_BYTES >> 20)));
            }
            continue;
        };
        let mut lines = std::mem::replace(&mut unfinished, read[last + 1..].to_vec());
        lines.extend_from_slice(&read[..=last]);
        if count == 0 && lines.starts_with(BYTE_ORDER_MARK) {
            lines.drain(..BYTE_ORDER_MARK.len());
        }

        // Its line breaks would be cut in half, and some halves would pass for records.
        if count == 0 && (lines.starts_with(b"\xFF\xFE") || lines.starts_with(b"\xFE\xFF")) {
            return Err(Error::Input("the input is UTF-16: save it as UTF-8, or convert it with iconv".to_owned()));
        }

        let mut good = 0;
        for end in memchr_iter(b'\n', &lines) {
            if finder.as_ref().is_some_and(|finder| finder.find(&lines[good..end]).is_none()) {
                break;
            }
            (good, count) = (end + 1, count + 1);
        }
        let all_good = good == lines.len();
        lines.truncate(good);
        if !deliver(lines) {
            return Ok(count);
        }
        if !all_good {
            return Err(bad_line(count, format!("has no key separator '{}'", separator.unwrap_or_default())));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: impl Read, separator: Option<&str>) -> (String, Result<usize>) {
        let mut delivered = Vec::new();
        let outcome = read_lines(input, separator, |lines| {
            delivered.extend(lines);
            true
        });
        (String::from_utf8(delivered).unwrap(), outcome)
    }

    #[test]
    fn lines_are_whole_wherever_a_read_ends() {
        let text = "\u{feff}a\r\n\nb".as_bytes();
        for cut in 0..text.len() {
            let (lines, count) = read(text[..cut].chain(&text[cut..]), None);
            assert_eq!((lines.as_str(), count.unwrap()), ("a\r\n\nb\n", 3));
        }
    }

    #[test]
    fn a_line_without_a_key_is_named_and_ends_the_input() {
        let (lines, outcome) = read(&b"a:1\nb\nc:3\n"[..], Some(":"));
        assert_eq!(lines, "a:1\n");
        assert!(outcome.unwrap_err().to_string().starts_with("line 2 has no key separator ':'"));
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(read(std::io::repeat(b'x'), None).1.unwrap_err().to_string().starts_with("line 1 is longer"));
    }
}
