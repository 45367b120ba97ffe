use actix_zookeeper::{Acl, ParseAclError, Perms};

#[test]
fn every_constructor_has_its_text_form_and_reads_back() {
    let entries = [
        (Acl::open(), "world:anyone:cdrwa"),
        (Acl::world(Perms::READ), "world:anyone:r"),
        (Acl::world(Perms::empty()), "world:anyone:"),
        (Acl::world(Perms::from_bits_retain(i32::MIN | 0x43)), "world:anyone:rw+0x80000040"),
        (Acl::auth(Perms::ALL), "auth::cdrwa"),
        (Acl::digest("super", "test", Perms::ADMIN), "digest:super:D/InIHSb7yEEbrWz8b9l71RjZJU=:a"),
        (Acl::ip("10.0.0.0/8", Perms::WRITE), "ip:10.0.0.0/8:w"),
        (Acl::ip("fe80::1", Perms::DELETE), "ip:fe80::1:d"),
        (Acl::sasl("app/host@EXAMPLE.COM", Perms::CREATE), "sasl:app/host@EXAMPLE.COM:c"),
        (Acl::x509(r"CN=a:rw,OU=x\,y:z,O=test", Perms::READ), r"x509:CN=a:rw,OU=x\,y:z,O=test:r"),
    ];
    for (acl, text) in &entries {
        assert_eq!(acl.to_string(), *text);
        assert_eq!(text.parse::<Acl>().as_ref(), Ok(acl));
        assert_eq!(serde_json::to_value(acl).unwrap(), *text);
        assert_eq!(&serde_json::from_value::<Acl>((*text).into()).unwrap(), acl);
    }
    let (acls, texts): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
    for separator in [",", ", ", " ,\r\n"] {
        assert_eq!(Acl::parse_list(&(texts.join(separator) + separator)).as_ref(), Ok(&acls));
    }
}

#[test]
fn a_wrong_entry_is_never_absorbed_by_its_neighbour() {
    for (text, fault) in [
        ("", ParseAclError::Shape),
        ("world:anyone", ParseAclError::Shape),
        (":anyone:r", ParseAclError::Shape),
        ("world:anyone,ip:10.0.0.1:r", ParseAclError::Shape),
        ("world:anyone:rx,ip:10.0.0.1:r", ParseAclError::Perms),
        ("world:anyone:r,nonsense", ParseAclError::Perms),
        ("digest:bob:password", ParseAclError::Perms),
    ] {
        assert_eq!(Acl::parse_list(text), Err(fault), "{text}");
    }
}

#[test]
fn debug_leaves_out_a_digest_hash() {
    assert_eq!(
        format!("{:?}", Acl::digest("bob", "secret", Perms::READ)),
        r#"Acl("digest:bob:[REDACTED]:r")"#
    );
}

#[test]
fn an_id_that_matches_nobody_is_refused_unless_a_server_holds_it() {
    let hexadecimal = format!("digest:ann:{}", "5e".repeat(32));
    for id in [
        "world:everyone",
        "digest:ann",
        "digest:ann:",
        "digest:ann:x",
        "digest:ann:hunter2",
        "digest:ann:aPasswordOfThirtyTwoLettersOrSo0",
        "digest:ann:D/InIHSb7yEEbrWz8b9l71RjZJU",
        &hexadecimal,
        "ip:0.0.0.0",
        "sasl:",
        "sasl:*",
        "sasl: ann",
        "sasl:ann:hunter2",
        "x509:",
        "x509:CN=app, O=example",
        "x509:CN = app",
        "x509:cn=app",
        "x509:/O=example/CN=app",
        "x509:subject=CN=app",
        "x509:CN=app,O=\"a, b\"",
        "x509:emailAddress=ann@example.com,CN=app",
        r"x509:CN=app,L=Z\C3\BCrich",
    ] {
        let text = format!("{id}:r");
        let error = Acl::parse_list(&format!("auth::r,{text}")).unwrap_err();
        assert!(matches!(error, ParseAclError::MatchesNobody(_)), "{id}: {error}");
        assert!(serde_json::from_value::<Acl>(text.clone().into()).is_err(), "{id}");
        let stored = Acl::parse_stored(&text).unwrap();
        assert_eq!((stored.to_string(), stored.validate()), (text, Err(error)));
    }
    let sha512 = format!("digest:ann:{}==", "z".repeat(85) + "w");
    for id in [&sha512, "ip:0.0.0.0/0", "x509:1.2.840.113549.1.9.1=#160161,CN=a+UID=b,L=Zürich", "own: "] {
        format!("{id}:r").parse::<Acl>().unwrap();
    }
}
