//! The address of a message. It is validated when it is made, so no later code checks it again.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

const MAX_SUBJECT_BYTES: usize = 255;
/// Short enough that a subject has room for a name and for the words around it.
const MAX_NAME_BYTES: usize = 64;

/// Where a [`Message`](crate::Message) goes, such as `stock.reserve`. It dereferences to `str`.
///
/// A subject has at most 255 bytes: words of ASCII letters, digits, `-` or `_`, joined by `.`.
/// Wildcards and white space are refused, so text in a subject cannot address anything else.
///
/// ```
/// use saga_core::Subject;
///
/// let subject: Subject = "stock.reserve".parse()?;
/// assert_eq!(subject, "stock.reserve");
/// assert!("stock.>".parse::<Subject>().is_err());
/// # Ok::<(), saga_core::InvalidSubject>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Subject(SmolStr);

/// The text is not a [`Subject`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error(
    "a subject has at most 255 bytes: words of ASCII letters, digits, `-` or `_`, joined by `.`"
)]
#[non_exhaustive]
pub struct InvalidSubject;

impl Subject {
    /// The subject as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `text` can name a service, a flow or a namespace, which become words of subjects.
    ///
    /// Such a name has 1 to 64 ASCII letters, digits, `-` or `_`.
    pub fn is_name(text: &str) -> bool {
        text.len() <= MAX_NAME_BYTES && is_word(text)
    }
}

fn is_word(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    !text.is_empty() && text.bytes().all(allowed)
}

impl FromStr for Subject {
    type Err = InvalidSubject;

    fn from_str(text: &str) -> Result<Self, InvalidSubject> {
        if text.len() > MAX_SUBJECT_BYTES || !text.split('.').all(is_word) {
            return Err(InvalidSubject);
        }
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for Subject {
    type Error = InvalidSubject;

    fn try_from(text: String) -> Result<Self, InvalidSubject> {
        text.parse()
    }
}

impl From<Subject> for String {
    fn from(subject: Subject) -> Self {
        subject.0.into()
    }
}

impl Deref for Subject {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Subject {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Subject {
    fn borrow(&self) -> &str {
        &self.0
    }
}

macro_rules! compare_with_text {
    ($($text:ty),*) => {$(
        impl PartialEq<$text> for Subject {
            fn eq(&self, text: &$text) -> bool {
                self.as_str() == &text[..]
            }
        }

        impl PartialEq<Subject> for $text {
            fn eq(&self, subject: &Subject) -> bool {
                subject == self
            }
        }
    )*};
}

compare_with_text!(str, &str, String);

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_joined_by_dots_are_a_subject() {
        for text in ["a", "Stock.re-serve_2", &"a".repeat(255)] {
            assert_eq!(text.parse::<Subject>().unwrap(), text);
        }
        for text in ["", ".", "a.", ".a", "a..b", "a.*", "a.>", "a b", "ü", &"a".repeat(256)] {
            assert_eq!(text.parse::<Subject>(), Err(InvalidSubject), "{text}");
            assert!(serde_json::from_value::<Subject>(text.into()).is_err(), "{text}");
        }
    }

    #[test]
    fn a_name_is_one_short_word() {
        assert!(Subject::is_name(&"a".repeat(64)));
        for text in ["", "a.b", "*", &"a".repeat(65)] {
            assert!(!Subject::is_name(text), "{text}");
        }
    }
}
