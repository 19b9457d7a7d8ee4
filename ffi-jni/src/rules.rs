//! Loading `Rules`.

use floodweir::ManualClock;
use floodweir_rules::{Config, Entry, Error, Options, Rules};

use crate::boundary::{Bytes, Class, Handle, Jvm, Owned};
use crate::callback::Consumer;
use crate::credentials;
use crate::frame::{Frame, Reader};
use crate::limit;
use crate::reply::{self, Named, Reply, put};
use crate::unload::{export_tracked, free_tracked};

fn config(mut input: Reader) -> Result<Config, Error> {
    if input.flag() {
        return Config::from_yaml(input.bytes(), input.text());
    }
    Config::from_entries((0..input.number()).map(|_| Entry {
        name: input.text().into(),
        value: input.text().into(),
        origin: input.text().into(),
    }))
}

impl Reply for Error {
    fn write(&self, out: &mut Vec<u8>) {
        put!(out, self.to_string(), Named(self.problems()));
    }
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_configSchema(jvm: Jvm, _: Class) -> Bytes {
    jvm.fence(|| reply::send(jvm, &Named(floodweir_rules::schema())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_configValidate(
    jvm: Jvm,
    _: Class,
    frame: Frame,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &config(frame.read()).map(|config| Named(config.describe()))))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesNew(
    jvm: Jvm,
    _: Class,
    frame: Frame,
    clock: Handle<ManualClock>,
    trust_private_proxies: bool,
    ignore_redis: bool,
    ignore_state_file: bool,
    redis_uses_clock: bool,
    provider: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        let application = Some(input.text()).filter(|name| !name.is_empty()).map(String::from);
        let options = Options {
            clock: limit::clock(&clock),
            ignore_redis,
            ignore_state_file,
            redis_uses_clock,
            trust_private_proxies,
            application,
            credentials: credentials::provider(jvm, provider)?,
            ..Options::default()
        };
        let rules = config(input).and_then(|config| Rules::with_options(config, options));
        reply::send(jvm, &rules.map(export_tracked))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesReload(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &config(frame.read()).and_then(|config| rules.reload(config))))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesNeeds(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &Named(rules.needs())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesReadsForm(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
) -> bool {
    jvm.run(|| {
        let mut input = frame.read();
        match (input.bytes(), input.bytes(), input.text()) {
            (method, path, "") => rules.reads_form(method, path),
            (method, path, field) => rules.reads_field(method, path, field),
        }
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesHasLimiter(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
) -> bool {
    jvm.run(|| rules.has_limiter(frame.read().text()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesClose(jvm: Jvm, _: Class, rules: Handle<Rules>) {
    jvm.run(|| rules.close())
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesReopen(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &rules.reopen()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesFree(jvm: Jvm, _: Class, rules: Owned<Rules>) {
    jvm.run(|| free_tracked(rules))
}
