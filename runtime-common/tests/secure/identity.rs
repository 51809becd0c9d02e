use std::fs;

use lanternfish_runtime::secure::{Fingerprint, Identity};

use crate::support::Pki;

/// The error, with the files named `cert.pem` and `key.pem`.
fn refusal(chain: &str, key: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    let paths = ["cert.pem", "key.pem"].map(|name| dir.path().join(name));
    fs::write(&paths[0], chain).unwrap();
    fs::write(&paths[1], key).unwrap();
    let error = Identity::load(&paths[0], &paths[1]).unwrap_err();
    let folder = format!("{}{}", dir.path().display(), std::path::MAIN_SEPARATOR);
    error.to_string().replace(&folder, "")
}

#[test]
fn files_load_however_they_were_saved() {
    let pki = Pki::new();
    let both = format!("Bag Attributes\n  name: é\n{}\n\n{}", pki.key, pki.chain);
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for (chain, key) in [
        (both.clone(), both),
        (windows(&pki.chain), windows(&pki.key)),
        (pki.chain.trim().to_owned(), pki.key.trim().to_owned()),
    ] {
        let identity = Identity::from_pem(chain, key).unwrap();
        assert_eq!(identity.fingerprint(), pki.identity().fingerprint());
    }
}

#[test]
fn a_wrong_file_is_named_with_its_fault() {
    let (Pki { chain, key, .. }, other) = (Pki::new(), Pki::new());
    let encrypted = key.replace("PRIVATE", "ENCRYPTED PRIVATE");
    let ed25519 = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let relabelled = key.replace("PRIVATE KEY", "CERTIFICATE");
    for (chain, key, expected) in [
        (&*key, &*chain, "cert.pem: holds a private key where"),
        (&chain, &chain, "key.pem: holds a certificate where"),
        ("", &key, "cert.pem: holds no PEM certificate"),
        (&chain, "hello", "key.pem: holds no PEM private key"),
        (&chain[..200], &key, "cert.pem: the PEM text is damaged"),
        (&chain, &encrypted, "key.pem: the key is encrypted"),
        (&chain, &ed25519.serialize_pem(), "key.pem: the key is not"),
        (&relabelled, &key, "cert.pem: is not an X.509"),
        (
            &chain,
            &other.key,
            "key.pem: the key does not belong to the first certificate in cert.pem",
        ),
    ] {
        let error = refusal(chain, key);
        assert!(error.starts_with(expected), "{error}");
        assert_eq!(error.lines().count(), 1);
    }
    let missing = Identity::load("no-such.pem", "key.pem").unwrap_err();
    assert!((missing.to_string()).starts_with("no-such.pem: cannot be read"));
}

#[test]
fn a_fingerprint_parses_as_people_paste_it() {
    let fingerprint = Fingerprint::of(b"abc");
    let hex = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(fingerprint.to_string(), hex);
    let pairs: Vec<_> = (0..32).map(|n| hex[2 * n..][..2].to_uppercase()).collect();
    let openssl = format!("sha256 Fingerprint={}\n", pairs.join(":"));
    for text in [hex, &pairs.concat(), &pairs.join(":"), &openssl] {
        assert_eq!(text.parse(), Ok(fingerprint));
    }
    for text in ["", &hex[2..], &format!("{hex}00"), &hex.replace('b', "é")] {
        assert!(text.parse::<Fingerprint>().is_err());
    }
}
