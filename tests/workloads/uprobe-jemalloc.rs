// SPDX-License-Identifier: GPL-2.0
// A Rust program whose global allocator is a linked-in jemalloc, called as jemallocator calls it.
// It loses 10 buffers of 1,000 bytes, and one that has grown to 5,000.
use std::alloc::{GlobalAlloc, Layout};

#[link(name = "jemalloc_pic")]
extern "C" {
    fn mallocx(size: usize, flags: i32) -> *mut u8;
    fn rallocx(old: *mut u8, size: usize, flags: i32) -> *mut u8;
    fn sdallocx(block: *mut u8, size: usize, flags: i32);
}

struct Jemalloc;

fn flags(layout: Layout) -> i32 {
    layout.align().trailing_zeros() as i32
}

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        mallocx(layout.size(), flags(layout))
    }
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        rallocx(old, size, flags(layout))
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        sdallocx(block, layout.size(), flags(layout))
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

static mut SEEN: *const u8 = std::ptr::null();

fn buffer(size: usize, grown: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(size);
    unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SEEN), bytes.as_ptr()) };
    bytes.reserve_exact(grown);
    unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SEEN), bytes.as_ptr()) };
    bytes
}

#[inline(never)]
fn work() {
    for _ in 0..10 {
        std::mem::forget(buffer(1000, 0));
        drop(buffer(70, 700));
    }
    std::mem::forget(buffer(10, 5000));
}

fn main() {
    work();
}
