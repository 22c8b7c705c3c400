//! What the shard's thread allocates, counted by this binary's allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use testkit::Connection;

use crate::harness::{get, on_both_drivers, post};

#[test]
fn an_idle_connection_or_stream_holds_no_buffer() {
    const COUNT: i64 = 200;
    let padding = format!("X: {}", "y".repeat(20_000));
    for (target, limit) in [("/hello", 2_048), ("/silent", 1_536)] {
        on_both_drivers(|running| {
            let mut meter = running.send("");
            let before = measure(&mut meter).bytes;
            let open = |_| {
                let mut client = running.send(get("/hello"));
                client.read_response();
                client.write(post(target, &padding));
                client.read_head();
                client
            };
            let _clients: Vec<_> = (0..COUNT).map(open).collect();
            let each = (measure(&mut meter).bytes - before) / COUNT;
            println!("{target}: {each} bytes a connection");
            assert!(each < limit, "{each} bytes a connection");
        });
    }
}

#[test]
fn a_small_post_makes_few_allocations() {
    const COUNT: i64 = 200;
    on_both_drivers(|running| {
        let mut client = running.send("");
        let before = measure(&mut client).calls;
        for _ in 0..COUNT {
            client.write(post("/hello", "Content-Type: application/json\r\nContent-Length: 2") + "{}");
            client.read_response();
        }
        let each = (measure(&mut client).calls - before) / COUNT;
        println!("{each} allocations a request");
        assert!(each <= 10, "{each} allocations a request");
    });
}

#[derive(Clone, Copy)]
struct Usage {
    bytes: i64,
    calls: i64,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { bytes: 0, calls: 0 }) };
}

pub fn report() -> String {
    let Usage { bytes, calls } = USAGE.get();
    format!("[{bytes},{calls}]")
}

fn measure(client: &mut Connection) -> Usage {
    client.write(get("/heap"));
    let (bytes, calls) = serde_json::from_value(client.read_response().json()).expect("two numbers");
    Usage { bytes, calls }
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
// SAFETY: every call is passed on unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Usage { bytes, calls } = USAGE.get();
        USAGE.set(Usage { bytes: bytes + layout.size() as i64, calls: calls + 1 });
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let Usage { bytes, calls } = USAGE.get();
        USAGE.set(Usage { bytes: bytes - layout.size() as i64, calls });
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}
