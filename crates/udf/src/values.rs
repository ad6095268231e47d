//! The Rust types that stand for SQL's, and their bytes.

use std::fmt::Display;

pub(crate) const NULL: u8 = 0;
const PRESENT: u8 = 1;
const FAILED: u8 = 2;

/// `BYTES`
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bytes(pub Vec<u8>);

/// A `DECIMAL`'s digits, at the scale that the SQL declares: 1.50 is 150 in a `DECIMAL(5, 2)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Decimal(pub i128);

/// A `MAP`'s entries, in no order. Keys must differ.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map<K, V>(pub Vec<(K, V)>);

/// A type that the server can check against the SQL's.
pub trait Type {
    fn name() -> String;
}

/// What a function can take.
pub trait Input<'a>: Type + Sized {
    /// `None` when it is NULL, or holds one where its type has no `Option`.
    fn read(bytes: &mut &'a [u8]) -> Option<Self>;
}

/// What a function can give. Its whole result may also be a `Result`, whose error the server logs.
pub trait Output: Type {
    fn write(&self, out: &mut Vec<u8>);

    #[doc(hidden)]
    #[inline]
    fn write_result(&self, out: &mut Vec<u8>) {
        self.write(out);
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

#[inline]
fn present(bytes: &mut &[u8]) -> Option<()> {
    (*bytes.split_off_first()? == PRESENT).then_some(())
}

fn read_length(bytes: &mut &[u8]) -> Option<usize> {
    present(bytes)?;
    take(bytes).map(|length| u32::from_le_bytes(length) as usize)
}

fn read_slice<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = read_length(bytes)?;
    bytes.split_off(..length)
}

fn write_length(length: usize, out: &mut Vec<u8>) {
    out.push(PRESENT);
    out.extend_from_slice(&(length as u32).to_le_bytes());
}

fn write_slice(bytes: &[u8], out: &mut Vec<u8>) {
    write_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

macro_rules! plain {
    ($($ty:ty: $name:literal, |$bytes:ident| $read:expr, |$value:ident, $out:ident| $write:expr;)*) => {$(
        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> Type for $ty {
            fn name() -> String {
                $name.to_owned()
            }
        }

        impl<'a> Input<'a> for $ty {
            #[inline]
            fn read($bytes: &mut &'a [u8]) -> Option<$ty> {
                $read
            }
        }

        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> Output for $ty {
            #[inline]
            fn write(&self, $out: &mut Vec<u8>) {
                let $value = self;
                $write
            }
        }
    )*};
}

#[inline]
fn read_fixed<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    present(bytes)?;
    take(bytes)
}

#[inline]
fn write_fixed<const N: usize>(bytes: [u8; N], out: &mut Vec<u8>) {
    out.push(PRESENT);
    out.extend_from_slice(&bytes);
}

plain! {
    bool: "bool", |bytes| read_fixed(bytes).map(|[byte]| byte != 0), |value, out| write_fixed([u8::from(*value)], out);
    i32: "i32", |bytes| read_fixed(bytes).map(i32::from_le_bytes), |value, out| write_fixed(value.to_le_bytes(), out);
    i64: "i64", |bytes| read_fixed(bytes).map(i64::from_le_bytes), |value, out| write_fixed(value.to_le_bytes(), out);
    f64: "f64", |bytes| read_fixed(bytes).map(f64::from_le_bytes), |value, out| write_fixed(value.to_le_bytes(), out);
    Decimal: "Decimal", |bytes| read_fixed(bytes).map(i128::from_le_bytes).map(Decimal), |value, out| write_fixed(value.0.to_le_bytes(), out);
    &'a str: "String", |bytes| str::from_utf8(read_slice(bytes)?).ok(), |value, out| write_slice(value.as_bytes(), out);
    String: "String", |bytes| <&str>::read(bytes).map(str::to_owned), |value, out| write_slice(value.as_bytes(), out);
    &'a [u8]: "Bytes", |bytes| read_slice(bytes), |value, out| write_slice(value, out);
    Bytes: "Bytes", |bytes| read_slice(bytes).map(|bytes| Bytes(bytes.to_vec())), |value, out| write_slice(&value.0, out);
}

impl<T: Type> Type for Option<T> {
    fn name() -> String {
        T::name()
    }
}

impl<'a, T: Input<'a>> Input<'a> for Option<T> {
    #[inline]
    fn read(bytes: &mut &'a [u8]) -> Option<Option<T>> {
        match bytes.strip_prefix(&[NULL]) {
            Some(rest) => {
                *bytes = rest;
                Some(None)
            }
            None => T::read(bytes).map(Some),
        }
    }
}

impl<T: Output> Output for Option<T> {
    #[inline]
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write(out),
            None => out.push(NULL),
        }
    }
}

impl<T: Type, E> Type for Result<T, E> {
    fn name() -> String {
        T::name()
    }
}

impl<T: Output, E: Display> Output for Result<T, E> {
    /// Within another value, an error is NULL.
    fn write(&self, out: &mut Vec<u8>) {
        match self {
            Ok(value) => value.write(out),
            Err(_) => out.push(NULL),
        }
    }

    fn write_result(&self, out: &mut Vec<u8>) {
        match self {
            Ok(value) => value.write(out),
            Err(error) => out.extend([FAILED].into_iter().chain(error.to_string().bytes())),
        }
    }
}

impl<T: Type> Type for Vec<T> {
    fn name() -> String {
        ["Vec<", &T::name(), ">"].concat()
    }
}

impl<'a, T: Input<'a>> Input<'a> for Vec<T> {
    fn read(bytes: &mut &'a [u8]) -> Option<Vec<T>> {
        (0..read_length(bytes)?).map(|_| T::read(bytes)).collect()
    }
}

impl<T: Output> Output for Vec<T> {
    fn write(&self, out: &mut Vec<u8>) {
        write_length(self.len(), out);
        self.iter().for_each(|item| item.write(out));
    }
}

impl<K: Type, V: Type> Type for Map<K, V> {
    fn name() -> String {
        ["Map<", &K::name(), ", ", &V::name(), ">"].concat()
    }
}

impl<'a, K: Input<'a>, V: Input<'a>> Input<'a> for Map<K, V> {
    fn read(bytes: &mut &'a [u8]) -> Option<Map<K, V>> {
        (0..read_length(bytes)?).map(|_| Some((K::read(bytes)?, V::read(bytes)?))).collect::<Option<_>>().map(Map)
    }
}

impl<K: Output, V: Output> Output for Map<K, V> {
    fn write(&self, out: &mut Vec<u8>) {
        write_length(self.0.len(), out);
        for (key, value) in &self.0 {
            key.write(out);
            value.write(out);
        }
    }
}

/// A `STRUCT` is a tuple of its fields, in order.
macro_rules! tuples {
    ($(($($field:ident $index:tt),+))*) => {$(
        impl<$($field: Type),+> Type for ($($field,)+) {
            fn name() -> String {
                ["(", &[$($field::name()),+].join(", "), ")"].concat()
            }
        }

        impl<'a, $($field: Input<'a>),+> Input<'a> for ($($field,)+) {
            fn read(bytes: &mut &'a [u8]) -> Option<Self> {
                present(bytes)?;
                Some(($($field::read(bytes)?,)+))
            }
        }

        impl<$($field: Output),+> Output for ($($field,)+) {
            fn write(&self, out: &mut Vec<u8>) {
                out.push(PRESENT);
                $(self.$index.write(out);)+
            }
        }
    )*};
}

tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6) (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}
