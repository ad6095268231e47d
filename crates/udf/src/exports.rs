//! What the server calls: version 1 of the interface.

use std::cell::RefCell;

use crate::values::NULL;
use crate::{Input, Output, Type};

thread_local! {
    /// The request and the reply.
    static BUFFERS: RefCell<(Vec<u8>, Vec<u8>)> = const { RefCell::new((Vec::new(), Vec::new())) };
}

#[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
pub extern "C" fn freshet_abi_version() -> u32 {
    1
}

/// Where the server may write requests of up to `size` bytes, until it calls this again.
#[cfg_attr(target_arch = "wasm32", unsafe(no_mangle))]
pub extern "C" fn freshet_reserve(size: usize) -> *mut u8 {
    BUFFERS.with_borrow_mut(|(request, _)| {
        request.resize(size, 0);
        request.as_mut_ptr()
    })
}

/// Returns the reply's address in the high half, and its length in the low one. A negative `length` is no request.
#[inline]
pub fn serve(length: i32, answer: impl FnOnce(Option<&[u8]>, &mut Vec<u8>)) -> u64 {
    BUFFERS.with_borrow_mut(|(request, reply)| {
        reply.clear();
        answer(usize::try_from(length).ok().map(|length| &request[..length]), reply);
        (reply.as_ptr() as u64) << 32 | reply.len() as u64
    })
}

/// With no request, the answer is the function's signature.
#[inline]
pub fn answer<'a, A, F: Function<'a, A>>(function: F, request: Option<&'a [u8]>, reply: &mut Vec<u8>) {
    match request {
        Some(mut arguments) => function.call(&mut arguments, reply).unwrap_or_else(|| reply.push(NULL)),
        None => reply.extend(F::signature().bytes()),
    }
}

/// A Rust function of up to eight [`Input`]s that returns an [`Output`].
pub trait Function<'a, Arguments> {
    fn signature() -> String;

    /// `None` when an argument is NULL and its parameter is no `Option`.
    fn call(&self, arguments: &mut &'a [u8], reply: &mut Vec<u8>) -> Option<()>;
}

macro_rules! functions {
    ($(($($parameter:ident),*))*) => {$(
        impl<'a, Body: Fn($($parameter),*) -> R, R: Output, $($parameter: Input<'a>),*> Function<'a, ($($parameter,)*)> for Body {
            fn signature() -> String {
                let parameters: &[String] = &[$(<$parameter as Type>::name()),*];
                ["(", &parameters.join(", "), ") -> ", &R::name()].concat()
            }

            #[inline]
            fn call(&self, _arguments: &mut &'a [u8], reply: &mut Vec<u8>) -> Option<()> {
                self($($parameter::read(_arguments)?),*).write_result(reply);
                Some(())
            }
        }
    )*};
}

functions! {
    () (A) (A, B) (A, B, C) (A, B, C, D) (A, B, C, D, E) (A, B, C, D, E, F) (A, B, C, D, E, F, G) (A, B, C, D, E, F, G, H)
}
