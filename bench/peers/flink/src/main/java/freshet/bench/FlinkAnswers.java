package freshet.bench;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.StringJoiner;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;

/** Prints what Flink SQL's streaming operators answer to many queries on one small stream. */
public final class FlinkAnswers {
  /** Each query takes threads and network buffers while its job runs. */
  private static final int QUERIES_IN_A_JOB = 50;

  private FlinkAnswers() {}

  /**
   * Takes a file with a row of the stream {@code s} on each line, as {@code t,k,g,v}, and a file
   * with a query on each line. Prints each result after its query's number, with bars between.
   */
  public static void main(String[] arguments) throws Exception {
    if (arguments.length != 2) {
      throw new IllegalArgumentException("usage: FlinkAnswers ROWS QUERIES");
    }
    List<Row> rows = readRows(Path.of(arguments[0]));
    List<String> queries = Files.readAllLines(Path.of(arguments[1]));
    for (int first = 0; first < queries.size(); first += QUERIES_IN_A_JOB) {
      StreamExecutionEnvironment job =
          StreamExecutionEnvironment.createLocalEnvironment(1, local());
      StreamTableEnvironment tables = withStream(job, rows);
      for (int next = first; next < Math.min(first + QUERIES_IN_A_JOB, queries.size()); next++) {
        int number = next;
        tables
            .toDataStream(tables.sqlQuery(queries.get(number)))
            .map(row -> line(number, row))
            .print();
      }
      job.execute();
    }
  }

  private static Configuration local() {
    Configuration settings = new Configuration();
    for (String address :
        List.of(
            "rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host")) {
      settings.setString(address, "127.0.0.1");
    }
    return settings;
  }

  private static List<Row> readRows(Path file) throws IOException {
    List<Row> rows = new ArrayList<>();
    for (String line : Files.readAllLines(file)) {
      rows.add(
          Row.of(
              Arrays.stream(line.split(","))
                  .map(cell -> cell.equals("NULL") ? null : Long.valueOf(cell))
                  .toArray()));
    }
    return rows;
  }

  private static StreamTableEnvironment withStream(StreamExecutionEnvironment job, List<Row> rows) {
    String[] names = {"t", "k", "g", "v"};
    DataStream<Row> stream =
        job.fromData(rows, Types.ROW_NAMED(names, Types.LONG, Types.LONG, Types.LONG, Types.LONG));
    Schema times =
        Schema.newBuilder()
            .columnByExpression("ROWTIME", "TO_TIMESTAMP_LTZ(t, 3)")
            .watermark("ROWTIME", "ROWTIME - INTERVAL '1' SECOND")
            .build();
    StreamTableEnvironment tables = StreamTableEnvironment.create(job);
    tables.createTemporaryView("s", stream, times);
    return tables;
  }

  private static String line(int query, Row row) {
    StringJoiner line = new StringJoiner("|").add(Integer.toString(query));
    for (int column = 0; column < row.getArity(); column++) {
      line.add(Objects.toString(row.getField(column), ""));
    }
    return line.toString();
  }
}
