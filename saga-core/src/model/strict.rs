//! Corrects two habits of `serde_json`: it writes NaN and infinity as `null`, and a hash set in
//! whatever order that iterates, so that equal values give different text.

use std::fmt::Display;

use serde::{
    Serialize, Serializer,
    ser::{self, Error as _},
};
use serde_json::value::to_raw_value;

/// Wraps a value, and then each serializer and each inner value that it meets.
pub(super) struct Strict<T>(pub T);

impl<T: Serialize + ?Sized> Serialize for Strict<&T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Strict(serializer))
    }
}

/// Serde presents a set just as it does a list, so only the type's name tells them apart.
fn is_hash_set<Collection>() -> bool {
    let name = std::any::type_name::<Collection>();
    name.split_once('<').is_some_and(|(outermost, _)| outermost.ends_with("HashSet"))
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $name(self $(, $argument: $type)*) -> Result<S::Ok, S::Error> {
            self.0.$name($($argument),*)
        }
    )*};
}

macro_rules! floats {
    ($($name:ident($type:ty))*) => {$(
        fn $name(self, number: $type) -> Result<S::Ok, S::Error> {
            if !number.is_finite() {
                return Err(S::Error::custom("JSON cannot hold NaN or infinity"));
            }
            self.0.$name(number)
        }
    )*};
}

macro_rules! open {
    ($($compound:ident = $name:ident($($argument:ident: $type:ty),*))*) => {$(
        type $compound = Strict<S::$compound>;

        fn $name(self $(, $argument: $type)*) -> Result<Self::$compound, S::Error> {
            self.0.$name($($argument),*).map(Strict)
        }
    )*};
}

macro_rules! descend {
    ($receiver:ty => $ok:ty; $($name:ident($($argument:ident: $type:ty),*))*) => {$(
        fn $name<T: Serialize + ?Sized>(
            self: $receiver,
            $($argument: $type,)*
            value: &T,
        ) -> Result<$ok, S::Error> {
            self.0.$name($($argument,)* &Strict(value))
        }
    )*};
}

macro_rules! compounds {
    ($($compound:ident { $($methods:tt)* })*) => {$(
        impl<S: ser::$compound> ser::$compound for Strict<S> {
            type Ok = S::Ok;
            type Error = S::Error;
            descend!(&mut Self => (); $($methods)*);
            forward!(end());
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Strict<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    forward! {
        serialize_bool(v: bool) serialize_char(v: char) serialize_str(v: &str)
        serialize_i8(v: i8) serialize_i16(v: i16) serialize_i32(v: i32) serialize_i64(v: i64)
        serialize_u8(v: u8) serialize_u16(v: u16) serialize_u32(v: u32) serialize_u64(v: u64)
        serialize_i128(v: i128) serialize_u128(v: u128) serialize_bytes(v: &[u8])
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }
    floats!(serialize_f32(f32) serialize_f64(f64));
    open! {
        SerializeSeq = serialize_seq(len: Option<usize>)
        SerializeMap = serialize_map(len: Option<usize>)
        SerializeTuple = serialize_tuple(len: usize)
        SerializeTupleStruct = serialize_tuple_struct(name: Name, len: usize)
        SerializeStruct = serialize_struct(name: Name, len: usize)
        SerializeTupleVariant = serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize)
        SerializeStructVariant = serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize)
    }
    descend! { Self => S::Ok;
        serialize_some() serialize_newtype_struct(name: Name)
        serialize_newtype_variant(name: Name, index: u32, variant: Name)
    }

    fn collect_str<T: Display + ?Sized>(self, text: &T) -> Result<S::Ok, S::Error> {
        self.0.collect_str(text)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<S::Ok, S::Error> {
        if is_hash_set::<I>() {
            let written = items.into_iter().map(|item| to_raw_value(&Strict(&item)));
            let mut written = written.collect::<Result<Vec<_>, _>>().map_err(S::Error::custom)?;
            written.sort_unstable_by(|a, b| a.get().cmp(b.get()));
            return self.0.collect_seq(written);
        }
        let mut list = self.serialize_seq(None)?;
        for item in items {
            ser::SerializeSeq::serialize_element(&mut list, &item)?;
        }
        ser::SerializeSeq::end(list)
    }
}

compounds! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(name: Name) }
    SerializeStructVariant { serialize_field(name: Name) }
}
