//! The part of SDP that describes one data channel (RFC 8841).

use is::IceCreds;

use crate::secure::Fingerprint;

/// Says that this end can put packets straight in DTLS records. SCTP would add a second congestion
/// control, which stalls on loss, to the transport's own.
const WITHOUT_SCTP: &str = "a=lanternfish-without-sctp";

/// An offer or an answer.
pub struct Description {
    pub credentials: IceCreds,
    pub fingerprint: Fingerprint,
    /// The DTLS role: `active` is the client, `passive` the server, and `actpass` either.
    pub setup: &'static str,
    pub mid: String,
    pub skips_sctp: bool,
}

fn values<'a>(sdp: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    sdp.lines()
        .filter_map(move |line| line.strip_prefix(prefix))
}

/// The candidates that an offer or an answer brings with it.
pub fn candidates(sdp: &str) -> impl Iterator<Item = &str> {
    values(sdp, "a=").filter(|it| it.starts_with("candidate:"))
}

impl Description {
    /// `None` unless it describes one data channel and nothing else.
    pub fn parse(sdp: &str) -> Option<Self> {
        let value = |prefix| values(sdp, prefix).next();
        // These are copied into our own messages.
        let word = |prefix| {
            let is_word = |it: &&str| it.bytes().all(|byte| byte.is_ascii_graphic());
            let word = value(prefix).filter(|it| (1..=256).contains(&it.len()));
            word.filter(is_word).map(String::from)
        };
        if values(sdp, "m=").count() != 1 || !value("m=application ")?.ends_with("datachannel") {
            return None;
        }
        let setup = value("a=setup:")?;
        Some(Self {
            credentials: IceCreds {
                ufrag: word("a=ice-ufrag:")?,
                pass: word("a=ice-pwd:")?,
            },
            fingerprint: value("a=fingerprint:sha-256 ")?.parse().ok()?,
            setup: ["active", "passive", "actpass"]
                .into_iter()
                .find(|it| *it == setup)?,
            mid: word("a=mid:")?,
            skips_sctp: value(WITHOUT_SCTP).is_some(),
        })
    }

    pub fn write(&self) -> String {
        let Self { setup, mid, .. } = self;
        let IceCreds { ufrag, pass } = &self.credentials;
        let fingerprint = <[u8; 32]>::from(self.fingerprint).map(|byte| format!("{byte:02X}"));
        let mut sdp = format!(
            "v=0\r\no=- 1 1 IN IP4 0.0.0.0\r\ns=-\r\nt=0 0\r\na=group:BUNDLE {mid}\r\n\
             m=application 9 UDP/DTLS/SCTP webrtc-datachannel\r\nc=IN IP4 0.0.0.0\r\n\
             a=mid:{mid}\r\na=ice-ufrag:{ufrag}\r\na=ice-pwd:{pass}\r\na=ice-options:trickle\r\n\
             a=fingerprint:sha-256 {}\r\na=setup:{setup}\r\na=sctp-port:5000\r\n",
            fingerprint.join(":")
        );
        if self.skips_sctp {
            sdp.extend([WITHOUT_SCTP, "\r\n"]);
        }
        sdp
    }
}
