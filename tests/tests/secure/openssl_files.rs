//! Keys and certificates as `openssl` writes them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use lanternfish_core::Transport;
use lanternfish_mio::{Address, Trust};
use lanternfish_runtime::secure::Identity;
use lanternfish_tests::{Driver, Setup};

use crate::support::EchoHost;

/// `ca.pem` and, for each of `ec`, `p384` and `rsa`, `NAME.key` and a chain `NAME.pem` that names
/// `localhost` and is too long for one datagram.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let name = format!("openssl-files/{}", std::process::id());
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    let run = |arguments: &str| {
        let mut openssl = Command::new("openssl");
        let output = openssl.args(arguments.split(' ')).current_dir(&folder);
        let output = output.output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    };
    let request = "req -x509 -nodes -newkey";
    run(&format!(
        "{request} rsa:2048 -subj /CN=ca -keyout ca.key -out ca.pem"
    ));
    run(&format!(
        "{request} rsa:2048 -subj /CN=middle -CA ca.pem -CAkey ca.key -keyout middle.key -out middle.pem"
    ));
    for (name, kind) in [
        ("ec", "ec -pkeyopt ec_paramgen_curve:P-256"),
        ("p384", "ec -pkeyopt ec_paramgen_curve:P-384"),
        ("rsa", "rsa:2048"),
    ] {
        run(&format!(
            "{request} {kind} -subj /CN=relay -CA middle.pem -CAkey middle.key -keyout {name}.key \
             -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -out leaf.pem"
        ));
        let chain = ["leaf.pem", "middle.pem"].map(|part| fs::read(folder.join(part)).unwrap());
        fs::write(folder.join(format!("{name}.pem")), chain.concat()).unwrap();
    }
    run("ec -in ec.key -out sec1.key");
    run("rsa -in rsa.key -traditional -out pkcs1.key");
    run("pkey -in ec.key -aes128 -passout pass:secret -out encrypted.key");
    run("rsa -in rsa.key -traditional -aes128 -passout pass:secret -out encrypted-pkcs1.key");
    run("genrsa -out short.key 1024");
    run("ecparam -name prime256v1 -genkey -out parameters.key");
    run(
        "req -x509 -key parameters.key -subj /CN=relay -addext subjectAltName=DNS:localhost -out self.pem",
    );
    run("x509 -in ec.pem -noout -fingerprint -sha256 -out fingerprint.txt");
    folder
});

pub fn file(name: &str) -> PathBuf {
    FOLDER.join(name)
}

pub fn identity(name: &str) -> Identity {
    Identity::load(file(&format!("{name}.pem")), file(&format!("{name}.key"))).unwrap()
}

#[test]
fn every_form_of_key_serves_both_ports() {
    for (chain, key, ca) in [
        ("ec.pem", "ec.key", "ca.pem"),
        ("ec.pem", "sec1.key", "ca.pem"),
        ("p384.pem", "p384.key", "ca.pem"),
        ("rsa.pem", "rsa.key", "ca.pem"),
        ("rsa.pem", "pkcs1.key", "ca.pem"),
        ("self.pem", "parameters.key", "self.pem"),
    ] {
        for transport in [Transport::Dtls, Transport::Wss] {
            let server = Setup::new(Driver::Mio, 1).start_with(|settings| {
                settings.identity = Some(Identity::load(file(chain), file(key)).unwrap());
            });
            let port = match transport {
                Transport::Dtls => server.udp_addr().port(),
                _ => server.http_addr().port(),
            };
            let relay: Address = format!("{transport}://localhost:{port}").parse().unwrap();
            EchoHost::start(
                Driver::Mio,
                &relay.trusting(Trust::ca_file(file(ca)).unwrap()),
            );
        }
    }
}

#[test]
fn a_key_that_cannot_be_used_stops_the_start_and_is_named() {
    for (key, cause) in [
        ("encrypted.key", "is encrypted"),
        ("encrypted-pkcs1.key", "is encrypted"),
        ("short.key", "2,048 to 4,096 bits"),
        ("rsa.key", "does not belong"),
        ("parameters.key", "does not belong"),
    ] {
        let started = Setup::new(Driver::Mio, 1).try_start(|settings| {
            let tls = &mut settings.config.security.transport.tls;
            tls.enabled = true;
            (tls.certificate_path, tls.private_key_path) = (Some(file("ec.pem")), Some(file(key)));
        });
        let error = started.err().unwrap().to_string();
        assert!(error.contains(key) && error.contains(cause), "{error}");
    }
}

#[test]
fn our_fingerprint_is_openssls() {
    let printed = fs::read_to_string(file("fingerprint.txt")).unwrap();
    assert_eq!(printed.parse(), Ok(identity("ec").fingerprint()));
}
