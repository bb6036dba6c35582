// SPDX-License-Identifier: GPL-2.0
// Built with --test, as `cargo test` does. Those named lose_* leak.
use std::cell::RefCell;
use std::io::BufRead;
use std::rc::Rc;
use std::sync::mpsc;
use std::{mem, ptr, thread};

struct Node(RefCell<Option<Rc<Node>>>);

// So that the optimiser keeps the allocation.
fn lose<T>(owner: T) {
    mem::forget(unsafe { ptr::read_volatile(&owner) });
    mem::forget(owner);
}

#[test]
fn lose_cycle() {
    let node = Rc::new(Node(RefCell::new(None)));
    *node.0.borrow_mut() = Some(node.clone());
}

#[test]
fn lose_vector() {
    lose(vec![1u8; 1 << 16]);
}

#[test]
fn lose_box() {
    lose(Box::new([7u8; 24]));
}

#[test]
fn clean() {
    let (sender, receiver) = mpsc::channel();
    let other = thread::spawn(move || sender.send(thread::current().id()).unwrap());
    println!("{:?} {:?}", receiver.recv(), std::io::stdin().lock().lines().next());
    other.join().unwrap();
}

#[test]
#[should_panic]
fn clean_panic() {
    panic!("as it should");
}
