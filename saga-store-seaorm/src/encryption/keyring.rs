//! Keys from one line of text.

use std::{collections::BTreeMap, fmt, str::FromStr};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT},
};

use super::{
    cipher::random_secret,
    key::{InvalidKey, Key, Keys, check_name},
};

/// [`Keys`] from text such as `k2:BASE64,k1:BASE64`. The first key encrypts, and all decrypt.
///
/// A key named `acme/k1` is the tenant `acme`'s, and the first such key encrypts the data of every
/// business key that begins with `acme/`. Once there is any tenant's key, a business key with a `/`
/// needs its tenant's, so that no tenant's data ends up under the common one.
///
/// ```
/// use saga_store_seaorm::{Keyring, Keys};
///
/// let text = [Keyring::generate("k1")?, Keyring::generate("acme/k1")?].join(",");
/// let keys = Keyring::parse(&text)?;
/// assert_eq!(keys.tenant_of("acme/order-17").as_deref(), Some("acme"));
/// # Ok::<(), saga_store_seaorm::InvalidKey>(())
/// ```
#[derive(Clone)]
pub struct Keyring {
    by_name: BTreeMap<String, Key>,
    common: Key,
    by_tenant: BTreeMap<String, Key>,
}

impl Keyring {
    /// Reads keys that are separated by commas or line ends. Each is a name, a colon, and 32 bytes in Base64.
    pub fn parse(text: &str) -> Result<Self, InvalidKey> {
        let (mut by_name, mut by_tenant, mut common) = (BTreeMap::new(), BTreeMap::new(), None);
        // An editor may have put a byte order mark first, and an env file may have kept the quotes.
        let text = text.trim_start_matches('\u{feff}').trim().trim_matches(['"', '\'']);
        let items = text.split([',', '\n', '\r']).map(str::trim).filter(|item| !item.is_empty());
        for (number, item) in (1..).zip(items) {
            let invalid =
                |why: &dyn fmt::Display| InvalidKey(format!("key number {number}: {why}"));
            let key = parse_key(item).map_err(|why| invalid(&why))?;
            if by_name.insert(key.name().to_owned(), key.clone()).is_some() {
                return Err(invalid(&"an earlier key has the same name"));
            }
            match key.tenant() {
                Some(tenant) => _ = by_tenant.entry(tenant.to_owned()).or_insert(key),
                None => _ = common.get_or_insert(key),
            }
        }
        let none =
            || InvalidKey("it needs a key that is no tenant's, such as `k1:BASE64`".to_owned());
        Ok(Self { by_name, common: common.ok_or_else(none)?, by_tenant })
    }

    /// A new random key, as [`parse`](Self::parse) reads it. The text is the secret.
    pub fn generate(name: &str) -> Result<String, InvalidKey> {
        check_name(name)?;
        Ok(format!("{name}:{}", STANDARD.encode(random_secret())))
    }
}

fn parse_key(item: &str) -> Result<Key, InvalidKey> {
    let invalid = |why: &str| InvalidKey(why.to_owned());
    let (name, secret) = item
        .split_once(':')
        .ok_or_else(|| invalid("write a name and a colon first, as in `k1:BASE64`"))?;
    let decoded = STANDARD_PAD_INDIFFERENT
        .decode(secret.trim())
        .or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(secret.trim()))
        .map_err(|_| invalid("what follows its name is not Base64; a comma goes between keys"))?;
    let wrong_size = || InvalidKey(format!("it has {} bytes, and must have 32", decoded.len()));
    Key::new(name.trim(), decoded.as_array().ok_or_else(wrong_size)?)
}

impl Keys for Keyring {
    fn named(&self, name: &str) -> Option<Key> {
        self.by_name.get(name).cloned()
    }

    fn names(&self) -> Vec<String> {
        self.by_name.keys().cloned().collect()
    }

    fn current(&self, tenant: Option<&str>) -> Option<Key> {
        tenant.map_or(Some(&self.common), |tenant| self.by_tenant.get(tenant)).cloned()
    }

    fn tenant_of(&self, business_key: &str) -> Option<String> {
        let (tenant, _) = business_key.split_once('/').filter(|_| !self.by_tenant.is_empty())?;
        Some(tenant.to_owned())
    }
}

impl FromStr for Keyring {
    type Err = InvalidKey;

    fn from_str(text: &str) -> Result<Self, InvalidKey> {
        Self::parse(text)
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keyring").field(&self.by_name.keys()).finish()
    }
}
