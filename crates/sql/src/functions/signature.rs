//! The language in which the function tables state signatures, and the matching of calls to it.
//!
//! A signature reads `name|alias(parameter, optional?, repeated...) result`. A parameter is:
//!
//! - a type, to which the argument is coerced;
//! - a class such as `varchar` or `integral`, whose arguments keep their own type;
//! - a capital letter, which stands for the common type of all that it matches, and must be
//!   orderable if it is `O`;
//! - `array(..)`, `map(.., ..)`, `row(..)`, or `fn(parameters.., result)` for a lambda.
//!
//! The result `$2` is the type of the second argument, and a result `varchar($2)` has its length.
//! The first signature that fits is used.

use std::collections::HashMap;

use datafusion::common::Column;

use crate::error::{Error, Result, fail};
use crate::ops::Typed;
use crate::plan::new_column;
use crate::types::Type;

/// How often a lambda's body is bound again while the types of its parameters widen.
const WIDENINGS_MAX: usize = 40;

#[derive(Clone)]
pub enum Argument {
    Value(Typed),
    /// With this many parameters.
    Lambda(usize),
}

/// Binds the body of the lambda at a position, given its parameters.
pub type BindLambda<'a> = dyn FnMut(usize, &[Typed]) -> Result<Typed> + 'a;

pub struct Lambda {
    pub parameters: Vec<(Column, Type)>,
    pub body: Typed,
}

/// A call that fits a signature, with its arguments coerced.
pub struct Matched<'a, K> {
    pub name: &'static str,
    pub kernel: &'a K,
    pub values: Vec<Typed>,
    pub lambdas: Vec<Lambda>,
    pub returns: Type,
}

/// Signatures and their kernels, by name.
pub struct Registry<K>(HashMap<&'static str, Vec<(Signature, K)>>);

#[derive(Clone)]
pub struct Signature {
    text: &'static str,
    pub name: &'static str,
    parameters: Vec<Pattern>,
    required: usize,
    repeats: bool,
    pub returns: Pattern,
}

#[derive(Clone)]
pub struct Pattern {
    pub word: &'static str,
    pub parts: Vec<Pattern>,
}

type Variables = HashMap<&'static str, Type>;

impl<K: Clone> Registry<K> {
    pub fn new(tables: &[&[(&'static str, K)]]) -> Self {
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (text, kernel) in tables.iter().copied().flatten() {
            let signature = Signature::parse(text);
            for name in signature.name.split('|') {
                by_name.entry(name).or_default().push((signature.clone(), kernel.clone()));
            }
        }
        Self(by_name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn overloads(&self, name: &str) -> &[(Signature, K)] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn resolve(
        &self,
        name: &str,
        args: &[Argument],
        bind: &mut BindLambda<'_>,
    ) -> Result<Matched<'_, K>> {
        let overloads = self.overloads(name);
        for (signature, kernel) in overloads {
            if let Some(matched) = signature.apply(kernel, args, bind)? {
                return Ok(matched);
            }
        }
        let given = args.iter().map(|arg| match arg {
            Argument::Value(value) => value.ty.to_string(),
            Argument::Lambda(_) => "<function>".into(),
        });
        let parameters = overloads.iter().filter_map(|(signature, _)| {
            signature.text.get(signature.name.len()..=signature.text.rfind(") ")?)
        });
        let expected: Vec<_> = parameters.map(|parameters| format!("{name}{parameters}")).collect();
        fail!(
            FUNCTION_NOT_FOUND,
            "Unexpected parameters ({}) for function {name}. Expected: {}",
            given.collect::<Vec<_>>().join(", "),
            expected.join(", ")
        )
    }
}

impl Signature {
    fn parse(text: &'static str) -> Self {
        let mut rest = text;
        let Pattern { word: name, parts: parameters } = Pattern::parse(&mut rest);
        let required = parameters.len() - text.matches('?').count();
        let returns = Pattern::parse(&mut rest);
        Self { text, name, parameters, required, repeats: text.contains("..."), returns }
    }

    /// The parameters for a call with `count` arguments, if it may have that many.
    pub fn parameters(&self, count: usize) -> Option<impl Iterator<Item = &Pattern>> {
        let fits = count >= self.required && (count <= self.parameters.len() || self.repeats);
        let all = self.parameters.iter().chain(self.parameters.last().into_iter().cycle());
        fits.then(|| all.take(count))
    }

    fn apply<'a, K>(
        &self,
        kernel: &'a K,
        args: &[Argument],
        bind: &mut BindLambda<'_>,
    ) -> Result<Option<Matched<'a, K>>> {
        let Some(patterns) = self.parameters(args.len()) else { return Ok(None) };
        let pairs: Vec<_> = patterns.zip(args).collect();
        let mut variables = Variables::new();
        let fits = pairs.iter().all(|(pattern, arg)| match arg {
            Argument::Value(value) => pattern.admits(&value.ty, &mut variables),
            Argument::Lambda(count) => pattern.word == "fn" && pattern.parts.len() == count + 1,
        });
        if !fits || variables.get("O").is_some_and(|ty| !ty.is_orderable()) {
            return Ok(None);
        }
        let Some(lambdas) = bind_lambdas(&pairs, &mut variables, bind)? else { return Ok(None) };
        let mut values = Vec::new();
        for (pattern, arg) in pairs {
            if let Argument::Value(value) = arg {
                values.push(value.clone().cast(&pattern.target(Some(&value.ty), &variables))?);
            }
        }
        let returns = self.returns.result(&values, &variables);
        Ok(Some(Matched { name: self.name, kernel, values, lambdas, returns }))
    }
}

fn bind_lambdas(
    pairs: &[(&Pattern, &Argument)],
    variables: &mut Variables,
    bind: &mut BindLambda<'_>,
) -> Result<Option<Vec<Lambda>>> {
    let lambdas = pairs.iter().enumerate().filter(|(_, (pattern, _))| pattern.word == "fn");
    let mut bound = Vec::new();
    for (at, (result, inputs)) in
        lambdas.filter_map(|(at, (p, _))| Some((at, p.parts.split_last()?)))
    {
        let types = |variables: &Variables| -> Vec<_> {
            inputs.iter().map(|input| input.target(None, variables)).collect()
        };
        for widenings in 0.. {
            let before = types(variables);
            let parameters: Vec<_> = before.iter().map(|ty| (new_column(), ty.clone())).collect();
            let values: Vec<_> =
                parameters.iter().map(|(column, ty)| Typed::column(column, ty)).collect();
            let body = bind(at, &values)?;
            if !result.admits(&body.ty, variables) {
                return Ok(None);
            } else if before == types(variables) {
                let ty = result.target(Some(&body.ty), variables);
                bound.push(Lambda { parameters, body: body.cast(&ty)? });
                break;
            } else if widenings == WIDENINGS_MAX {
                return Err(Error::unsupported("A lambda whose result type keeps growing"));
            }
        }
    }
    Ok(Some(bound))
}

impl Pattern {
    fn parse(rest: &mut &'static str) -> Self {
        let text = rest.trim_start();
        let (word, after) =
            text.split_at(text.find(['(', ')', ',', '?', '.']).unwrap_or(text.len()));
        let mut parts = Vec::new();
        *rest = after;
        if let Some(inside) = rest.strip_prefix('(') {
            *rest = inside;
            while !rest.is_empty() && !rest.starts_with(')') {
                parts.push(Self::parse(rest));
                *rest = rest.trim_start_matches([',', '?', '.']);
            }
            *rest = rest.get(1..).unwrap_or_default();
        }
        Self { word, parts }
    }

    fn is_variable(&self) -> bool {
        self.word.len() == 1
    }

    /// Whether an argument of type `ty` fits. Widens the variables as needed.
    fn admits(&self, ty: &Type, variables: &mut Variables) -> bool {
        if self.is_variable() {
            let known = variables.entry(self.word).or_insert(Type::Unknown);
            return known.common(ty).map(|common| *known = common).is_some();
        }
        match (self.word, ty) {
            ("fn", _) => false,
            (_, Type::Unknown) => true,
            ("array", Type::Array(_)) | ("map", Type::Map(..)) | ("row", Type::Row(_)) => {
                let parts = ty.parts();
                parts.len() == self.parts.len()
                    && self
                        .parts
                        .iter()
                        .zip(parts)
                        .all(|(pattern, ty)| pattern.admits(ty, variables))
            }
            ("array" | "map" | "row", _) => false,
            _ => {
                self.keeps(ty)
                    || (!matches!(self.word, "char" | "decimal")
                        && ty.coerces_to(&self.base_for(ty)))
            }
        }
    }

    /// Whether this is a class, and `ty` one of its members.
    fn keeps(&self, ty: &Type) -> bool {
        match (self.word, ty) {
            ("any", _)
            | ("varchar" | "jsontext" | "encoded", Type::Varchar(_))
            | ("encoded", Type::Varbinary)
            | ("jsontext", Type::Json)
            | ("char", Type::Char(_))
            | ("decimal", Type::Decimal(..))
            | ("float", Type::Real)
            | ("zoned", Type::TimestampTz(_))
            | ("timestamp", Type::Timestamp(_))
            | ("instant" | "dated" | "temporal", Type::Timestamp(_) | Type::TimestampTz(_))
            | ("dated" | "temporal", Type::Date)
            | ("temporal", Type::Time(_) | Type::TimeTz(_))
            | ("offset", Type::TimeTz(_) | Type::TimestampTz(_)) => true,
            ("integral", _) => ty.is_integral(),
            _ => false,
        }
    }

    /// The type that a word names, or that stands in for its class.
    fn base(&self) -> Type {
        match self.word {
            "boolean" => Type::Boolean,
            "smallint" => Type::SmallInt,
            "integer" => Type::Integer,
            "bigint" | "integral" => Type::BigInt,
            "real" => Type::Real,
            "double" | "float" => Type::Double,
            "decimal" => Type::Decimal(1, 0),
            "varchar" | "jsontext" | "encoded" => Type::VARCHAR,
            "char" => Type::Char(0),
            "varbinary" => Type::Varbinary,
            "json" => Type::Json,
            "uuid" => Type::Uuid,
            "ipaddress" => Type::IpAddress,
            "date" => Type::Date,
            "timestamp" | "instant" | "dated" | "temporal" => Type::Timestamp(3),
            "zoned" | "offset" => Type::TimestampTz(3),
            "color" => Type::Color,
            "interval" => Type::IntervalDayToSecond,
            "months" => Type::IntervalYearToMonth,
            other => crate::types::Sketch::named(other).map_or(Type::Unknown, Type::Sketch),
        }
    }

    /// As `base`, but a date or timestamp keeps its digits of a second.
    fn base_for(&self, given: &Type) -> Type {
        match (self.base(), given) {
            (Type::Timestamp(_), Type::Date) => Type::Timestamp(0),
            (Type::TimestampTz(_), Type::Date | Type::Timestamp(_)) => {
                Type::TimestampTz(given.scale())
            }
            (_, Type::Time(digits)) if self.word == "offset" => Type::TimeTz(*digits),
            (_, Type::Unknown) if self.word == "integral" => Type::TinyInt,
            (_, Type::Unknown) if self.word == "varchar" => Type::Varchar(Some(0)),
            (base, _) => base,
        }
    }

    fn result(&self, values: &[Typed], variables: &Variables) -> Type {
        let position = self.word.strip_prefix('$').and_then(|n| n.parse::<usize>().ok());
        match (self.word, &self.parts[..]) {
            _ if let Some(value) = position.and_then(|at| values.get(at - 1)) => value.ty.clone(),
            ("varchar", [length]) => match length.result(values, variables) {
                Type::Varchar(length) => Type::Varchar(length),
                Type::Char(length) => Type::Varchar(Some(length)),
                _ => Type::Varchar(length.word.parse().ok()),
            },
            ("array", [element]) => Type::array(element.result(values, variables)),
            _ => self.target(None, variables),
        }
    }

    /// The type that an argument of type `given` is converted to.
    fn target(&self, given: Option<&Type>, variables: &Variables) -> Type {
        let part = |at: usize| self.parts[at].target(given.map(|ty| ty.part(at)), variables);
        match (self.word, given) {
            _ if self.is_variable() => variables.get(self.word).cloned().unwrap_or(Type::Unknown),
            ("array", _) => Type::array(part(0)),
            ("map", _) => Type::map(part(0), part(1)),
            ("row", _) => Type::tuple((0..self.parts.len()).map(part)),
            (_, Some(ty)) if self.keeps(ty) => ty.clone(),
            (_, Some(ty)) => self.base_for(ty),
            (_, None) => self.base(),
        }
    }
}
