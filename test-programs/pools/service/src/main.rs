//! A service with mimalloc linked in. It has a bounded cache, and forgets a reply now and then.
//! With an argument it serves until its input closes, and keeps the replies instead.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[inline(never)]
fn render_reply(request: u32) -> Vec<u8> {
    black_box(vec![request as u8 | 1; 700])
}

#[inline(never)]
fn serve(requests: std::ops::Range<u32>, cache: &mut HashMap<u32, String>, mut leak: impl FnMut(Vec<u8>)) {
    for request in requests {
        cache.insert(request % 500, format!("page {request}"));
        let reply = render_reply(request);
        if request % 10 == 0 {
            leak(reply);
        }
    }
}

fn main() {
    let (mut cache, mut kept) = (HashMap::new(), Vec::new());
    if std::env::args().len() == 1 {
        return serve(0..5000, &mut cache, std::mem::forget);
    }
    // Under Wine, the id that a test sees is another one.
    println!("ready{}", if cfg!(windows) { format!(" {}", std::process::id()) } else { String::new() });
    let input = std::thread::spawn(|| std::io::read_to_string(std::io::stdin()));
    while !input.is_finished() {
        serve(0..100, &mut cache, |reply| kept.push(reply));
        std::thread::sleep(Duration::from_millis(10));
    }
    println!("closed");
}
