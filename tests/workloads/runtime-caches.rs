// SPDX-License-Identifier: GPL-2.0
//! Makes the standard library fill its caches. With the argument "leak", it then loses a box.
use std::collections::HashMap;
use std::io::BufRead;

fn main() {
    let (sender, receiver) = std::sync::mpsc::channel();
    let worker = std::thread::spawn(move || sender.send(HashMap::from([(1, 2)])).unwrap());
    println!("{:?} {:?}", receiver.recv().unwrap(), std::thread::current().name());
    worker.join().unwrap();
    drop(receiver);
    std::thread::scope(|scope| {
        scope.spawn(|| eprintln!("scoped"));
    });
    std::io::stdin().lock().lines().next();
    std::panic::catch_unwind(|| panic!("caught")).unwrap_err();
    if std::env::args().any(|word| word == "leak") {
        println!("{:p}", Box::leak(Box::new([1u8; 100])));
    }
    if std::env::args().any(|word| word == "crash") {
        std::process::abort();
    }
}
