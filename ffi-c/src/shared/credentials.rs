//! Credentials that the application fetches for each connection to Redis.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use floodweir_redis::{Credentials, CredentialsProvider};

use crate::floodweir_result;
use crate::pointer::{required, terminated, text};
use crate::result::{fence, release};

/// What one connection logs in with. It is valid only during the callback that fills it in.
pub struct floodweir_credentials {
    given: Credentials,
    failure: Option<String>,
}

/// A callback that gives credentials, for floodweir_fleet_new_with_credentials and
/// floodweir_rules_options.
pub struct floodweir_credentials_provider(pub(crate) CredentialsProvider);

/// Fills in the credentials of a new connection. It runs on a thread of the library's, and may
/// block. One fleet, or one set of rules, makes one call at a time.
pub type floodweir_credentials_callback =
    Option<unsafe extern "C" fn(context: *mut c_void, credentials: *mut floodweir_credentials)>;

/// Frees a callback's context. It may run on any thread.
pub type floodweir_context_free = Option<unsafe extern "C" fn(context: *mut c_void)>;

struct Context(*mut c_void, floodweir_context_free);

// SAFETY: the header says that both functions run on any thread.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

impl Drop for Context {
    fn drop(&mut self) {
        if let Some(free) = self.1 {
            // SAFETY: the caller gave the two together, and the callback can no longer run.
            unsafe { free(self.0) };
        }
    }
}

/// Makes a provider. Fleets and rules keep using `context` after the provider is freed, and a
/// callback that is slow may outlast them too. `free_context`, which may be NULL, is called once
/// nothing uses it.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_credentials_provider_new(
    callback: floodweir_credentials_callback,
    context: *mut c_void,
    free_context: floodweir_context_free,
    provider: Option<&mut MaybeUninit<Box<floodweir_credentials_provider>>>,
) -> floodweir_result {
    fence(|| {
        let (callback, out) = (required(callback, "callback")?, required(provider, "provider")?);
        let context = Context(context, free_context);
        let provider = CredentialsProvider::new(move |credentials| {
            // Keeps the whole of it in the closure, and not only its pointer.
            let Context(context, _) = &context;
            let mut filled = floodweir_credentials { given: Credentials::default(), failure: None };
            // SAFETY: the context lives as long as this closure, and `filled` outlives the call.
            unsafe { callback(*context, &raw mut filled) };
            *credentials = filled.given;
            filled.failure.map_or(Ok(()), |message| Err(message.into()))
        });
        out.write(Box::new(floodweir_credentials_provider(provider)));
        Ok(())
    })
}

/// Frees a provider.
#[unsafe(no_mangle)]
pub extern "C" fn floodweir_credentials_provider_free(
    provider: Option<Box<floodweir_credentials_provider>>,
) {
    release(provider);
}

/// Sets `username`, `password`, `sentinel-username`, `sentinel-password`, `tls-ca`, `tls-cert` or
/// `tls-key`, in place of the setting of that name. After an error, the connection is not made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_credentials_set(
    credentials: Option<&mut floodweir_credentials>,
    name: *const c_char,
    value: *const c_char,
) -> floodweir_result {
    fence(|| {
        let credentials = required(credentials, "credentials")?;
        let earlier = credentials.failure.replace("floodweir_credentials_set failed".into());
        // SAFETY: the header's contract for pointers.
        credentials.given.set(unsafe { text(name, "name") }?, unsafe { text(value, "value") }?)?;
        credentials.failure = earlier;
        Ok(())
    })
}

/// Gives up this attempt to connect. `message` is logged as the cause of the outage.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn floodweir_credentials_fail(
    credentials: Option<&mut floodweir_credentials>,
    message: *const c_char,
) -> floodweir_result {
    fence(|| {
        let failure = required(credentials, "credentials")?.failure.insert("it gave up".into());
        // SAFETY: the header's contract for pointers.
        *failure = String::from_utf8_lossy(unsafe { terminated(message, "message") }?).into();
        Ok(())
    })
}
