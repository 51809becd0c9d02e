//! HTTP request heads. The first byte gives the size of the pieces in which the rest arrives.

use lanternfish_core::config::TrustedProxy;
use lanternfish_runtime::http::{Client, Request, RequestReader};

/// Reads the request whole and in pieces, which must agree, and asks who sent it.
pub fn run(input: &[u8]) {
    let Some((&size, stream)) = input.split_first() else {
        return;
    };
    let whole = read(stream, usize::MAX);
    let describe = |(request, len): &(Request, usize)| format!("{request:?} in {len} bytes");
    let split = read(stream, usize::from(size) + 1);
    assert_eq!(whole.as_ref().map(describe), split.as_ref().map(describe));
    let Some((request, _)) = whole else { return };

    let proxies: Vec<TrustedProxy> = serde_json::from_str(r#"["10.0.0.0/8"]"#).expect("a network");
    Client::of(&request, [10, 0, 0, 1].into(), false, &proxies);
    let stranger = [192, 0, 2, 1].into();
    let client = Client::of(&request, stranger, false, &proxies);
    assert_eq!((client.address, client.encrypted), (stranger, false));
}

/// The request, if there is a good one, and the length of its head.
fn read(stream: &[u8], size: usize) -> Option<(Request, usize)> {
    let mut reader = RequestReader::default();
    for (index, piece) in stream.chunks(size).enumerate() {
        if let Some((request, used)) = reader.read(piece).ok()? {
            return Some((request, index * size + used));
        }
    }
    None
}
