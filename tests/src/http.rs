use std::io::Read;

/// An HTTP response.
#[derive(Debug)]
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// The body, which an upgrade lacks.
    pub body: String,
    head: String,
}

impl Reply {
    /// Reads one response, and not a byte more.
    pub fn read(stream: &mut impl Read) -> Self {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            head.extend(byte);
        }
        let head = String::from_utf8(head).unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        let mut body = String::new();
        if status != 101 {
            stream.read_to_string(&mut body).unwrap();
        }
        Self { status, body, head }
    }

    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        Some(headers.find(|(it, _)| it.eq_ignore_ascii_case(name))?.1)
    }
}
