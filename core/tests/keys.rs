//! Typed keys.

mod common;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use common::*;
use floodweir::{Charge, Limiter, check_all};

const V4: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

#[test]
fn keys_that_differ_in_value_or_kind_count_apart() {
    let (limiter, _) = limiter("1/h");
    macro_rules! each {
        ($($key:expr),*) => { [$(limiter.check($key).is_allowed()),*] };
    }
    let round = || {
        each![
            0,
            -1,
            1,
            u64::MAX,
            u128::MAX,
            i128::MIN,
            1u128 << 64,
            "1",
            1u64.to_le_bytes(),
            V4,
            V4.to_bits(),
            V4.octets(),
            V4.to_ipv6_mapped().to_bits(),
            "192.0.2.1",
            Ipv6Addr::LOCALHOST,
            ("a", "bc"),
            ("ab", "c"),
            ("bc", "a"),
            "abc",
            (1, 2),
            (2, 1),
            (1, 2, 0),
            ((1, 2), 0),
            (1, 2, 0, 0),
            (V4, "a")
        ]
    };
    assert_eq!(round(), [true; 25]);
    assert_eq!(round(), [false; 25]);
}

#[test]
fn equal_values_of_different_types_are_one_key() {
    let (limiter, _) = limiter("9/h");
    let (number, address) = (&7usize, &IpAddr::from(V4));
    let left = [limiter.check(7u8), limiter.check(7i128), limiter.check(number)];
    assert_eq!(left.map(|decision| decision.remaining()), [8, 7, 6]);
    let left = [limiter.check(V4), limiter.check(address), limiter.check(V4.to_ipv6_mapped())];
    assert_eq!(left.map(|decision| decision.remaining()), [8, 7, 6]);
    let left = [
        limiter.check((-7i8, "a")),
        limiter.check((-7i64, String::from("a"))),
        limiter.check((&-7, b"a")),
    ];
    assert_eq!(left.map(|decision| decision.remaining()), [8, 7, 6]);
}

#[test]
fn every_operation_takes_a_typed_key_and_the_most_denied_are_readable() {
    let (limiter, _) = limiter("fixed-window 1/h");
    let key = (V4, "login", 7);
    limiter.grant(key, 1, None).unwrap();
    assert_eq!(check_all(&mut [Charge::new(&limiter, &key, 1)]), None);
    assert!(limiter.wait(key, 1, millis(1)).is_allowed());
    assert_eq!(limiter.usage(key, None).used, 2);
    assert!(!limiter.check(key).is_allowed());
    assert_eq!(limiter.most_denied()[0].key, b"192.0.2.1 login 7");
    limiter.reset(key);
    assert!(limiter.peek(key, 1).is_allowed());
}

#[test]
fn code_that_is_generic_over_bytes_needs_no_marker() {
    fn passes(limiter: &Limiter, key: impl AsRef<[u8]>) -> bool {
        limiter.check(key).is_allowed()
    }
    let (limiter, _) = limiter("1/h");
    assert!(passes(&limiter, "a") && !passes(&limiter, vec![b'a']));
}

#[test]
fn text_is_one_key_whoever_owns_it() {
    let (limiter, _) = limiter("9/h");
    let left = [
        limiter.check("ann"),
        limiter.check(Box::<str>::from("ann")),
        limiter.check(std::sync::Arc::<str>::from("ann")),
        limiter.check(std::borrow::Cow::from("ann")),
    ];
    assert_eq!(left.map(|decision| decision.remaining()), [8, 7, 6, 5]);
}
