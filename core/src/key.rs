//! What can be a key.

use std::borrow::Cow;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use polymur_hash::PolymurHash;
use smallvec::SmallVec;

use crate::secret::Secret;
use crate::top_keys::MAX_NAME;

/// Whose call it is: text or bytes of any length, an integer, an IP address, or a tuple of up to four of these.
///
/// The compiler infers `M`, which is [`Bytes`] for anything that is `AsRef<[u8]>`, and [`Typed`] for the rest.
///
/// A typed key is not formatted, so `7` and `"7"` are two keys. Equal numbers of different types are one key, and so
/// are an IPv4 address and the same address mapped into IPv6.
///
/// ```
/// # use std::net::IpAddr;
/// let limiter = floodweir::Limiter::new("1/h".parse()?);
/// let address: IpAddr = "192.0.2.1".parse().unwrap();
/// assert!(limiter.check(address).is_allowed());
/// assert!(limiter.check((address, "/login")).is_allowed());
/// assert!(limiter.check(7u64).is_allowed());
/// assert!(!limiter.check(7u32).is_allowed());
/// # Ok::<(), floodweir::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    note = "a key is text, bytes, an integer, an IP address, or a tuple of up to four of these"
)]
pub trait Key<M> {
    #[doc(hidden)]
    fn digest_with(&self, hasher: &Hasher) -> u64;

    #[doc(hidden)]
    fn key_name(&self) -> Name<'_>;
}

/// Marks the keys that are `AsRef<[u8]>`.
#[derive(Debug)]
pub enum Bytes {}

/// Marks the keys that are integers, addresses or tuples.
#[derive(Debug)]
pub enum Typed {}

pub(crate) use sealed::{Hasher, Name, Part};

mod sealed {
    pub struct Hasher(pub(super) super::PolymurHash);

    /// A key, to be shown if it is among the most denied.
    #[derive(Clone, Copy)]
    pub enum Name<'a> {
        Bytes(&'a [u8]),
        Typed(&'a dyn Part),
    }

    /// What a tuple can be made of.
    pub trait Part: Sync {
        fn digest_of_part(&self, hasher: &Hasher) -> u64;

        /// Writes as much as fits.
        fn show(&self, out: &mut &mut [u8]);
    }
}

/// Keeps keys of different types apart. State files hold the digests, so these never change.
#[derive(Clone, Copy)]
enum Tweak {
    Number = 1,
    Negative = 2,
    Address = 3,
    Tuple = 4,
}

impl Hasher {
    pub(crate) fn new(Secret([k, s]): Secret) -> Self {
        Self(PolymurHash::from_u64x2_seed(k, s))
    }

    #[inline(always)]
    fn bytes(&self, key: &[u8]) -> u64 {
        // The hash has one short path for these lengths, and much more code for the others.
        if (8..50).contains(&key.len()) { self.0.hash(key) } else { self.any_bytes(key) }
    }

    #[inline(never)]
    fn any_bytes(&self, key: &[u8]) -> u64 {
        self.0.hash(key)
    }

    #[inline]
    fn number(&self, number: u128, tweak: Tweak) -> u64 {
        match u64::try_from(number) {
            Ok(small) => self.0.hash_with_tweak(small.to_le_bytes(), tweak as u64),
            Err(_) => self.0.hash_with_tweak(number.to_le_bytes(), tweak as u64),
        }
    }
}

impl Name<'_> {
    pub(crate) fn text(self) -> SmallVec<[u8; MAX_NAME]> {
        let mut buffer = [0; MAX_NAME];
        let mut rest = &mut buffer[..];
        match self {
            Self::Bytes(bytes) => bytes.show(&mut rest),
            Self::Typed(key) => key.show(&mut rest),
        }
        let len = MAX_NAME - rest.len();
        SmallVec::from_buf_and_len(buffer, len)
    }
}

impl<T: AsRef<[u8]> + ?Sized> Key<Bytes> for T {
    #[inline(always)]
    fn digest_with(&self, hasher: &Hasher) -> u64 {
        hasher.bytes(self.as_ref())
    }

    #[inline]
    fn key_name(&self) -> Name<'_> {
        Name::Bytes(self.as_ref())
    }
}

impl<T: Key<Typed>> Key<Typed> for &T {
    #[inline(always)]
    fn digest_with(&self, hasher: &Hasher) -> u64 {
        T::digest_with(self, hasher)
    }

    #[inline]
    fn key_name(&self) -> Name<'_> {
        T::key_name(self)
    }
}

impl<T: Part + ?Sized> Part for &T {
    #[inline]
    fn digest_of_part(&self, hasher: &Hasher) -> u64 {
        T::digest_of_part(self, hasher)
    }

    fn show(&self, out: &mut &mut [u8]) {
        T::show(self, out);
    }
}

macro_rules! bytes_parts {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<$($generics)*> Part for $type {
            #[inline]
            fn digest_of_part(&self, hasher: &Hasher) -> u64 {
                hasher.bytes(self.as_ref())
            }

            fn show(&self, out: &mut &mut [u8]) {
                let _ = out.write_all(self.as_ref());
            }
        }
    )*};
}

bytes_parts!([] str, [] String, [] [u8], [] Vec<u8>, [const N: usize] [u8; N]);

macro_rules! typed_key {
    (impl$(<$($part:ident),*>)? for $type:ty: |$key:pat_param, $hasher:ident| $digest:expr, |$out:ident| $show:expr) => {
        impl$(<$($part: Part),*>)? Part for $type {
            #[inline]
            fn digest_of_part(&self, $hasher: &Hasher) -> u64 {
                let $key = self;
                $digest
            }

            fn show(&self, $out: &mut &mut [u8]) {
                let $key = self;
                let _ = $show;
            }
        }

        impl$(<$($part: Part),*>)? Key<Typed> for $type {
            #[inline(always)]
            fn digest_with(&self, hasher: &Hasher) -> u64 {
                self.digest_of_part(hasher)
            }

            #[inline]
            fn key_name(&self) -> Name<'_> {
                Name::Typed(self)
            }
        }
    };
}

// These are not `AsRef<[u8]>`.
typed_key!(impl for Box<str>: |text, hasher| hasher.bytes(text.as_bytes()), |out| text.as_bytes().show(out));
typed_key!(impl for Arc<str>: |text, hasher| hasher.bytes(text.as_bytes()), |out| text.as_bytes().show(out));
typed_key!(impl for Cow<'_, str>: |text, hasher| hasher.bytes(text.as_bytes()), |out| text.as_bytes().show(out));

macro_rules! number_keys {
    ($($type:ty),*) => {$(
        typed_key!(impl for $type: |&number, hasher| match u128::try_from(number) {
            Ok(number) => hasher.number(number, Tweak::Number),
            Err(_) => hasher.number(!number as u128, Tweak::Negative),
        }, |out| write!(out, "{number}"));
    )*};
}

number_keys!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

macro_rules! address_keys {
    ($($type:ty),*) => {$(
        typed_key!(impl for $type: |&address, hasher| {
            let mapped = match IpAddr::from(address) {
                IpAddr::V4(address) => address.to_ipv6_mapped(),
                IpAddr::V6(address) => address,
            };
            hasher.number(mapped.to_bits(), Tweak::Address)
        }, |out| write!(out, "{}", IpAddr::from(address).to_canonical()));
    )*};
}

address_keys!(IpAddr, Ipv4Addr, Ipv6Addr);

macro_rules! tuple_key {
    ($First:ident $first:ident $(, $Type:ident $part:ident)*) => {
        typed_key!(impl<$First $(, $Type)*> for ($First, $($Type),*): |($first, $($part),*), hasher| {
            let parts = [$first.digest_of_part(hasher), $($part.digest_of_part(hasher)),*];
            hasher.0.hash_with_tweak(parts.map(u64::to_le_bytes).as_flattened(), Tweak::Tuple as u64)
        }, |out| {
            $first.show(out);
            $(" ".show(out); $part.show(out);)*
        });
    };
}

tuple_key!(A a, B b);
tuple_key!(A a, B b, C c);
tuple_key!(A a, B b, C c, D d);
