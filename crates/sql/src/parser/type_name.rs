//! Types and column definitions.

use freshet_types::SqlType;

use super::Parser;
use crate::{ColumnDef, ColumnRole, Error, Result, SCALAR_TYPES, TypeName};

/// Far beyond any real schema, and small enough that one value stays cheap.
const MAX_PRECISION: u64 = 10_000;

impl Parser<'_> {
    pub(super) fn column_def(&mut self) -> Result<ColumnDef> {
        let name = self.name()?;
        let ty = self.type_name()?;
        let role = if self.eat("KEY") {
            ColumnRole::Key
        } else if self.eat_phrase("PRIMARY KEY")? {
            ColumnRole::PrimaryKey
        } else if self.eat("HEADERS") {
            ColumnRole::AllHeaders
        } else if self.eat("HEADER") {
            ColumnRole::Header(self.parenthesized(Self::string)?)
        } else {
            ColumnRole::Value
        };
        Ok(ColumnDef { name, ty, role })
    }

    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        self.nested(|parser| {
            let mut ty = parser.base_type()?;
            if parser.skip("ARRAY") {
                ty = TypeName::Array(Box::new(ty));
            }
            Ok(ty)
        })
    }

    fn base_type(&mut self) -> Result<TypeName> {
        if let Some((_, ty)) = SCALAR_TYPES.into_iter().find(|(name, _)| self.skip(name)) {
            // Old versions of ksqlDB printed strings as VARCHAR(STRING), and it still reads that and VARCHAR(10).
            if ty == SqlType::String && self.spelling(0) == "(" {
                self.parenthesized(|parser| if parser.eat("STRING") { Ok(0) } else { parser.whole_number() })?;
            }
            return Ok(TypeName::Scalar(ty));
        }
        if self.spelling(0) == "DECIMAL" {
            return self.decimal_type();
        }
        if self.skip("ARRAY") {
            self.expect("<")?;
            let element = self.type_name()?;
            self.expect(">")?;
            return Ok(TypeName::Array(Box::new(element)));
        }
        if self.skip("MAP") {
            self.expect("<")?;
            let key = self.type_name()?;
            self.expect(",")?;
            let value = self.type_name()?;
            self.expect(">")?;
            return Ok(TypeName::Map(Box::new(key), Box::new(value)));
        }
        if self.skip("STRUCT") {
            if self.skip("<>") {
                return Ok(TypeName::Struct(Vec::new()));
            }
            self.expect("<")?;
            return Ok(TypeName::Struct(self.list_until(">", |parser| Ok((parser.name()?, parser.type_name()?)))?));
        }
        if self.is_name(0) { self.name().map(TypeName::Custom) } else { Err(self.missing("a type")) }
    }

    fn decimal_type(&mut self) -> Result<TypeName> {
        let start = self.span();
        self.advance();
        let parameters = self.parenthesized(|parser| {
            let precision = parser.whole_number()?;
            parser.expect(",")?;
            Ok((precision, parser.whole_number()?))
        });
        let (precision, scale) = parameters.map_err(|error| error.hint("write DECIMAL(precision, scale)"))?;
        if !(1..=MAX_PRECISION).contains(&precision) {
            return Err(Error::at(
                self.since(start),
                format!("a decimal's precision must be from 1 to {MAX_PRECISION}"),
            ));
        }
        if scale > precision {
            return Err(Error::at(self.since(start), "a decimal's scale cannot be more than its precision"));
        }
        Ok(TypeName::Scalar(SqlType::Decimal { precision: precision as u32, scale: scale as u32 }))
    }
}
