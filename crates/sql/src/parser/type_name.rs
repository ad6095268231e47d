//! Types and column definitions.

use freshet_types::SqlType;

use super::Parser;
use crate::{ColumnDef, ColumnRole, Error, Result, SCALAR_TYPES, TypeName};

/// Far beyond any real schema, and small enough that one value stays cheap.
const MAX_PRECISION: u64 = 10_000;

pub(super) fn column_def(parser: &mut Parser) -> Result<ColumnDef> {
    let name = parser.name()?;
    let ty = type_name(parser)?;
    let role = if parser.eat("KEY") {
        ColumnRole::Key
    } else if parser.eat_phrase("PRIMARY KEY")? {
        ColumnRole::PrimaryKey
    } else if parser.eat("HEADERS") {
        ColumnRole::AllHeaders
    } else if parser.eat("HEADER") {
        ColumnRole::Header(parser.parenthesized(Parser::string)?)
    } else {
        ColumnRole::Value
    };
    Ok(ColumnDef { name, ty, role })
}

pub(super) fn type_name(parser: &mut Parser) -> Result<TypeName> {
    parser.nested(|parser| {
        let mut ty = base_type(parser)?;
        if parser.skip("ARRAY") {
            ty = TypeName::Array(Box::new(ty));
        }
        Ok(ty)
    })
}

fn base_type(parser: &mut Parser) -> Result<TypeName> {
    if let Some((_, ty)) = SCALAR_TYPES.into_iter().find(|(name, _)| parser.skip(name)) {
        // Old versions of ksqlDB printed strings as VARCHAR(STRING), and it still reads that and VARCHAR(10).
        if ty == SqlType::String && parser.spelling(0) == "(" {
            parser.parenthesized(|parser| if parser.eat("STRING") { Ok(0) } else { parser.whole_number() })?;
        }
        skip_standard_suffix(parser, &ty)?;
        return Ok(TypeName::Scalar(ty));
    }
    if matches!((parser.spelling(0), parser.spelling(1)), ("CHAR" | "CHARACTER", "(" | "VARYING")) {
        parser.advance();
        parser.skip("VARYING");
        if parser.spelling(0) == "(" {
            parser.parenthesized(Parser::whole_number)?;
        }
        return Ok(TypeName::Scalar(SqlType::String));
    }
    if matches!((parser.spelling(0), parser.spelling(1)), ("DECIMAL", _) | ("NUMERIC", "(")) {
        return decimal_type(parser);
    }
    if parser.skip("ARRAY") {
        parser.expect("<")?;
        let element = type_name(parser)?;
        parser.expect(">")?;
        return Ok(TypeName::Array(Box::new(element)));
    }
    if parser.skip("MAP") {
        parser.expect("<")?;
        let key = type_name(parser)?;
        parser.expect(",")?;
        let value = type_name(parser)?;
        parser.expect(">")?;
        return Ok(TypeName::Map(Box::new(key), Box::new(value)));
    }
    if parser.skip("STRUCT") {
        if parser.skip("<>") {
            return Ok(TypeName::Struct(Vec::new()));
        }
        parser.expect("<")?;
        return Ok(TypeName::Struct(parser.list_until(">", |parser| Ok((parser.name()?, type_name(parser)?)))?));
    }
    if parser.is_name(0) { parser.name().map(TypeName::Custom) } else { Err(parser.missing("a type")) }
}

/// Takes the rest of `DOUBLE PRECISION` and of `TIMESTAMP(3) WITHOUT TIME ZONE`.
fn skip_standard_suffix(parser: &mut Parser, ty: &SqlType) -> Result<()> {
    if *ty == SqlType::Double {
        parser.skip("PRECISION");
    }
    if !matches!(ty, SqlType::Time | SqlType::Timestamp) {
        return Ok(());
    }
    if parser.spelling(0) == "(" {
        parser.parenthesized(Parser::whole_number)?;
    }
    if matches!((parser.spelling(0), parser.spelling(1)), ("WITH" | "WITHOUT", "TIME")) {
        parser.advance();
        parser.eat_phrase("TIME ZONE")?;
    }
    Ok(())
}

fn decimal_type(parser: &mut Parser) -> Result<TypeName> {
    let start = parser.span();
    parser.advance();
    let parameters = parser.parenthesized(|parser| {
        let precision = parser.whole_number()?;
        parser.expect(",")?;
        Ok((precision, parser.whole_number()?))
    });
    let (precision, scale) = parameters.map_err(|error| error.hint("write DECIMAL(precision, scale)"))?;
    if !(1..=MAX_PRECISION).contains(&precision) {
        return Err(Error::at(parser.since(start), format!("a decimal's precision must be from 1 to {MAX_PRECISION}")));
    }
    if scale > precision {
        return Err(Error::at(parser.since(start), "a decimal's scale cannot be more than its precision"));
    }
    Ok(TypeName::Scalar(SqlType::Decimal { precision: precision as u32, scale: scale as u32 }))
}
