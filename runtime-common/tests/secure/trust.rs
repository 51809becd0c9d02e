use std::io;

use lanternfish_runtime::secure::{DtlsClient, DtlsLimits, Identity, Tls, Trust};
use rcgen::{CertificateParams, KeyPair};

use crate::support::{Caller, NAME, Net, Pki, address, authority};
use crate::tls::Pair;

/// The outcomes over DTLS and over TLS.
fn outcomes(identity: &Identity, trust: &Trust, name: &str) -> [io::Result<()>; 2] {
    let mut net = Net::with(identity.clone(), DtlsLimits::default());
    let mut caller = Caller {
        dtls: DtlsClient::new(net.now, trust, name).unwrap(),
        path: address(1, 1),
    };
    let mut pair = Pair::new(identity, Tls::client(trust, name).unwrap());
    let tls = pair.send_up(b"hello", usize::MAX).map(drop);
    [net.shake(&mut caller, |_| true), tls]
}

#[track_caller]
fn accepts(identity: &Identity, trust: &Trust, name: &str) {
    for outcome in outcomes(identity, trust, name) {
        outcome.unwrap();
    }
}

#[track_caller]
fn refuses(identity: &Identity, trust: &Trust, name: &str, cause: &str) {
    for error in outcomes(identity, trust, name).map(Result::unwrap_err) {
        assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

fn expire(params: &mut CertificateParams) {
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
}

#[test]
fn a_ca_vouches_for_its_own_chains_names_and_dates() {
    let (pki, expired) = (Pki::new(), Pki::with(expire));
    let trust = Trust::ca_pem(pki.root.clone() + &expired.root).unwrap();
    accepts(&pki.identity(), &trust, NAME);
    refuses(&pki.identity(), &trust, "other.test", "not valid for name");
    refuses(&expired.identity(), &trust, NAME, "expired");
    refuses(&Pki::new().identity(), &trust, NAME, "refused");
}

#[test]
fn by_default_a_private_ca_is_refused() {
    let identity = Pki::new().identity();
    refuses(&identity, &Trust::default(), NAME, "no trusted CA");
    accepts(
        &identity,
        &Trust::dangerously_accept_any_certificate(),
        NAME,
    );
}

#[test]
fn a_pin_admits_one_certificate_under_any_name() {
    let (pinned, other) = (Pki::new().identity(), Pki::new().identity());
    let trust = Trust::pin(pinned.fingerprint());
    accepts(&pinned, &trust, "::1");
    refuses(&other, &trust, NAME, &other.fingerprint().to_string());
}

#[test]
fn a_self_signed_certificate_that_is_marked_as_a_ca_can_be_given_as_the_ca() {
    let make = |adjust: fn(&mut CertificateParams)| {
        let (mut params, key) = (authority(NAME), KeyPair::generate().unwrap());
        adjust(&mut params);
        let pem = params.self_signed(&key).unwrap().pem();
        let identity = Identity::from_pem(&pem, key.serialize_pem()).unwrap();
        (identity, Trust::ca_pem(pem).unwrap())
    };
    let (identity, trust) = make(|_| {});
    accepts(&identity, &trust, NAME);
    refuses(&identity, &trust, "other.test", "not valid for name");
    refuses(&make(|_| {}).0, &trust, NAME, "no trusted CA");
    let (identity, trust) = make(expire);
    refuses(&identity, &trust, NAME, "expired");
}
