//! Requests and responses as typed structures, and one codec for all protocols.
//!
//! `parse` turns a JSON, XML or form body into a [`Node`]. An [`Input`] hands out its members
//! and those bound to the URL and headers, and each [`Value`] checks its [`Rule`] as it is read.
//! A member that no field takes is refused by name. An [`Output`] writes JSON or XML directly.

mod checksum;
mod document;
mod input;
mod invalid;
mod output;
pub(crate) mod parse;
mod rule;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use checksum::checksum_in_headers;
pub(crate) use input::Bindings;
pub use input::{Input, Node};
pub use invalid::{Breach, Cause, Invalid};
pub use output::Output;
pub(crate) use output::Syntax;
pub use rule::{ANY, Pattern, Rule};
pub use value::{Field, Map, Value, http_date, parse_time};

/// Where a member travels. Under JSON 1.1, all of them are in the body.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Body,
    Path(&'static str),
    Query(&'static str),
    Header(&'static str),
    /// All headers with this prefix, as a map.
    Headers(&'static str),
    /// The whole body.
    Payload,
    /// A structure whose members stand among its parent's.
    Inline,
}

#[derive(Clone, Copy)]
pub struct Member {
    pub name: &'static str,
    pub place: Place,
    pub rule: &'static Rule,
}

pub trait Structure: Sized {
    fn take_fields(input: &mut Input) -> Result<Self, Invalid>;
    fn put_fields(self, output: &mut Output);
}

/// Declares a structure: each field with its wire name, [`Place`] and [`Rule`], and then the
/// headers and query parameters of AWS's operation that are refused.
#[macro_export]
macro_rules! structure {
    ($(#[$attribute:meta])* $name:ident {
        $($field:ident: $type:ty = ($wire:literal, $place:expr, $rule:expr),)*
    } $(refuses [$($refused:expr),*])?) => {
        $(#[$attribute])*
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl $crate::wire::Structure for $name {
            fn take_fields(_input: &mut $crate::wire::Input) -> Result<Self, $crate::wire::Invalid> {
                $(_input.refuse(&[$($refused),*])?;)?
                $(let $field = _input.field($crate::wire::Member { name: $wire, place: $place, rule: &$rule });)*
                match ($($field,)*) {
                    ($(Some($field),)*) => Ok(Self { $($field,)* }),
                    #[allow(unreachable_patterns, reason = "a structure may have no fields")]
                    _ => Err(_input.invalid()),
                }
            }

            fn put_fields(self, _output: &mut $crate::wire::Output) {
                $($crate::wire::Field::put(
                    self.$field,
                    $crate::wire::Member { name: $wire, place: $place, rule: &$rule },
                    _output,
                );)*
            }
        }
    };
}
