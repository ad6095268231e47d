//! The tables of `pg_catalog` and `information_schema`, made from Freshet's catalog.

use freshet_engine::SuppliedTable;
use freshet_types::{Field, OwnedValue, SqlType, Value};

use super::snapshot::{Attribute, Snapshot};
use super::term::Constant;
use crate::statement::SCHEMA;
use crate::types::{self, Base, DEFINITIONS, Definition, PgType};

pub(super) const OWNER: &str = "freshet";
const OWNER_OID: i32 = 10;
const SYSTEM_OID: i32 = 11;
const PUBLIC_OID: i32 = 2200;
pub(super) const NAMESPACES: [(i32, &str); 3] =
    [(SYSTEM_OID, "pg_catalog"), (PUBLIC_OID, SCHEMA), (13_000, "information_schema")];

/// Each with its number. Those that [`Snapshot::table`] does not fill describe things that
/// Freshet has none of.
const PG_CATALOG: [(&str, i32); 32] = [
    ("pg_am", 2601),
    ("pg_attrdef", 2604),
    ("pg_attribute", 1249),
    ("pg_class", 1259),
    ("pg_collation", 3456),
    ("pg_constraint", 2606),
    ("pg_database", 1262),
    ("pg_depend", 2608),
    ("pg_description", 2609),
    ("pg_enum", 3501),
    ("pg_extension", 3079),
    ("pg_index", 2610),
    ("pg_indexes", 12_001),
    ("pg_inherits", 2611),
    ("pg_matviews", 12_002),
    ("pg_namespace", 2615),
    ("pg_opclass", 2616),
    ("pg_policy", 3256),
    ("pg_proc", 1255),
    ("pg_publication", 6104),
    ("pg_publication_namespace", 6237),
    ("pg_publication_rel", 6106),
    ("pg_range", 3541),
    ("pg_roles", 12_003),
    ("pg_sequence", 2224),
    ("pg_shdescription", 2396),
    ("pg_statistic_ext", 3381),
    ("pg_tables", 12_004),
    ("pg_tablespace", 1213),
    ("pg_trigger", 2620),
    ("pg_type", 1247),
    ("pg_views", 12_005),
];
const INFORMATION_SCHEMA: [&str; 7] =
    ["columns", "key_column_usage", "referential_constraints", "schemata", "table_constraints", "tables", "views"];

pub(super) fn pg_catalog_oid(table: &str) -> Option<i32> {
    PG_CATALOG.iter().find(|(name, _)| *name == table).map(|&(_, oid)| oid)
}

#[derive(Default)]
pub(super) struct Table {
    /// Each with its values. One that is always NULL has no type.
    pub columns: Vec<(&'static str, Option<SqlType>, Vec<Constant>)>,
}

impl From<&Table> for SuppliedTable {
    fn from(table: &Table) -> SuppliedTable {
        let stored =
            || table.columns.iter().filter_map(|(name, ty, values)| Some((Field::new(*name, ty.clone()?), values)));
        let value = |constant: &Constant| match constant {
            Constant::Flag(flag) => OwnedValue::new(Value::Boolean(*flag)),
            Constant::Number(number) => OwnedValue::new(Value::Int(*number as i32)),
            Constant::Text(text) => OwnedValue::new(Value::String(text)),
            Constant::Null | Constant::List(_) => OwnedValue::new(Value::Null),
        };
        let (columns, values): (Vec<_>, Vec<_>) = stored().unzip();
        let row = |position: usize| values.iter().map(|column| value(&column[position])).collect();
        SuppliedTable { rows: (0..values.first().map_or(0, |column| column.len())).map(row).collect(), columns }
    }
}

/// Makes a table that has a row for each item.
struct Rows<T>(Vec<T>, Table);

fn rows<T>(items: impl IntoIterator<Item = T>) -> Rows<T> {
    Rows(items.into_iter().collect(), Table::default())
}

impl<T> Rows<T> {
    fn column(mut self, names: &'static str, ty: Option<SqlType>, value: impl Fn(&T) -> Constant) -> Self {
        let column = |name| (name, ty.clone(), self.0.iter().map(&value).collect());
        self.1.columns.extend(names.split(' ').map(column));
        self
    }

    fn number<N: Into<Option<i32>>>(self, names: &'static str, value: impl Fn(&T) -> N) -> Self {
        let number = |item: &T| value(item).into().map_or(Constant::Null, |number| Constant::Number(number.into()));
        self.column(names, Some(SqlType::Int), number)
    }

    fn text<S: Into<String>>(self, names: &'static str, value: impl Fn(&T) -> S) -> Self {
        self.column(names, Some(SqlType::String), |item| Constant::Text(value(item).into()))
    }

    fn flag(self, names: &'static str, value: impl Fn(&T) -> bool) -> Self {
        self.column(names, Some(SqlType::Boolean), |item| Constant::Flag(value(item)))
    }

    fn null(self, names: &'static str) -> Self {
        self.column(names, None, |_| Constant::Null)
    }
}

impl Snapshot<'_> {
    /// `None` if there is no such table. It has no columns if it can never have a row.
    pub fn table(&self, schema: Option<&str>, name: &str) -> Option<Table> {
        match schema {
            Some("information_schema") if INFORMATION_SCHEMA.contains(&name) => Some(self.information_schema(name)),
            Some("pg_catalog") | None => pg_catalog_oid(name).map(|_| self.pg_catalog(name)),
            Some(_) => None,
        }
    }

    fn pg_catalog(&self, name: &str) -> Table {
        match name {
            "pg_namespace" => {
                let namespaces = rows(NAMESPACES).number("oid", |one| one.0).text("nspname", |one| one.1);
                namespaces.number("nspowner", |_| OWNER_OID).null("nspacl").1
            }
            "pg_database" => {
                rows([&self.context.settings.database])
                    .number("oid", |_| 1)
                    .text("datname", |name| *name)
                    .number("datdba", |_| OWNER_OID)
                    .number("encoding", |_| 6)
                    .text("datlocprovider", |_| "c")
                    .text("datcollate datctype", |_| "C")
                    .flag("datistemplate", |_| false)
                    .flag("datallowconn", |_| true)
                    .null("daticulocale datlocale daticurules datacl")
                    .1
            }
            "pg_class" => {
                rows(&self.relations)
                    .number("oid", |one| one.oid)
                    .text("relname", |one| one.name.clone())
                    .number("relnamespace", |_| PUBLIC_OID)
                    .number("relowner", |_| OWNER_OID)
                    .number("reltype reloftype relam reltablespace reltoastrelid relchecks relpages", |_| 0)
                    .number("reltuples", |_| -1)
                    .text("relkind", |one| if one.view().is_some() { "v" } else { "r" })
                    .text("relpersistence", |_| "p")
                    .text("relreplident", |_| "d")
                    .flag("relhasindex relhasrules relhastriggers relhassubclass relispartition", |_| false)
                    .flag("relrowsecurity relforcerowsecurity", |_| false)
                    .null("relacl reloptions relpartbound")
                    .1
            }
            "pg_views" => {
                rows(self.views())
                    .text("schemaname", |_| SCHEMA)
                    .text("viewname", |(one, _)| one.name.clone())
                    .text("viewowner", |_| OWNER)
                    .text("definition", |(_, query)| query.clone())
                    .1
            }
            "pg_tables" => {
                rows(self.relations.iter().filter(|one| one.view().is_none()))
                    .text("schemaname", |_| SCHEMA)
                    .text("tablename", |one| one.name.clone())
                    .text("tableowner", |_| OWNER)
                    .null("tablespace")
                    .flag("hasindexes hasrules hastriggers rowsecurity", |_| false)
                    .1
            }
            "pg_attribute" => {
                rows(self.attributes())
                    .number("attrelid", |one| one.relation.oid)
                    .text("attname", |one| one.field.name.clone())
                    .number("atttypid", |one| one.ty().oid() as i32)
                    .number("attlen", |one| i32::from(one.ty().size()))
                    .number("attnum", |one| one.number)
                    .number("attndims", |one| i32::from(one.ty().is_array))
                    .number("atttypmod", |one| types::modifier(&one.field.ty))
                    .number("attstattarget", |_| -1)
                    .number("attcollation", |_| 0)
                    .flag("attnotnull", |one| one.is_primary_key)
                    .flag("atthasdef attisdropped", |_| false)
                    .text("attstorage", |_| "p")
                    .text("attidentity attgenerated attcompression", |_| "")
                    .null("attacl attoptions")
                    .1
            }
            "pg_type" => {
                let own = |ty: &PgType, number: fn(&Definition) -> u32| number(ty.base.definition()) as i32;
                rows(all_types())
                    .number("oid", |ty| ty.oid() as i32)
                    .text("typname", |&ty| catalog_name(ty))
                    .number("typnamespace", |_| SYSTEM_OID)
                    .number("typowner", |_| OWNER_OID)
                    .number("typlen", |ty| i32::from(ty.size()))
                    .text("typtype", |_| "b")
                    .text("typdelim", |_| ",")
                    .number("typelem", |ty| if ty.is_array { own(ty, |one| one.oid) } else { 0 })
                    .number("typarray", |ty| if ty.is_array { 0 } else { own(ty, |one| one.array_oid) })
                    .text("typinput", |&ty| if ty.is_array { "array_in".to_owned() } else { catalog_name(ty) + "in" })
                    .flag("typnotnull", |_| false)
                    .number("typrelid typbasetype typndims typcollation", |_| 0)
                    .number("typtypmod", |_| -1)
                    .null("typdefault")
                    .1
            }
            _ => Table::default(),
        }
    }

    fn information_schema(&self, name: &str) -> Table {
        let database = self.context.settings.database.as_str();
        let keys = || self.attributes().filter(|attribute| attribute.is_primary_key);
        let of_table = |attributes: Vec<_>| {
            rows::<Attribute>(attributes)
                .text("table_catalog", |_| database)
                .text("table_schema", |_| SCHEMA)
                .text("table_name", |one| one.relation.name.clone())
        };
        let of_key = |attributes| {
            of_table(attributes)
                .text("constraint_catalog", |_| database)
                .text("constraint_schema", |_| SCHEMA)
                .text("constraint_name", |one| format!("{}_pkey", one.relation.name))
        };
        match name {
            "schemata" => {
                let schemas = rows(NAMESPACES).text("catalog_name", |_| database).text("schema_name", |one| one.1);
                schemas.text("schema_owner", |_| OWNER).1
            }
            "tables" => {
                rows(&self.relations)
                    .text("table_catalog", |_| database)
                    .text("table_schema", |_| SCHEMA)
                    .text("table_name", |one| one.name.clone())
                    .text("table_type", |one| if one.view().is_some() { "VIEW" } else { "BASE TABLE" })
                    .1
            }
            "views" => {
                rows(self.views())
                    .text("table_catalog", |_| database)
                    .text("table_schema", |_| SCHEMA)
                    .text("table_name", |(one, _)| one.name.clone())
                    .text("view_definition", |(_, query)| query.clone())
                    .1
            }
            "columns" => {
                let digits = |one: &Attribute| match one.field.ty {
                    SqlType::Int => (Some(32), Some(0)),
                    SqlType::BigInt => (Some(64), Some(0)),
                    SqlType::Double => (Some(53), None),
                    SqlType::Decimal { precision, scale } => (Some(precision as i32), Some(scale as i32)),
                    _ => (None, None),
                };
                let has_fraction = |one: &Attribute| matches!(one.field.ty, SqlType::Time | SqlType::Timestamp);
                of_table(self.attributes().collect())
                    .text("column_name", |one| one.field.name.clone())
                    .number("ordinal_position", |one| one.number)
                    .null("column_default")
                    .text("is_nullable", |one| if one.is_primary_key { "NO" } else { "YES" })
                    .text("data_type", |one| if one.ty().is_array { "ARRAY" } else { one.base().standard_name })
                    .number("character_maximum_length", |_| None)
                    .number("numeric_precision", |one| digits(one).0)
                    .number("numeric_scale", |one| digits(one).1)
                    .number("datetime_precision", |one| has_fraction(one).then_some(3))
                    .text("udt_schema", |_| "pg_catalog")
                    .text("udt_name", |one| catalog_name(one.ty()))
                    .1
            }
            "table_constraints" => {
                of_key(keys().filter(|key| key.number == 1).collect()).text("constraint_type", |_| "PRIMARY KEY").1
            }
            "key_column_usage" => {
                let columns = of_key(keys().collect()).text("column_name", |one| one.field.name.clone());
                columns.number("ordinal_position", |one| one.number).1
            }
            _ => Table::default(),
        }
    }
}

pub(super) fn all_types() -> impl Iterator<Item = PgType> {
    let with_array = |base: Base| [false, true].map(|is_array| PgType { base, is_array });
    DEFINITIONS.iter().flat_map(move |definition| with_array(definition.base))
}

fn catalog_name(ty: PgType) -> String {
    format!("{}{}", if ty.is_array { "_" } else { "" }, ty.base.definition().name)
}
