//! What an integration tells the rules about a request, all of it borrowed.

use std::time::Duration;

use crate::Peer;

/// Named values, such as headers or form fields, read in place.
///
/// Lists of pairs have it, and compare names without regard to ASCII case. `()` has no values.
pub trait Fields {
    /// Visits every value of `name`, in order. Header names are asked for in lower case.
    fn each<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8]));
}

impl dyn Fields + '_ {
    /// The first value that is not empty, or else nothing.
    #[inline]
    pub(crate) fn first(&self, name: &str) -> &[u8] {
        let mut first: &[u8] = &[];
        self.each(name, &mut |value| {
            if first.is_empty() {
                first = value;
            }
        });
        first
    }
}

impl Default for &dyn Fields {
    fn default() -> Self {
        &()
    }
}

impl Fields for () {
    fn each<'s>(&'s self, _: &str, _: &mut dyn FnMut(&'s [u8])) {}
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> Fields for [(K, V)] {
    fn each<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        for (own, value) in self {
            if own.as_ref().eq_ignore_ascii_case(name.as_bytes()) {
                visit(value.as_ref());
            }
        }
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>, const N: usize> Fields for [(K, V); N] {
    fn each<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        self.as_slice().each(name, visit);
    }
}

impl<K: AsRef<[u8]>, V: AsRef<[u8]>> Fields for Vec<(K, V)> {
    fn each<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        self.as_slice().each(name, visit);
    }
}

impl<F: Fields + ?Sized> Fields for &F {
    fn each<'s>(&'s self, name: &str, visit: &mut dyn FnMut(&'s [u8])) {
        (**self).each(name, visit);
    }
}

/// A caller's roles, read in place. Lists of text have it, and `()` has none.
pub trait Roles {
    /// Visits every role.
    fn each(&self, visit: &mut dyn FnMut(&[u8]));
}

impl Default for &dyn Roles {
    fn default() -> Self {
        &()
    }
}

impl Roles for () {
    fn each(&self, _: &mut dyn FnMut(&[u8])) {}
}

impl<T: AsRef<[u8]>> Roles for &[T] {
    fn each(&self, visit: &mut dyn FnMut(&[u8])) {
        self.iter().for_each(|role| visit(role.as_ref()));
    }
}

impl<T: AsRef<[u8]>, const N: usize> Roles for [T; N] {
    fn each(&self, visit: &mut dyn FnMut(&[u8])) {
        Roles::each(&self.as_slice(), visit);
    }
}

impl<T: AsRef<[u8]>> Roles for Vec<T> {
    fn each(&self, visit: &mut dyn FnMut(&[u8])) {
        Roles::each(&self.as_slice(), visit);
    }
}

/// A request as it was sent.
#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    /// The HTTP method.
    pub method: &'a [u8],
    /// The path and query, not decoded, and without any context path.
    pub target: &'a [u8],
    /// The other end of the socket.
    pub peer: Peer,
    /// Stands for the address when there is no `peer`, as a host name does in a log. It is never a trusted proxy.
    pub peer_name: &'a [u8],
    /// The headers, one value for each line received.
    pub headers: &'a dyn Fields,
    /// Decoded form fields. The query is read from `target`, and a value that is in both counts once.
    pub form: &'a dyn Fields,
    /// Whether it carries a password. See [`Rules::begin`](crate::Rules::begin).
    pub has_password: bool,
    /// The host of HTTP/2's `:authority` or of an absolute URL, if the server keeps it out of `headers` and `target`.
    pub authority: &'a [u8],
    /// The framework's template for the request's handler, such as `/orders/{id}`. Never the path itself.
    pub route: &'a [u8],
}

/// What the application has verified about the caller. Empty means absent.
#[derive(Clone, Copy, Default)]
pub struct Identity<'a> {
    /// The authenticated user.
    pub user: &'a [u8],
    /// An API key that was found to be valid.
    pub api_key: &'a [u8],
    /// The caller's tenant.
    pub tenant: &'a [u8],
    /// The caller's plan.
    pub plan: &'a [u8],
    /// The values of `attr:NAME`. A cost is written in decimal digits.
    pub attrs: &'a dyn Fields,
    /// The customer's custom limits by rule name, such as `500/s burst 900, 10000/h` or `unlimited`.
    pub limits: &'a dyn Fields,
    /// The caller's roles, for conditions.
    pub roles: &'a dyn Roles,
}

/// A call on one of the named `limiters`.
#[derive(Clone, Copy, Default)]
pub struct Call<'a> {
    /// Whom to count.
    pub key: &'a [u8],
    /// By default the limiter's `cost`.
    pub cost: Option<u64>,
    /// By default the limiter's `max-wait`.
    pub max_wait: Option<Duration>,
    /// The caller's plan.
    pub plan: &'a [u8],
    /// The customer's custom limits, spelled as in [`Identity::limits`].
    pub limit: &'a [u8],
    /// The customer's billing date, for calendar limits: `2027-01-31`, or `2027-01-31T09:00[Asia/Seoul]`.
    pub anchor: &'a [u8],
    /// Whether the ticket can refund or settle the charge, which costs an allocation.
    pub refundable: bool,
}

impl Request<'_> {
    /// Whether the headers have Basic or Digest credentials, for [`has_password`](Self::has_password).
    #[inline]
    pub fn password_in(headers: &(impl Fields + ?Sized)) -> bool {
        let mut found = false;
        headers.each("authorization", &mut |value| {
            let starts = |scheme: &[u8]| {
                let start = value.trim_ascii_start().get(..scheme.len());
                start.is_some_and(|start| start.eq_ignore_ascii_case(scheme))
            };
            found |= starts(b"basic") || starts(b"digest");
        });
        found
    }
}

impl Identity<'_> {
    #[inline]
    pub(crate) fn is_anonymous(&self) -> bool {
        self.user.is_empty() && self.api_key.is_empty() && self.tenant.is_empty()
    }

    #[inline(always)]
    pub(crate) fn plan_name(&self) -> &[u8] {
        if self.plan.is_empty() && self.is_anonymous() { b"anonymous" } else { self.plan }
    }
}

impl<'a> Call<'a> {
    /// A call for `key`, with the limiter's own settings.
    pub fn new(key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: key.as_ref(), ..Self::default() }
    }
}
