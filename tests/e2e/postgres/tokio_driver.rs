//! `tokio-postgres`, which gives no parameter a type, and sends and reads every value in binary.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::BytesMut;
use futures_util::{SinkExt, StreamExt};
use tokio::task::block_in_place;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, NoTls};

use super::Front;
use crate::harness::{assert_contains, wait_until};

type Outcome<T> = Result<T, Box<dyn std::error::Error + Sync + Send>>;

/// A value of a type for which the driver would need another crate.
#[derive(Clone, Debug, PartialEq)]
struct Raw(Vec<u8>);

impl ToSql for Raw {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Outcome<IsNull> {
        out.extend_from_slice(&self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Raw {
    fn from_sql(_: &Type, bytes: &[u8]) -> Outcome<Raw> {
        Ok(Raw(bytes.to_vec()))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

async fn connect(front: &Front) -> Client {
    let (client, connection) = tokio_postgres::connect(&front.url(), NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// The harness blocks, so the driver's connections run on other threads.
fn on_shop(test: impl AsyncFnOnce(&Front)) {
    let front = Front::with_shop(&[]);
    tokio::runtime::Runtime::new().unwrap().block_on(test(&front));
}

#[test]
fn tokio_postgres_pulls_by_key_and_round_trips_every_type() {
    on_shop(async |front| {
        let client = connect(front).await;
        let pull = client.prepare("SELECT cents FROM latest WHERE item = $1").await.unwrap();
        for (item, cents) in [("tea", Some(250)), ("it's", Some(1)), ("' OR ''='", None)] {
            assert_eq!(client.query_opt(&pull, &[&item]).await.unwrap().map(|row| row.get::<_, i32>(0)), cents);
        }

        let places = Vec::from_iter((1..=14).map(|number| format!("${number}"))).join(", ");
        let insert = client.prepare(&format!("INSERT INTO everything VALUES ({places})")).await.unwrap();
        let types = Vec::from_iter(insert.params().iter().map(Type::name)).join(" ");
        assert_eq!(types, "int4 bool int4 int8 float8 numeric text bytea date time timestamptz _text jsonb jsonb");
        let (time, texts) = (UNIX_EPOCH + Duration::from_millis(1_772_442_600_250), vec![Some("a"), None]);
        // -12345.6700, 1999-12-31, 00:00:01, and two objects.
        let [number, day, second, map, object] = [
            &b"\0\x03\0\x01\x40\0\0\x04\0\x01\x09\x29\x1A\x2C"[..],
            &(-1i32).to_be_bytes(),
            &1_000_000i64.to_be_bytes(),
            b"\x01{\"k\":1}",
            b"\x01{\"city\":\"Oslo\",\"zip\":null}",
        ]
        .map(|bytes| Raw(bytes.to_vec()));
        let values: [&(dyn ToSql + Sync); 14] = [
            &1,
            &true,
            &-7,
            &i64::MIN,
            &f64::INFINITY,
            &number,
            &"é'",
            &&b"\0\xFF"[..],
            &day,
            &second,
            &time,
            &texts,
            &map,
            &object,
        ];
        client.execute(&insert, &values).await.unwrap();
        client.execute_raw(&insert, vec![None::<Raw>; 14]).await.unwrap();

        let rows = client.query("SELECT * FROM everything", &[]).await.unwrap();
        let row = &rows[0];
        assert_eq!((row.get("b"), row.get("i"), row.get("l"), row.get("d")), (true, -7, i64::MIN, f64::INFINITY));
        assert_eq!((row.get("s"), row.get("y"), row.get::<_, SystemTime>("ts")), ("é'", &b"\0\xFF"[..], time));
        assert_eq!(row.get::<_, Vec<Option<&str>>>("a"), texts);
        assert_eq!(["n", "day", "t", "m", "r"].map(|name| row.get::<_, Raw>(name)), [number, day, second, map, object]);
        assert!((0..14).all(|column| rows[1].get::<_, Option<Raw>>(column).is_none()));
    });
}

#[test]
fn a_parameter_takes_its_type_from_where_it_stands() {
    on_shop(async |front| {
        let client = connect(front).await;
        for (query, expected) in [
            ("SELECT $1 AS x FROM everything WHERE $2 < ts AND r->zip <> $3 LIMIT $4", "text timestamptz int4 int8"),
            (
                "SELECT id FROM everything WHERE d NOT BETWEEN $1 AND $2 AND \"l\" IN ($3, $4)",
                "float8 float8 int8 int8",
            ),
            ("SELECT CAST($1 AS DATE) AS x, $2::int4[] AS y FROM everything", "date _int4"),
            ("SELECT s FROM everything GROUP BY s HAVING COUNT(*) > $1 AND LEN(s) < LEN($2)", "int8 text"),
            ("INSERT INTO everything (day, r) VALUES ($2, STRUCT(zip := $1))", "int4 date"),
        ] {
            let prepared = client.prepare(query).await.unwrap_or_else(|error| panic!("{query}: {error:?}"));
            assert_eq!(Vec::from_iter(prepared.params().iter().map(Type::name)).join(" "), expected, "{query}");
        }
        client.batch_execute("DEFINE x = 'defined'").await.unwrap();
        let row = client
            .query_one("SELECT $1 AS text, 1-$2::int8 AS n FROM latest LIMIT 1", &[&"${x}", &-2i64])
            .await
            .unwrap();
        assert_eq!((row.get(0), row.get(1)), ("${x}", 3i64));
    });
}

#[test]
fn tokio_postgres_follows_a_push_query_through_a_portal_and_copy_and_cancels_it() {
    on_shop(async |front| {
        let (mut reader, writer) = (connect(front).await, connect(front).await);
        reader.batch_execute("SET 'auto.offset.reset' = 'earliest'").await.unwrap();
        let transaction = reader.transaction().await.unwrap();
        let portal = transaction.bind("SELECT * FROM prices WHERE item = $1 EMIT CHANGES", &[&"tea"]).await.unwrap();
        let next = async || {
            let rows = transaction.query_portal(&portal, 1).await.unwrap();
            (rows[0].get::<_, Option<i32>>("cents"), rows[0].get::<_, bool>("_deleted"))
        };
        assert_eq!(next().await, (Some(250), false));
        writer.execute("DELETE FROM prices WHERE item = $1", &[&"tea"]).await.unwrap();
        assert_eq!(next().await, (None, true));
        assert_eq!(block_in_place(|| front.server.open_queries()), 2);
        transaction.commit().await.unwrap();
        block_in_place(|| wait_until("the transaction's query stops", || front.server.open_queries() == 1));

        let mut lines =
            Box::pin(reader.copy_out("COPY (SELECT id, s FROM everything EMIT CHANGES) TO STDOUT").await.unwrap());
        let mut sink = Box::pin(writer.copy_in("COPY everything (id, s) FROM STDIN (FORMAT csv)").await.unwrap());
        sink.send(bytes::Bytes::from("1,\"a\tb\"\n")).await.unwrap();
        assert_eq!(sink.as_mut().finish().await.unwrap(), 1);
        assert_eq!(lines.next().await.unwrap().unwrap(), "1\ta\\tb\n");
        reader.cancel_token().cancel_query(NoTls).await.unwrap();
        assert_eq!(lines.next().await.unwrap().unwrap_err().code(), Some(&SqlState::QUERY_CANCELED));
        assert_eq!(reader.query("SHOW TABLES", &[]).await.unwrap()[0].get::<_, &str>("name"), "LATEST");
    });
}

#[test]
fn a_prepared_query_whose_columns_have_changed_is_refused() {
    on_shop(async |front| {
        let client = connect(front).await;
        let prepared = client.prepare("SELECT * FROM everything").await.unwrap();
        client.batch_execute("ALTER STREAM everything ADD COLUMN more INT").await.unwrap();
        let error = client.query(&prepared, &[]).await.unwrap_err();
        assert_contains(error.as_db_error().unwrap().message(), "must not change result type");
    });
}
