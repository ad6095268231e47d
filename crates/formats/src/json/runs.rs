//! Finds where a run of like bytes ends, many bytes at a time. The tests hold each against a plain loop.

use wide::u8x16;

const BLOCK: usize = 16;

/// The length of the longest start of `bytes` that a JSON string holds as it is.
#[inline]
pub(super) fn plain_length(bytes: &[u8]) -> usize {
    let Some(last) = bytes.last_chunk::<BLOCK>() else { return plain_length_by_byte(bytes) };
    let first_special = |block: &[u8; BLOCK]| {
        let block = u8x16::from_array(*block);
        let is_control = block.min(u8x16::splat(0x1F)).simd_eq(block);
        let special =
            (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask();
        (special != 0).then_some(special.trailing_zeros() as usize)
    };
    for (index, block) in bytes.as_chunks().0.iter().enumerate() {
        if let Some(position) = first_special(block) {
            return index * BLOCK + position;
        }
    }
    // The last block overlaps those before it.
    bytes.len() - BLOCK + first_special(last).unwrap_or(BLOCK)
}

#[inline]
fn plain_length_by_byte(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|&&byte| byte != b'"' && byte != b'\\' && byte >= 0x20).count()
}

/// How many digits `bytes` begins with, and the low 64 bits of their number.
#[inline]
pub(super) fn leading_digits(bytes: &[u8]) -> (usize, i64) {
    const ONES: u64 = u64::MAX / 255;
    const POWERS_OF_TEN: [i64; 9] = [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let ((words, tail), mut sum) = (bytes.as_chunks::<8>(), 0i64);
    for (index, word) in words.iter().enumerate() {
        let digits = u64::from_le_bytes(*word) ^ (ONES * u64::from(b'0'));
        // A carry can mark a byte falsely, but only after one that is marked truly.
        let above_nine = (digits.wrapping_add(ONES * (0x80 - 10)) | digits) & (ONES << 7);
        let count = above_nine.trailing_zeros() / 8;
        let number = number_of(digits.unbounded_shl(64 - 8 * count));
        sum = sum.wrapping_mul(POWERS_OF_TEN[count as usize]).wrapping_add(number);
        if count < 8 {
            return (index * 8 + count as usize, sum);
        }
    }
    let (count, sum) = more_digits_by_byte(sum, tail);
    (words.len() * 8 + count, sum)
}

/// Of eight digits, the first in the lowest byte. Each step joins neighbours: into twos, fours, and the whole.
#[inline]
fn number_of(digits: u64) -> i64 {
    let twos = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_FFFF_0000_FFFF;
    ((fours & 0xFFFF) * 10_000 + (fours >> 32)) as i64
}

#[inline]
fn more_digits_by_byte(sum: i64, bytes: &[u8]) -> (usize, i64) {
    let digits = bytes.iter().map(|byte| byte.wrapping_sub(b'0')).take_while(|&digit| digit <= 9);
    digits.fold((0, sum), |(count, sum), digit| (count + 1, sum.wrapping_mul(10).wrapping_add(digit.into())))
}

/// Bytes that others are expected to begin with. A short one is compared without a call.
#[derive(Default)]
pub(super) struct Prefix {
    bytes: Vec<u8>,
    /// The first block of `bytes`, and a bit for each byte of it that there is.
    block: (u8x16, u32),
}

impl Prefix {
    pub fn set(&mut self, bytes: &[u8]) {
        bytes.clone_into(&mut self.bytes);
        let block = u8x16::from_array(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)));
        self.block = (block, (1 << bytes.len().min(BLOCK)) - 1);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn begins(&self, other: &[u8]) -> bool {
        match (other.first_chunk(), self.block) {
            (Some(first), (block, wanted)) if self.len() <= BLOCK => {
                u8x16::from_array(*first).simd_eq(block).to_bitmask() & wanted == wanted
            }
            _ => other.starts_with(&self.bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs of up to 40 of `like`, each with every byte in every place.
    fn spoiled_runs(like: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        let places = (1..=40).flat_map(|length| (0..length).map(move |place| (length, place)));
        places.flat_map(move |(length, place)| {
            (0..=u8::MAX).map(move |byte| {
                let mut run: Vec<u8> = like.iter().copied().cycle().take(length).collect();
                run[place] = byte;
                run
            })
        })
    }

    #[test]
    fn plain_text_ends_where_a_plain_loop_ends_it() {
        for run in spoiled_runs(b"a !\x7F\x80\xFF#[]") {
            assert_eq!(plain_length(&run), plain_length_by_byte(&run), "{run:?}");
        }
    }

    #[test]
    fn digits_give_the_number_that_a_plain_loop_gives() {
        for run in spoiled_runs(b"99081726354") {
            assert_eq!(leading_digits(&run), more_digits_by_byte(0, &run), "{run:?}");
        }
    }

    #[test]
    fn a_prefix_begins_what_starts_with_it() {
        let (text, mut prefix) = (b"0123456789abcdefghij", Prefix::default());
        for length in [0, 1, 15, 16, 17] {
            prefix.set(&text[..length]);
            for run in spoiled_runs(text) {
                assert_eq!(prefix.begins(&run), run.starts_with(&text[..length]), "{length}, {run:?}");
            }
        }
    }
}
