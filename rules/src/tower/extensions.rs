//! What an application hands to the layer, in a request's or a response's extensions.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Identity, Ticket};

/// A verified caller: an [`Identity`] that owns its text. The default is anonymous.
#[derive(Clone, Default)]
pub struct Caller {
    /// The authenticated user.
    pub user: String,
    /// An API key that was found to be valid.
    pub api_key: String,
    /// The caller's tenant.
    pub tenant: String,
    /// The caller's plan.
    pub plan: String,
    /// The values of `attr:NAME`.
    pub attrs: Vec<(String, String)>,
    /// The customer's custom limits, by rule name.
    pub limits: Vec<(String, String)>,
    /// The caller's roles, for conditions.
    pub roles: Vec<String>,
}

impl Caller {
    pub(super) fn identity(&self) -> Identity<'_> {
        Identity {
            user: self.user.as_bytes(),
            api_key: self.api_key.as_bytes(),
            tenant: self.tenant.as_bytes(),
            plan: self.plan.as_bytes(),
            attrs: &self.attrs,
            limits: &self.limits,
            roles: &self.roles,
        }
    }
}

/// A request's decoded form, for `param:` keys. With the `axum` feature the layer reads an axum body by itself.
#[derive(Clone, Default)]
pub struct FormFields(pub Vec<(String, String)>);

/// The template of a request's handler, for `route`. With the `axum` feature the layer finds axum's by itself.
#[derive(Clone, Debug)]
pub struct Route(pub Cow<'static, str>);

/// What a request really cost. Put it in the response's extensions, and it replaces each `cost: attr:NAME`.
///
/// The cost is settled when the last clone is dropped, so a streaming body can keep a clone and [`set`](Self::set) it
/// as it goes. The default has no cost yet.
#[derive(Clone, Debug, Default)]
pub struct ActualCost(Arc<Mutex<Settlement>>);

#[derive(Debug, Default)]
struct Settlement {
    cost: Option<u64>,
    ticket: Option<(Ticket, u16)>,
}

impl ActualCost {
    /// A cost that is known.
    pub fn new(cost: u64) -> Self {
        Self(Arc::new(Mutex::new(Settlement { cost: Some(cost), ticket: None })))
    }

    /// Replaces the cost.
    pub fn set(&self, cost: u64) {
        self.0.lock().cost = Some(cost);
    }

    pub(super) fn attach(self, ticket: Ticket, status: u16) {
        self.0.lock().ticket = Some((ticket, status));
    }
}

impl Drop for Settlement {
    fn drop(&mut self) {
        if let Some((ticket, status)) = self.ticket.take() {
            ticket.end(status, self.cost);
        }
    }
}
