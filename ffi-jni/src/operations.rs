//! What operators see of `Rules`.

use std::time::Duration;

use floodweir_rules::{Account, Rules, Signals};
use serde_json::{Value, json};

use crate::boundary::{Bytes, Class, Handle, Jvm};
use crate::callback::Consumer;
use crate::fleet::answer;
use crate::frame::{Frame, Reader};
use crate::reply::{self, Named, with_line};
use crate::ticket::{with_caller, with_identity};

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesReport(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    cpu: f64,
    queue: f64,
    in_flight: f64,
) {
    let [cpu, queue, in_flight] =
        [cpu, queue, in_flight].map(|signal| (!signal.is_nan()).then_some(signal));
    jvm.run(|| rules.report(Signals { cpu, queue, in_flight }))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesDescribe(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &Named(rules.describe())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesExplain(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        let explanation = with_caller(frame.read(), |request, who| rules.explain(request, who));
        reply::send(jvm, &Named(explanation))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesMetrics(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &Named(rules.metrics().samples())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesPrometheus(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &rules.prometheus()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesRedis(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &Named(rules.metrics().redis)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesTopRefused(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &Named(rules.top_refused())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesDrainEvents(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| {
        let events = rules.drain_events();
        reply::send(jvm, &Value::from_iter(events.iter().map(|event| with_line(event, event))))
    })
}

fn account(input: &mut Reader) -> Account {
    Account { key: input.text().into(), plan: input.text().into(), anchor: input.text().into() }
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesAccount(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        let rule = input.text();
        let Account { key, plan, anchor } = with_identity(input, |who| rules.account(rule, who))?;
        reply::send(jvm, &json!({"key": key, "plan": plan, "anchor": anchor}))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesSave(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
) -> Bytes {
    jvm.fence(|| reply::send(jvm, &rules.save().map_err(|error| error.to_string())))
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesUsage(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        answer(jvm, rules.usage(input.text(), &account(&mut input))?.map(Named), later)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesGrant(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        answer(jvm, rules.grant(input.text(), &account(&mut input), input.number())?, later)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesPause(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        let (name, key) = (input.text(), input.text());
        answer(jvm, rules.pause(name, key, Duration::from_nanos(input.number()))?, later)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_io_floodweir_Native_rulesReset(
    jvm: Jvm,
    _: Class,
    rules: Handle<Rules>,
    frame: Frame,
    later: Consumer,
) -> Bytes {
    jvm.fence(|| {
        let mut input = frame.read();
        answer(jvm, rules.reset(input.text(), input.text())?, later)
    })
}
