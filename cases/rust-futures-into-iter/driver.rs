//! Asks three replicas for each key, takes the first answer and cancels the other requests.
mod pace;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use std::collections::VecDeque;
use std::future::Future;
use std::hint::black_box;
use std::pin::Pin;
use std::task::{Context, Poll};

struct Request {
    path: String,
    is_answered: bool,
}

impl Future for Request {
    type Output = String;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<String> {
        if self.is_answered {
            Poll::Ready(self.path.repeat(20))
        } else {
            Poll::Pending
        }
    }
}

#[inline(never)]
fn send_to_replicas(key: u32) -> FuturesUnordered<Request> {
    let requests = FuturesUnordered::new();
    for replica in 0..3 {
        let path = format!("/replica/{replica}/keys/{key}");
        requests.push(Request { path, is_answered: replica == key % 3 });
    }
    requests
}

#[inline(never)]
fn cancel_the_rest(requests: FuturesUnordered<Request>) {
    for request in requests {
        black_box(format!("cancelled {}", request.path));
    }
}

fn main() {
    let mut recent = VecDeque::new();
    pace::rounds(|round| {
        for key in round * 10..round * 10 + 10 {
            let mut requests = send_to_replicas(key);
            recent.push_back(requests.next().now_or_never().flatten().expect("one replica answers"));
            cancel_the_rest(requests);
            if recent.len() > 500 {
                recent.pop_front();
            }
        }
    });
}
