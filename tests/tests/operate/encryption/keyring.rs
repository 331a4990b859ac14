use saga_store_seaorm::{Keyring, Keys, SeaOrmStore};

use super::key;

#[test]
fn text_is_read_as_people_save_it() {
    let [first, second, tenant] = ["k2", "k1", "acme/k1"].map(key);
    let url_safe = first.replace('+', "-").replace('/', "_");
    for text in [
        format!("{first},{second},{tenant}"),
        format!(" {tenant} , {} ,{second},\n", first.replace(':', " : ")),
        format!("\u{feff}{first}\r\n{second}\r\n\r\n{tenant}\r\n"),
        format!("\"{},{second},{tenant}\"", url_safe.trim_end_matches('=')),
    ] {
        let keys = Keyring::parse(&text).unwrap();
        assert_eq!(keys.current(None).unwrap().name(), "k2");
        assert_eq!(keys.current(Some("acme")).unwrap().name(), "acme/k1");
        assert!(keys.named("k1").is_some() && keys.named("K1").is_none());
    }
}

#[test]
fn business_key_has_a_tenant_only_where_tenants_have_keys() {
    let common = Keyring::parse(&key("k1")).unwrap();
    assert_eq!(common.tenant_of("2027/17"), None);
    let tenants = Keyring::parse(&[key("k1"), key("acme/k1")].join(",")).unwrap();
    let found = ["acme/a/b", "zeta/1", "order-1"].map(|key| tenants.tenant_of(key));
    assert_eq!(found, [Some("acme".to_owned()), Some("zeta".to_owned()), None]);
}

#[test]
fn no_error_or_debug_shows_a_key() {
    let whole = key("k1");
    let secret = whole.trim_start_matches("k1:");
    let mut shown = Vec::new();
    for (text, cause) in [
        (String::new(), "needs a key"),
        (format!("acme/{whole}"), "no tenant's"),
        (secret.to_owned(), "a name and a colon"),
        (format!("{secret}:k1"), "key number 1"),
        (format!("{whole} k2:{secret}"), "a comma goes between"),
        (format!("{whole},k2:{}", &secret[..40]), "key number 2: it has 30 bytes"),
        (format!("{whole},{whole}"), "the same name"),
        (format!("a/b/{whole}"), "one `/`"),
    ] {
        let error = Keyring::parse(&text).unwrap_err();
        assert!(error.to_string().contains(cause), "{cause}: {error}");
        shown.push(format!("{error:?}"));
    }
    let keys = Keyring::parse(&whole).unwrap();
    shown.push(format!("{keys:?} {:?}", keys.named("k1").unwrap()));
    assert_eq!(shown.last().unwrap(), r#"Keyring(["k1"]) Key("k1", ..)"#);
    shown.push(format!("{:?}", SeaOrmStore::options().encrypt(keys)));
    assert!(shown.iter().all(|text| !text.contains(&secret[..8])), "{shown:?}");
}
