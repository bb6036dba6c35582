// SPDX-License-Identifier: GPL-2.0
//! Rust with jemalloc linked in. For each line of stdin, a new thread leaks ten blocks of 1001 bytes
//! and drops ten of 1004.
use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;

#[link(name = "jemalloc_pic")]
extern "C" {
    fn mallocx(size: usize, flags: i32) -> *mut u8;
    fn sdallocx(block: *mut u8, size: usize, flags: i32);
}

struct Jemalloc;

fn alignment_flag(layout: Layout) -> i32 {
    layout.align().trailing_zeros() as i32
}

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mallocx(layout.size(), alignment_flag(layout))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        sdallocx(block, layout.size(), alignment_flag(layout))
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

#[inline(never)]
fn leak() {
    for _ in 0..10 {
        black_box(vec![1u8; 1001]).leak();
        drop(black_box(vec![1u8; 1004]));
    }
}

fn main() {
    for _ in std::io::stdin().lines() {
        std::thread::spawn(leak).join().unwrap();
        println!("ok");
    }
}
