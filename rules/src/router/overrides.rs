//! Method overrides: the methods that a POST may ask to be served as.

use crate::Request;
use crate::key::MAX_VALUE;
use crate::routing::{Method, each_param};

pub(super) const HEADERS: [&str; 3] =
    ["x-http-method-override", "x-http-method", "x-method-override"];
pub(super) const FIELD: &str = "_method";

/// A set of methods.
#[derive(Clone, Copy, Default)]
pub(super) struct Methods(u32);

impl Methods {
    /// The other methods that a POST names. An unknown one reaches no handler that a pattern could mean.
    ///
    /// An oversized value, which also stands for a form that could not be read, may name any of those in `known`.
    pub fn overriding(request: &Request, known: Self) -> Self {
        let mut methods = Self::default();
        let mut add = |value: &[u8]| {
            if value.len() > MAX_VALUE {
                methods.0 |= known.0;
            }
            value.split(|&b| b == b',').for_each(|name| methods.add(Method::new(name.trim_ascii())))
        };
        HEADERS.iter().for_each(|name| request.headers.each(name, &mut |value| add(value)));
        each_param(request, FIELD, &mut add);
        methods
    }

    pub fn add(&mut self, method: Method) {
        if method != Method::POST && method != Method::OTHER {
            self.0 |= 1 << method.0;
        }
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Method> {
        let end = u32::BITS - self.0.leading_zeros();
        (0..end as u8).filter(move |bit| self.0 >> bit & 1 == 1).map(Method)
    }
}
