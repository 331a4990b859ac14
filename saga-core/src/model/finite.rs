//! Refuses NaN and infinity, which `serde_json` would silently write as `null`.

use serde::{Serialize, Serializer, ser};

pub(super) fn check<T: Serialize + ?Sized>(value: &T) -> Checked {
    value.serialize(Checker)
}

type Checked = Result<(), Unwritable>;

struct Checker;

/// Why a value cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Unwritable(pub String);

impl ser::Error for Unwritable {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }
}

macro_rules! methods {
    ($returns:ty = $value:expr; $($name:ident($($argument:ty),*))*) => {
        $(fn $name(self $(, _: $argument)*) -> Result<$returns, Unwritable> { Ok($value) })*
    };
}

macro_rules! descend {
    ($receiver:ty; $($name:ident($($argument:ty),*))*) => {
        $(fn $name<T: Serialize + ?Sized>(self: $receiver, $(_: $argument,)* value: &T) -> Checked {
            check(value)
        })*
    };
}

macro_rules! compounds {
    ($($compound:ident { $($methods:tt)* })*) => {$(
        impl ser::$compound for Checker {
            type Ok = ();
            type Error = Unwritable;
            descend!(&mut Self; $($methods)*);
            methods!(() = (); end());
        }
    )*};
}

impl Serializer for Checker {
    type Ok = ();
    type Error = Unwritable;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    methods!(() = ();
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_i128(i128)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_u128(u128)
        serialize_none() serialize_unit() serialize_unit_struct(&'static str)
        serialize_unit_variant(&'static str, u32, &'static str));
    methods!(Self = Checker;
        serialize_seq(Option<usize>) serialize_map(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(&'static str, usize) serialize_struct(&'static str, usize)
        serialize_tuple_variant(&'static str, u32, &'static str, usize)
        serialize_struct_variant(&'static str, u32, &'static str, usize));
    descend!(Self;
        serialize_some() serialize_newtype_struct(&'static str)
        serialize_newtype_variant(&'static str, u32, &'static str));

    fn serialize_f32(self, number: f32) -> Checked {
        self.serialize_f64(number.into())
    }

    fn serialize_f64(self, number: f64) -> Checked {
        let not_finite = || Unwritable("JSON cannot hold NaN or infinity".to_owned());
        number.is_finite().then_some(()).ok_or_else(not_finite)
    }
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(&'static str) }
    SerializeStructVariant { serialize_field(&'static str) }
}
