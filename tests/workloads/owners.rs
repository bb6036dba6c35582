// SPDX-License-Identifier: GPL-2.0
// A test that leaks through the standard library's containers.
use std::collections::HashMap;

#[inline(never)]
fn make_index() -> HashMap<u32, u64> {
    (0..1000).map(|key| (key, 0)).collect() // the largest
}

#[inline(never)]
fn make_name(number: u32) -> String {
    format!("a name that needs the heap: {number}")
}

#[test]
fn forgets() {
    std::mem::forget(std::hint::black_box(make_index()));
    for number in 0..10 {
        std::mem::forget(std::hint::black_box(make_name(number)));
    }
}
