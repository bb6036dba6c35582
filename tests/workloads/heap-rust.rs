// SPDX-License-Identifier: GPL-2.0
//! Leaks 1,000 bytes in one object, beside a thread and some honest work.
mod cache {
    #[inline(never)]
    pub fn forget_buffer() -> usize {
        Box::leak(vec![1u8; 1000].into_boxed_slice()).as_ptr() as usize % 2
    }
}

fn main() {
    let words = std::thread::spawn(|| (0..1000).map(|n| n.to_string()).collect::<Vec<_>>());
    println!("{} {}", words.join().unwrap().concat().len(), cache::forget_buffer());
}
