//! One function of a module, callable from any thread.

use std::cell::RefCell;

use freshet_types::{Arena, SqlType, Value};
use thread_local::ThreadLocal;
use wasmi::Module;

use crate::sandbox::{self, Sandbox};
use crate::values::{self, NULL};
use crate::{Limits, PackedModule, Result, Role};

/// An aggregate's stored state is this byte, and then the bytes that the module gave.
const STATE_VERSION: u8 = 1;
/// A group's states must fit one changelog record.
const MAX_STATE_BYTES: usize = 256 << 10;

pub struct Program {
    wasm: Vec<u8>,
    pub(crate) function: String,
    limits: Limits,
    threads: ThreadLocal<RefCell<PerThread>>,
}

/// What one thread keeps. It has an interpreter of its own, because a shared one hands out stacks under one lock.
struct PerThread {
    module: Module,
    /// `None` after a trap, so that the next row meets a fresh instance.
    sandbox: Option<Sandbox>,
    request: Vec<u8>,
}

impl Program {
    pub fn new(module: &PackedModule, function: &str, limits: Limits) -> Result<Program> {
        Ok(Program { wasm: module.unpack()?, function: function.to_owned(), limits, threads: ThreadLocal::new() })
    }

    /// Compiles the module and starts it, outside the instances that rows use.
    pub(crate) fn inspect(&self) -> Result<(Module, Sandbox)> {
        let module = sandbox::compile(&self.wasm)?;
        Sandbox::new(&module, &self.function, self.limits).map(|sandbox| (module, sandbox))
    }

    /// A scalar function, or a table function whose `result` is an array.
    #[inline]
    pub fn call<'a>(
        &self,
        role: Role,
        arguments: &[Value],
        types: &[SqlType],
        result: &SqlType,
        arena: &'a Arena,
    ) -> Result<Value<'a>> {
        let write = |request: &mut Vec<u8>| values::write_all(arguments, types, request);
        self.exchange(role, write, |reply| values::read_whole(reply, result, arena))
    }

    /// Adds or retracts a row. `state` is NULL for a group with no rows.
    pub fn update<'a>(
        &self,
        role: Role,
        state: Value<'a>,
        arguments: &[Value],
        types: &[SqlType],
        arena: &'a Arena,
    ) -> Result<Value<'a>> {
        let before = self.state_bytes(state, arena)?;
        let write = |request: &mut Vec<u8>| {
            request.extend_from_slice(before);
            values::write_all(arguments, types, request)
        };
        // The module answers NULL to a NULL argument, and so passes the row over.
        self.exchange(role, write, |reply| if reply == [NULL] { Ok(state) } else { stored_state(reply, arena) })
    }

    pub fn merge<'a>(&self, a: Value<'a>, b: Value<'a>, arena: &'a Arena) -> Result<Value<'a>> {
        if a.is_null() || b.is_null() {
            return Ok(if a.is_null() { b } else { a });
        }
        let states = [self.state_bytes(a, arena)?, self.state_bytes(b, arena)?];
        self.exchange(Role::Merge, |request| write_states(&states, request), |reply| stored_state(reply, arena))
    }

    pub fn result<'a>(&self, state: Value<'a>, ty: &SqlType, arena: &'a Arena) -> Result<Value<'a>> {
        let state = [self.state_bytes(state, arena)?];
        self.exchange(
            Role::Result,
            |request| write_states(&state, request),
            |reply| values::read_whole(reply, ty, arena),
        )
    }

    fn state_bytes<'a>(&self, state: Value<'a>, arena: &'a Arena) -> Result<&'a [u8]> {
        match state {
            Value::Null => self.exchange(Role::Initial, |_| Ok(()), |reply| Ok(&*arena.alloc_slice_copy(reply))),
            Value::Bytes([STATE_VERSION, bytes @ ..]) => Ok(bytes),
            _ => Err("the stored state has a format that this Freshet does not read".to_owned()),
        }
    }

    #[inline]
    fn exchange<T>(
        &self,
        role: Role,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let new_per_thread = || {
            let per_thread = |module| RefCell::new(PerThread { module, sandbox: None, request: Vec::new() });
            sandbox::compile(&self.wasm).map(per_thread)
        };
        let PerThread { module, sandbox, request } = &mut *self.threads.get_or_try(new_per_thread)?.borrow_mut();
        request.clear();
        write(request)?;
        let running = match sandbox {
            Some(running) => running,
            None => sandbox.insert(Sandbox::new(module, &self.function, self.limits)?),
        };
        match running.call(role, request) {
            Ok([values::FAILED, message @ ..]) => Err(sandbox::printable(message)),
            Ok(reply) => read(reply),
            Err(trap) => {
                *sandbox = None;
                Err(trap)
            }
        }
    }
}

fn write_states(states: &[&[u8]], request: &mut Vec<u8>) -> Result<()> {
    states.iter().for_each(|state| request.extend_from_slice(state));
    Ok(())
}

fn stored_state<'a>(bytes: &[u8], arena: &'a Arena) -> Result<Value<'a>> {
    if bytes.len() > MAX_STATE_BYTES {
        return Err(format!("its state would be larger than {} KiB", MAX_STATE_BYTES >> 10));
    }
    let stored = arena.alloc_slice_fill_copy(1 + bytes.len(), STATE_VERSION);
    stored[1..].copy_from_slice(bytes);
    Ok(Value::Bytes(stored))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its only content is a `freshet_abi_version` that gives 2.
    fn newer_program() -> Program {
        let wasm = b"\0asm\x01\0\0\0\x01\x05\x01\x60\0\x01\x7f\x03\x02\x01\0\
            \x07\x17\x01\x13freshet_abi_version\0\0\x0a\x06\x01\x04\0\x41\x02\x0b";
        Program::new(&PackedModule::new(wasm).unwrap(), "f", Limits::default()).unwrap()
    }

    #[test]
    fn a_newer_interface_is_refused() {
        let error = newer_program().check_scalar(&[], &SqlType::Int).unwrap_err();
        assert!(error.contains("interface version 2"), "{error}");
    }

    #[test]
    fn a_newer_state_never_reaches_the_module() {
        let (program, arena, state) = (newer_program(), Arena::new(), Value::Bytes(&[STATE_VERSION + 1, 0]));
        for outcome in [
            program.update(Role::Add, state, &[], &[], &arena),
            program.merge(state, state, &arena),
            program.result(state, &SqlType::Int, &arena),
        ] {
            assert!(outcome.unwrap_err().contains("the stored state has a format"));
        }
    }
}
