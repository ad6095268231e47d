//! `CREATE TYPE` and `DROP TYPE`.

use freshet_sql::{Error, Ident, Result, TypeName};

use crate::{Change, Outcome, Planner};

pub(crate) fn create_type(
    planner: &Planner,
    name: &Ident,
    ty: &TypeName,
    or_replace: bool,
    if_not_exists: bool,
) -> Result<Outcome> {
    let (ty, Ident { name, span }) = (planner.catalog.resolve_type(ty)?, name);
    match planner.catalog.types().get(name).filter(|_| !or_replace || if_not_exists) {
        None => {
            let message = format!("Registered custom type with name '{name}' and SQL type {ty}");
            Ok(Outcome::new(message, [Change::PutType(name.clone(), ty)]))
        }
        Some(_) if if_not_exists => Ok(Outcome::new(format!("Nothing to do: the type {name} exists already"), [])),
        Some(existing) => Err(Error::at(*span, format!("the type {name} exists already, as {existing}"))),
    }
}

pub(crate) fn drop_type(planner: &Planner, Ident { name, span }: &Ident, if_exists: bool) -> Result<Outcome> {
    match planner.catalog.types().contains_key(name) {
        true => Ok(Outcome::new(format!("Dropped type '{name}'"), [Change::RemoveType(name.clone())])),
        false if if_exists => Ok(Outcome::new(format!("Type '{name}' does not exist"), [])),
        false => Err(Error::at(*span, format!("there is no type named {name}"))
            .suggest_identifier(name, planner.catalog.types().keys().map(String::as_str))),
    }
}
