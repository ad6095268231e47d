//! Calls a plain Rust function with SQL values. Null handling and the preparation of constants happen here, once.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Deref;

use freshet_types::{Arena, ArenaVec, Decimal, SqlType, Value};

use crate::Compiled;
use crate::cast::wrong_type;
use crate::error::{Eval, EvalError};
use crate::node::{Node, Scope};
use crate::output::too_large;

/// Makes a [`Body`] from a closure whose parameters are [`Argument`]s and whose result is [`IntoValue`], or a
/// `Result` of one. A NULL argument makes the result NULL, unless its parameter is an `Option` or a `Value`.
/// Name the arena first to build the result in it: `typed!(arena, |text: &str| ...)`.
macro_rules! typed {
    (|| $body:expr) => {
        $crate::registry::typed!(_arena, | | $body)
    };
    ($arena:ident, || $body:expr) => {
        $crate::registry::typed!($arena, | | $body)
    };
    (|$($name:ident: $ty:ty),*| $body:expr) => {
        $crate::registry::typed!(_arena, |$($name: $ty),*| $body)
    };
    ($arena:ident, |$($name:ident: $ty:ty),*| $body:expr) => {
        $crate::registry::Body {
            prepare: &[$(|text| <$ty as $crate::registry::Argument>::prepare(text)),*],
            run: |arguments| {
                let $arena = arguments.arena();
                $(let Some($name) = <$ty as $crate::registry::Argument>::read(arguments)? else {
                    return Ok(freshet_types::Value::Null);
                };)*
                $crate::registry::IntoValue::into_value($body)
            },
        }
    };
}
pub(crate) use typed;

type Preparation = Option<Box<dyn Any + Send + Sync>>;

#[derive(Clone, Copy)]
pub(crate) struct Body {
    /// For each parameter, what can be worked out once from a constant argument.
    pub prepare: &'static [fn(&str) -> Preparation],
    pub run: for<'s, 'a> fn(&mut Arguments<'s, 'a>) -> Eval<Value<'a>>,
}

/// One call in an expression.
pub(crate) struct CallSite {
    name: &'static str,
    body: Body,
    arguments: Vec<Compiled>,
    prepared: Vec<Preparation>,
}

/// Calls with no more arguments than this keep them on the stack.
const INLINE_ARGUMENTS: usize = 4;

impl CallSite {
    pub fn new(name: &'static str, body: &Body, arguments: Vec<Compiled>) -> CallSite {
        let prepared = arguments.iter().zip(body.prepare).map(|(argument, prepare)| match argument.as_constant() {
            Some(Value::String(text)) => prepare(text),
            _ => None,
        });
        CallSite { name, body: *body, prepared: prepared.collect(), arguments }
    }

    pub fn eval<'a>(&'a self, scope: &Scope<'_, 'a>) -> Eval<Value<'a>> {
        let mut inline = [Value::Null; INLINE_ARGUMENTS];
        let values = match inline.get_mut(..self.arguments.len()) {
            Some(values) => values,
            None => scope.arena.alloc_slice_fill_copy(self.arguments.len(), Value::Null),
        };
        for (value, argument) in values.iter_mut().zip(&self.arguments) {
            *value = argument.node.eval_or_null(scope);
        }
        (self.body.run)(&mut Arguments { site: self, scope, values, position: 0 })
            .map_err(|error| error.in_function(self.name))
    }
}

/// The arguments of a call for one row, read from first to last.
pub(crate) struct Arguments<'s, 'a> {
    site: &'a CallSite,
    scope: &'s Scope<'s, 'a>,
    values: &'s [Value<'a>],
    position: usize,
}

impl<'a> Arguments<'_, 'a> {
    #[inline]
    pub fn arena(&self) -> &'a Arena {
        self.scope.arena
    }

    #[inline]
    fn take(&mut self) -> Value<'a> {
        self.position += 1;
        self.values[self.position - 1]
    }
}

pub(crate) trait Argument<'s, 'a>: Sized {
    /// `None` when the argument is NULL and this type cannot hold that.
    fn read(arguments: &mut Arguments<'s, 'a>) -> Eval<Option<Self>>;

    fn prepare(_constant: &str) -> Preparation {
        None
    }
}

pub(crate) trait IntoValue<'a> {
    fn into_value(self) -> Eval<Value<'a>>;
}

/// A Rust type is read from any of the variants, and is returned as the first.
macro_rules! conversions {
    ($($ty:ty: $first:ident $(| $other:ident)*;)*) => {$(
        impl<'a> Argument<'_, 'a> for $ty {
            #[inline]
            fn read(arguments: &mut Arguments<'_, 'a>) -> Eval<Option<Self>> {
                match arguments.take() {
                    Value::$first(inner) $(| Value::$other(inner))* => Ok(Some(inner)),
                    Value::Null => Ok(None),
                    _ => Err(wrong_type()),
                }
            }
        }

        impl<'a> IntoValue<'a> for $ty {
            #[inline]
            fn into_value(self) -> Eval<Value<'a>> {
                Ok(Value::$first(self))
            }
        }
    )*};
}

conversions! {
    bool: Boolean;
    i32: Int | Date | Time;
    i64: BigInt | Timestamp;
    f64: Double;
    Decimal<'a>: Decimal;
    &'a str: String;
    &'a [u8]: Bytes;
    &'a [Value<'a>]: Array;
    &'a [(Value<'a>, Value<'a>)]: Map;
}

impl<'a> Argument<'_, 'a> for Value<'a> {
    fn read(arguments: &mut Arguments<'_, 'a>) -> Eval<Option<Self>> {
        Ok(Some(arguments.take()))
    }
}

impl<'s, 'a, T: Argument<'s, 'a>> Argument<'s, 'a> for Option<T> {
    fn read(arguments: &mut Arguments<'s, 'a>) -> Eval<Option<Self>> {
        T::read(arguments).map(Some)
    }
}

impl<'a> IntoValue<'a> for Value<'a> {
    fn into_value(self) -> Eval<Value<'a>> {
        Ok(self)
    }
}

impl<'a, T: IntoValue<'a>> IntoValue<'a> for Option<T> {
    fn into_value(self) -> Eval<Value<'a>> {
        self.map_or(Ok(Value::Null), T::into_value)
    }
}

impl<'a, T: IntoValue<'a>> IntoValue<'a> for Eval<T> {
    fn into_value(self) -> Eval<Value<'a>> {
        self?.into_value()
    }
}

/// The arguments of a variadic parameter.
pub(crate) struct Rest<'s, 'a>(pub &'s [Value<'a>]);

impl<'s, 'a> Argument<'s, 'a> for Rest<'s, 'a> {
    fn read(arguments: &mut Arguments<'s, 'a>) -> Eval<Option<Self>> {
        Ok(Some(Rest(&arguments.values[arguments.position..])))
    }
}

/// An argument with its type, for a function that must know the names of a struct's fields.
pub(crate) struct WithType<'a>(pub Value<'a>, pub &'a SqlType);

impl<'a> Argument<'_, 'a> for WithType<'a> {
    fn read(arguments: &mut Arguments<'_, 'a>) -> Eval<Option<Self>> {
        let ty = arguments.site.arguments[arguments.position].ty().unwrap_or(&SqlType::String);
        Ok(Some(WithType(arguments.take(), ty)))
    }
}

/// Something that is costly to make from its text, such as a regular expression.
pub(crate) trait Prepare: Any + Send + Sync + Sized {
    fn prepare(text: &str) -> Eval<Self>;
}

/// A string argument as a `T`: made once if the argument is a constant, and otherwise for each row.
pub(crate) enum Prepared<'a, T> {
    Constant(&'a T),
    ForThisRow(T),
}

impl<T> Deref for Prepared<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        match self {
            Prepared::Constant(prepared) => prepared,
            Prepared::ForThisRow(prepared) => prepared,
        }
    }
}

impl<'a, T: Prepare> Argument<'_, 'a> for Prepared<'a, T> {
    fn read(arguments: &mut Arguments<'_, 'a>) -> Eval<Option<Self>> {
        let constant =
            arguments.site.prepared[arguments.position].as_ref().and_then(|any| any.downcast_ref::<Eval<T>>());
        let Some(text) = <&str>::read(arguments)? else { return Ok(None) };
        Ok(Some(match constant {
            Some(constant) => Prepared::Constant(constant.as_ref().map_err(EvalError::clone)?),
            None => Prepared::ForThisRow(T::prepare(text)?),
        }))
    }

    fn prepare(constant: &str) -> Preparation {
        Some(Box::new(T::prepare(constant)))
    }
}

/// What all the runs of one lambda for one row may allocate. Bounded calls in a loop would otherwise add up.
const MAX_LAMBDA_BYTES: usize = 256 << 20;

pub(crate) struct Lambda<'s, 'a> {
    body: &'a Node,
    outer: &'s Scope<'s, 'a>,
    /// The parameters of the enclosing lambdas, and then this one's.
    locals: RefCell<ArenaVec<'a, Value<'a>>>,
    arena_limit: usize,
}

impl<'a> Lambda<'_, 'a> {
    pub fn call(&self, parameters: &[Value<'a>]) -> Eval<Value<'a>> {
        if self.outer.arena.allocated_bytes() > self.arena_limit {
            return Err(too_large());
        }
        let mut locals = self.locals.borrow_mut();
        locals.truncate(self.outer.locals.len());
        locals.extend_from_slice(parameters);
        self.body.eval(&Scope { locals: &locals, ..*self.outer })
    }

    pub fn holds(&self, parameters: &[Value<'a>]) -> Eval<bool> {
        Ok(matches!(self.call(parameters)?, Value::Boolean(true)))
    }
}

impl<'s, 'a> Argument<'s, 'a> for Lambda<'s, 'a> {
    fn read(arguments: &mut Arguments<'s, 'a>) -> Eval<Option<Self>> {
        let Node::Lambda(body) = &arguments.site.arguments[arguments.position].node else { return Err(wrong_type()) };
        arguments.take();
        let outer = arguments.scope;
        let locals = RefCell::new(ArenaVec::from_iter_in(outer.locals.iter().copied(), outer.arena));
        Ok(Some(Lambda { body, outer, locals, arena_limit: outer.arena.allocated_bytes() + MAX_LAMBDA_BYTES }))
    }
}
