//! Users' functions: reading a module's file, and listing them among the built-in ones.

use std::io::Read;
use std::sync::Arc;

use freshet_connect::Directory;
use freshet_expr::{FunctionInfo, UserFunction};
use freshet_plan::Catalog;
use freshet_settings::Settings;
use freshet_sql::{FunctionBody, Ident, ModuleSource, Statement};
use freshet_wasm::PackedModule;

/// Puts the file that a `CREATE FUNCTION` names into the statement. No other server needs it.
pub(crate) fn read_module(
    statement: &mut Statement,
    catalog: &Catalog,
    settings: &Settings,
) -> freshet_sql::Result<()> {
    if let Statement::CreateFunction(create) = statement
        && let FunctionBody::Wasm { module: ModuleSource::File { name, content }, span, .. } = &mut create.body
        && !(create.if_not_exists && catalog.find_function(&create.name.name).is_some())
    {
        let read = Directory::open(&settings.connect.extension_dir).and_then(|dir| {
            let (mut file, mut wasm) = (dir.read(name)?.take(PackedModule::MAX_UNPACKED_BYTES as u64 + 1), Vec::new());
            file.read_to_end(&mut wasm).map(|_| wasm).map_err(|error| format!("cannot read {name:?}: {error}"))
        });
        let hint = "put it in the server's ksql.extension.dir, or send it with AS '<base64>'";
        *content = Some(read.map_err(|cause| freshet_sql::Error::at(*span, cause).hint(hint))?);
    }
    Ok(())
}

pub enum Function {
    BuiltIn(&'static FunctionInfo),
    User(Arc<UserFunction>),
}

impl Function {
    pub fn name(&self) -> &str {
        match self {
            Function::BuiltIn(function) => function.name,
            Function::User(function) => &function.name,
        }
    }

    /// In order of name.
    pub fn all(catalog: &Catalog) -> Vec<Function> {
        let built_in = freshet_expr::functions().filter(|function| catalog.find_function(function.name).is_none());
        let mut all: Vec<_> =
            built_in.map(Function::BuiltIn).chain(catalog.functions().cloned().map(Function::User)).collect();
        all.sort_by(|a, b| a.name().cmp(b.name()));
        all
    }

    pub fn find(catalog: &Catalog, Ident { name, span }: &Ident) -> freshet_sql::Result<Function> {
        let mut all = Function::all(catalog);
        match all.iter().position(|function| function.name() == name) {
            Some(position) => Ok(all.swap_remove(position)),
            None => Err(freshet_sql::Error::at(*span, format!("there is no function named {name}"))
                .suggest(name, all.iter().map(Function::name))),
        }
    }
}
