//! Names and durations, as the rules' messages and settings spell them.

use std::time::Duration;

/// A name or word without the differences between `max-wait`, `maxWait` and `MAX_WAIT`.
pub(crate) fn relaxed(name: &str) -> String {
    name.replace(['-', '_'], "").to_ascii_lowercase()
}

/// The fix for an unknown word: the nearest known one, or else all of them.
pub(crate) fn suggest(word: &str, known: &[&str]) -> String {
    let word = relaxed(&word.chars().take(64).collect::<String>());
    let distances =
        known.iter().map(|name| (strsim::damerau_levenshtein(&word, &relaxed(name)), name));
    match distances.min() {
        Some((distance, name)) if distance <= 1 + name.len() / 5 => {
            format!("did you mean `{name}`?")
        }
        _ => format!("choose from {}", known.join(", ")),
    }
}

pub(crate) fn show_duration(duration: Duration) -> String {
    let ms = duration.as_millis();
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let whole = units.into_iter().find(|&(size, _)| ms > 0 && ms.is_multiple_of(size));
    let (size, unit) = whole.unwrap_or((1, "ms"));
    format!("{}{unit}", ms / size)
}

pub(crate) fn header_name(text: &str) -> Result<String, String> {
    let token = !text.is_empty()
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"!#$%'*-.^_`|~".contains(&b));
    token
        .then(|| text.to_ascii_lowercase())
        .ok_or_else(|| format!("`{text}` is not a header name, such as X-Real-IP"))
}
