//! Forwarding allocates nothing, from socket to socket. The server runs on the test's thread, where
//! allocations are counted, and the players on another.

use std::pin::pin;
use std::task::{Context, Waker};
use std::thread;
use std::time::Duration;

use lanternfish_mio::{Handle, LocalServer, Settings};

use crate::peers::{GAME, Neon};

fn settings(portable_udp: bool) -> Settings {
    let mut settings = Settings::default();
    settings.udp.set_port(0);
    settings.http.set_port(0);
    settings.workers = 1;
    settings.portable_udp = portable_udp;
    settings
}

fn allocations_while_forwarding(server: &Handle, mut serve: impl FnMut()) -> u64 {
    let relay = server.udp_addr();
    let (mut host, mut clients) = thread::scope(|scope| {
        let joining = scope.spawn(|| {
            let mut host = Neon::host(relay);
            let clients = [2, 3, 4].map(|id| host.admit(relay, id));
            (host, clients)
        });
        while !joining.is_finished() {
            serve();
        }
        joining.join().unwrap()
    });
    // Each burst waits whole in the socket, so the batches are the same size every time.
    let mut burst = || {
        (0..20).for_each(|index| host.send(GAME, 0, &[index; 100]));
        thread::scope(|scope| {
            let reading = scope.spawn(|| {
                for client in &mut clients {
                    (0..20).for_each(|index| assert_eq!(client.receive(), [index; 100]));
                }
            });
            let serve_all = || {
                while !reading.is_finished() {
                    serve();
                }
            };
            allocation_counter::measure(serve_all).count_total
        })
    };
    let _warming_up = [burst(), burst(), burst(), burst()];
    (0..10).map(|_| burst()).sum()
}

#[test]
fn mio_forwards_without_allocating() {
    for portable in [false, true] {
        let mut server = LocalServer::bind(settings(portable)).unwrap();
        let handle = server.handle().clone();
        let serve = || assert!(server.poll(Some(Duration::from_millis(1))));
        assert_eq!(allocations_while_forwarding(&handle, serve), 0);
    }
}

#[test]
fn tokio_forwards_without_allocating() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build().unwrap();
    let _inside = runtime.enter();
    let handle = lanternfish_tokio::spawn(settings(false)).unwrap();
    // tokio allocates its list of tasks that have yielded once in each `block_on`, if any does.
    let yield_once = || {
        let _ = pin!(tokio::task::yield_now()).poll(&mut Context::from_waker(Waker::noop()));
    };
    let serve = || {
        runtime.block_on(async {
            allocation_counter::opt_out(yield_once);
            tokio::time::sleep(Duration::from_millis(1)).await;
        });
    };
    assert_eq!(allocations_while_forwarding(&handle, serve), 0);
}
