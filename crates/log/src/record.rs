//! One record, borrowed from a batch or from its writer.

use std::fmt;

use freshet_types::Timestamp;

/// The length that stands for null, which differs from empty.
pub(crate) const NULL: u32 = u32::MAX;

/// The time that stands for none, as in Kafka.
pub(crate) const NO_TIMESTAMP: i64 = -1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// Writing `None` stamps the current time, and -1 is read back as `None`. On Kafka, 0 is written as 1: librdkafka
    /// would replace it with the current time, and one millisecond is the least that the record can be moved.
    pub timestamp: Option<Timestamp>,
    pub headers: Headers<'a>,
}

impl Record<'_> {
    /// The bytes of its key, value and headers.
    #[inline]
    pub fn size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.0.len()
    }
}

#[inline]
pub(crate) fn length_of(bytes: Option<&[u8]>) -> u32 {
    bytes.map_or(NULL, |bytes| bytes.len() as u32)
}

/// Takes `length` bytes off the front. The outer `None` means that there are too few.
#[inline]
pub(crate) fn take<'a>(bytes: &mut &'a [u8], length: u32) -> Option<Option<&'a [u8]>> {
    if length == NULL { Some(None) } else { bytes.split_off(..length as usize).map(Some) }
}

#[inline]
pub(crate) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Names and values in order. A name may repeat.
// Each name and value follows its length, a little-endian `u32`. The embedded log stores these bytes as they are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Headers<'a>(pub(crate) &'a [u8]);

impl<'a> Headers<'a> {
    /// From what [`Headers::as_bytes`] gave. Other bytes read as fewer headers.
    pub fn from_bytes(bytes: &'a [u8]) -> Headers<'a> {
        Headers(bytes)
    }

    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.0;
        let mut next = move || take_array(&mut rest).and_then(|length| take(&mut rest, u32::from_le_bytes(length)));
        std::iter::from_fn(move || Some((str::from_utf8(next()??).ok()?, next()?)))
    }

    /// The value of the last header with this name.
    pub fn last(&self, name: &str) -> Option<&'a [u8]> {
        self.iter().filter(|(one, _)| *one == name).last()?.1
    }

    /// These headers but for those with one of `names`. They are copied to `spare` only if there is such a header.
    #[inline]
    pub fn without(self, names: &[&str], spare: &'a mut HeaderBuf) -> Headers<'a> {
        if self.is_empty() || !self.iter().any(|(name, _)| names.contains(&name)) {
            return self;
        }
        spare.clear();
        self.iter().filter(|(name, _)| !names.contains(name)).for_each(|(name, value)| spare.push(name, value));
        spare.as_headers()
    }
}

impl fmt::Debug for Headers<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Builds and owns [`Headers`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeaderBuf(Vec<u8>);

impl HeaderBuf {
    pub fn push(&mut self, name: &str, value: Option<&[u8]>) {
        for bytes in [Some(name.as_bytes()), value] {
            self.0.extend_from_slice(&length_of(bytes).to_le_bytes());
            self.0.extend_from_slice(bytes.unwrap_or_default());
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn as_headers(&self) -> Headers<'_> {
        Headers(&self.0)
    }
}

impl From<Headers<'_>> for HeaderBuf {
    fn from(headers: Headers) -> HeaderBuf {
        HeaderBuf(headers.0.to_vec())
    }
}
