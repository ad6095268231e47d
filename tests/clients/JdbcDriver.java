import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Time;
import java.sql.Timestamp;
import java.sql.Types;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.TimeZone;

/** The JDBC driver against the Postgres protocol, on a server with the tests' shop. */
public final class JdbcDriver {
  /** From the sixth run of a statement on, the driver names it and asks for binary results. */
  private static final int RUNS = 7;

  private JdbcDriver() {}

  /** The argument is the server's URL. */
  public static void main(String[] arguments) throws SQLException {
    TimeZone.setDefault(TimeZone.getTimeZone("America/Lima"));
    try (Connection reader = DriverManager.getConnection(arguments[0], "ann", "");
        Connection writer = DriverManager.getConnection(arguments[0], "ann", "")) {
      pullsByKey(reader);
      roundTrips(writer);
      follows(reader, writer);
      listsTablesAndColumns(writer.getMetaData());
    }
  }

  private static void pullsByKey(Connection connection) throws SQLException {
    PreparedStatement pull = connection.prepareStatement("SELECT cents FROM latest WHERE item = ?");
    for (int run = 0; run < RUNS; run++) {
      pull.setString(1, run % 2 == 0 ? "tea" : "it's");
      checkNext(pull.executeQuery(), run % 2 == 0 ? 250 : 1);
    }
  }

  private static void roundTrips(Connection connection) throws SQLException {
    Object[] row = {
      1,
      true,
      -7,
      1L << 62,
      0.1,
      new BigDecimal("-12345678901234567890.1200"),
      "it's \\ ${x} -- \"quoted\"\n",
      new byte[] {0, -1, 39},
      Date.valueOf("1969-12-31"),
      Time.valueOf("23:59:59"),
      Timestamp.valueOf("2026-03-02 09:10:00.25"),
      new String[] {"a,b", null, "NULL", ""},
      "{\"k\":1}",
      "{\"city\":\"Oslo\",\"zip\":null}"
    };
    Object[] nulls = Arrays.copyOf(new Object[] {2}, row.length);
    String places = "?" + ", ?".repeat(row.length - 1);
    PreparedStatement insert =
        connection.prepareStatement("INSERT INTO everything VALUES (" + places + ")");
    for (Object[] values : new Object[][] {row, nulls}) {
      for (int column = 0; column < values.length; column++) {
        insert.setObject(column + 1, values[column]);
      }
      insert.addBatch();
    }
    check(new int[] {1, 1}, insert.executeBatch());
    PreparedStatement select = connection.prepareStatement("SELECT * FROM everything");
    for (int run = 0; run < RUNS; run++) {
      ResultSet rows = select.executeQuery();
      checkNext(rows, row);
      checkNext(rows, nulls);
    }
  }

  private static void follows(Connection reader, Connection writer) throws SQLException {
    reader.setAutoCommit(false);
    reader.createStatement().execute("SET 'auto.offset.reset' = 'earliest'");
    PreparedStatement push =
        reader.prepareStatement("SELECT * FROM prices WHERE item = ? EMIT CHANGES");
    push.setString(1, "tea");
    push.setFetchSize(1);
    ResultSet changes = push.executeQuery();
    checkNext(changes, "tea", 250, false);
    check(1, writer.createStatement().executeUpdate("DELETE FROM prices WHERE item = 'tea'"));
    checkNext(changes, "tea", null, true);
    reader.commit();
  }

  private static void listsTablesAndColumns(DatabaseMetaData catalog) throws SQLException {
    check(List.of("freshet"), column(catalog.getCatalogs(), "TABLE_CAT"));
    check(true, column(catalog.getSchemas(), "TABLE_SCHEM").contains("public"));
    ResultSet tables = catalog.getTables(null, "public", "%", new String[] {"TABLE"});
    check(List.of("everything", "latest", "prices"), column(tables, "TABLE_NAME"));
    ResultSet prices = catalog.getColumns(null, null, "prices", "%");
    check(List.of("item", "cents"), column(prices, "COLUMN_NAME"));
    ResultSet columns = catalog.getColumns(null, "public", "everything", "_");
    List<Integer> types = new ArrayList<>();
    while (columns.next()) {
      types.add(columns.getInt("DATA_TYPE"));
      if (columns.getString("COLUMN_NAME").equals("n")) {
        check(30, columns.getInt("COLUMN_SIZE"));
        check(4, columns.getInt("DECIMAL_DIGITS"));
      }
    }
    check(List.of(Types.BIT, Types.INTEGER, Types.BIGINT, Types.DOUBLE), types.subList(0, 4));
    check(List.of(Types.TIME, Types.ARRAY, Types.OTHER, Types.OTHER), types.subList(7, 11));
    check(List.of(), column(catalog.getPrimaryKeys(null, "public", "everything"), "COLUMN_NAME"));
  }

  private static List<String> column(ResultSet rows, String name) throws SQLException {
    List<String> values = new ArrayList<>();
    while (rows.next()) {
      values.add(rows.getString(name));
    }
    return values;
  }

  private static void checkNext(ResultSet rows, Object... expected) throws SQLException {
    check(true, rows.next());
    for (int column = 0; column < expected.length; column++) {
      Object value = rows.getObject(column + 1);
      if (value instanceof java.sql.Array array) {
        value = array.getArray();
      } else if (value instanceof org.postgresql.util.PGobject json) {
        value = json.getValue();
      }
      check(expected[column], value);
    }
  }

  private static void check(Object expected, Object found) {
    if (!Objects.deepEquals(expected, found)) {
      throw new AssertionError(Arrays.deepToString(new Object[] {expected, found}));
    }
  }
}
