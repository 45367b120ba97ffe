//! Keys and certificates as tools and editors write them.

use crate::support::*;

fn files(cert: &str, key: &str) -> String {
    format!("{TRUST}cert_file = '{cert}'\nkey_file = '{key}'\n")
}

/// The command between backticks that starts with `program`.
pub fn command_in<'a>(message: &'a str, program: &str) -> &'a str {
    message.split('`').find(|part| part.starts_with(program)).unwrap_or_else(|| panic!("{message}"))
}

#[tokio::test]
async fn every_key_type_and_encoding() {
    let site = Site::with_signer();
    // Up to OpenSSL 3.1, these certificates are X.509 version 1.
    site.run(
        "openssl genrsa -traditional -out rsa.key 2048
         openssl ecparam -genkey -name prime256v1 -out p256.key
         openssl ecparam -genkey -name secp384r1 -out p384.key
         openssl ecparam -genkey -name secp521r1 -out p521.key
         openssl genpkey -algorithm ed25519 -out ed25519.key
         for name in rsa p256 p384 p521 ed25519; do
             openssl req -new -key $name.key -subj /CN=$name |
                 openssl x509 -req -CA signer.pem -CAkey signer.key -out $name.pem
         done
         openssl pkcs8 -topk8 -nocrypt -in rsa.key -out rsa.pkcs8
         openssl pkcs8 -topk8 -nocrypt -in p384.key -outform DER -out p384.pkcs8-der
         openssl rsa -traditional -in rsa.key -outform DER -out rsa.der
         openssl ec -in p256.key -outform DER -out p256.der
         openssl ec -in p384.key -no_public -out p384.bare",
    );
    for key in [
        "rsa.key",
        "rsa.pkcs8",
        "rsa.der",
        "p256.key",
        "p256.der",
        "p384.key",
        "p384.pkcs8-der",
        "p384.bare",
        "p521.key",
        "ed25519.key",
    ] {
        let (name, _) = key.split_once('.').unwrap();
        for server in both_versions() {
            let zk = site.connect(server.tls_address(), &files(&format!("{name}.pem"), key)).await;
            assert_eq!(subject(&zk).await, format!("CN={name}"), "{key}");
        }
        site.assert_refused(&files("client.pem", key), "tls.key_file", "does not match the certificate");
    }
}

#[tokio::test]
async fn der_certificates() {
    let site = Site::new();
    site.run("for name in ca client; do openssl x509 -in $name.pem -outform DER -out $name.der; done");
    let tls = "ca_file = 'ca.der'\ncert_file = 'client.der'\nkey_file = 'client.key'";
    assert_eq!(site.subject(tls).await, "CN=app");
}

#[tokio::test]
async fn encrypted_keys() {
    let site = Site::new();
    site.run(
        "encrypt='openssl pkcs8 -topk8 -in client.key -passout pass:sesame'
         $encrypt -out aes.key; $encrypt -v2 des3 -out des.key; $encrypt -outform DER -out der.key
         $encrypt -v2 aes-128-cbc -v2prf hmacWithSHA1 -out sha1.key",
    );
    site.write("password", "sesame\r\n");
    for key in ["aes.key", "des.key", "der.key", "sha1.key"] {
        let tls = files("client.pem", key);
        assert_eq!(site.subject(&format!("{tls}key_password_file = 'password'")).await, "CN=app");
        site.assert_refused(&tls, "tls.key_file", "set `key_password`");
        site.assert_refused(
            &format!("{tls}key_password = 'wrong'"),
            "tls.key_file",
            "correct `key_password`",
        );
    }
}

#[tokio::test]
async fn keys_encrypted_in_old_ways_get_a_command_that_works() {
    let site = Site::new();
    let tls = |key| format!("{TRUST}cert_file = 'client.pem'\nkey_file = \"{key}\"\nkey_password = 'sesame'");
    for encrypt in ["ec -aes256", "pkcs8 -topk8 -v1 PBE-SHA1-3DES"] {
        site.run(&format!("openssl {encrypt} -in client.key -passout pass:sesame -out \"app's old.key\""));
        let message = site.assert_refused(&tls("app's old.key"), "tls.key_file", "encrypted in an old way");
        site.run(&format!("{} -passin pass:sesame -passout pass:sesame", command_in(&message, "openssl")));
        assert_eq!(site.subject(&tls("converted.key")).await, "CN=app");
    }
}

#[tokio::test]
async fn pem_as_people_save_it() {
    let site = Site::with_signer();
    let identity = AUTHORITY.intermediate().unwrap().client("saved").unwrap();
    let manglings: [fn(&str) -> Vec<u8>; 9] = [
        |pem| format!("\u{feff}{pem}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |pem| pem.replace('\n', " ").into(),
        |pem| pem.replace("CERTIFICATE", "X509 CERTIFICATE").into(),
        |pem| pem.replace('\n', "\r\n").into(),
        |pem| format!("\u{feff}{pem}").into(),
        |pem| [b"0 s:/CN=caf\xe9\nBag Attributes\n", pem.as_bytes(), b"\nthe end\n"].concat(),
        |pem| pem.lines().flat_map(|line| ["    ", line, " \n"]).collect::<String>().into(),
        |pem| pem.replace('\n', "\t\n").into(),
        |pem| pem.trim_end().into(),
    ];
    for mangle in manglings {
        // Joined as by `cat`, with what matters last.
        site.write("ca.pem", [mangle(&site.read("signer.pem")), mangle(AUTHORITY.ca_pem())].concat());
        site.write("both.pem", [mangle(identity.key_pem()), mangle(identity.cert_pem())].concat());
        assert_eq!(site.subject(&format!("{TRUST}cert_file = 'both.pem'")).await, "CN=saved");
    }
}

#[tokio::test]
async fn openssls_trust_settings_are_followed() {
    let site = Site::with_signer();
    let tls = MUTUAL.replace("ca.pem", "bundle.pem");
    let write_bundle = |settings: &str| {
        site.run(&format!(
            "openssl x509 -in ca.pem -trustout {settings} -out one.pem; cat signer.pem one.pem > bundle.pem"
        ));
    };
    site.run("openssl x509 -in client.pem -addtrust clientAuth -out marked.pem; mv marked.pem client.pem");
    for settings in
        ["", "-setalias ours", "-addtrust serverAuth -addreject codeSigning", "-addtrust anyExtendedKeyUsage"]
    {
        write_bundle(settings);
        assert_eq!(site.subject(&tls).await, "CN=app", "{settings}");
    }
    for settings in ["-addreject serverAuth", "-addtrust emailProtection"] {
        write_bundle(settings);
        assert_fails(site.config(TLS_1_3.tls_address(), &tls), &["unknown issuer"]).await;
        site.assert_refused("ca_file = 'one.pem'", "tls.ca_file", "not trusted for servers");
    }
}

#[tokio::test]
async fn a_pkcs7_bundle_gets_a_command_that_works() {
    let site = Site::with_signer();
    site.run("openssl crl2pkcs7 -nocrl -certfile ca.pem | cat - signer.pem > bundle.pem");
    let message = site.assert_refused("ca_file = 'bundle.pem'", "tls.ca_file", "PKCS#7");
    site.run(command_in(&message, "openssl"));
    assert_eq!(site.subject(&MUTUAL.replace("ca.pem", "converted.pem")).await, "CN=app");
}

#[test]
fn unusable_files_are_refused_when_loading() {
    let site = Site::new();
    let ca = site.read("ca.pem");
    site.write("empty", "");
    site.write("cut", &ca[..ca.len() / 2]);
    site.write(
        "holed",
        ca.lines()
            .enumerate()
            .filter(|(index, _)| *index != 2)
            .flat_map(|(_, line)| [line, "\n"])
            .collect::<String>(),
    );
    site.write("headless", [&ca[1..], &ca].concat());
    site.write("unknown", ca.replace("CERTIFICATE", "CERTIFICAT") + &ca);
    std::fs::File::create(site.path("huge")).unwrap().set_len(1 << 30).unwrap();
    for (file, reason) in [
        ("absent", "cannot be read"),
        (".", "not a regular file"),
        ("huge", "larger than the limit of 256 MiB"),
        ("empty", "is empty"),
        ("cut", "cut off"),
        ("holed", "damaged certificate"),
        ("headless", "cut off"),
        ("unknown", "unknown kind \"CERTIFICAT\""),
        ("client.key", "holds no certificate"),
    ] {
        let message = site.assert_refused(&format!("ca_file = '{file}'"), "tls.ca_file", reason);
        assert!(message.contains("zookeeper.toml") && message.contains(file), "{message}");
    }
    site.assert_refused(&format!("{TRUST}cert_file = 'client.pem'"), "tls.cert_file", "holds no private key");
    site.run("openssl ecparam -genkey -name secp256k1 -out koblitz.key");
    site.assert_refused(&files("client.pem", "koblitz.key"), "tls.key_file", "unsupported key");
}
