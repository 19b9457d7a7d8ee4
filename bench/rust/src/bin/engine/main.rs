//! The engine beside governor and rate-net. Arguments pick sections by name.

mod features;
mod floor;
mod growth;
mod many;
mod quotas;
mod rivals;
mod speed;
mod tails;

use floodweir_bench::wanted;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, rival, keys] = &arguments[..]
        && flag == growth::CHILD_FLAG
    {
        return growth::child(rival, keys.parse().expect("a number of keys"));
    }
    let sections: [(&str, fn()); 16] = [
        ("speed", speed::uniform_keys),
        ("shapes", speed::other_keys),
        ("many", many::batches),
        ("floor", floor::probes),
        ("typed", many::typed_keys),
        ("counter", features::sliding_counter),
        ("algorithms", features::algorithms),
        ("log", features::sliding_log),
        ("several", features::several_limits),
        ("operations", features::operations),
        ("calendars", quotas::calendars),
        ("state", quotas::state_file),
        ("permits", quotas::permits),
        ("memory", growth::memory_and_pauses),
        ("flood", growth::flood),
        ("tails", tails::crowded_cores),
    ];
    sections.into_iter().filter(|(name, _)| wanted(name)).for_each(|(_, run)| run());
}
