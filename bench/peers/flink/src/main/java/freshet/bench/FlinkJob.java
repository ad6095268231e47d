package freshet.bench;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/** Runs a file of SQL on a Flink cluster within this process, until it is killed. */
public final class FlinkJob {
  /** Flink leaves this statement to its SQL client. */
  private static final Pattern SET = Pattern.compile("SET '(.+)' = '(.+)';");

  private FlinkJob() {}

  /** Takes the file, whose last statement is an INSERT, and then settings as KEY=VALUE. */
  public static void main(String[] arguments) {
    try {
      run(arguments);
    } catch (Exception error) {
      // The cluster's threads would keep a failed process alive.
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static void run(String[] arguments) throws Exception {
    if (arguments.length == 0) {
      throw new IllegalArgumentException("usage: FlinkJob FILE [KEY=VALUE]...");
    }
    Configuration settings = tunedSettings();
    for (int index = 1; index < arguments.length; index++) {
      String[] setting = arguments[index].split("=", 2);
      settings.setString(setting[0], setting[1]);
    }
    String script = Files.readString(Path.of(arguments[0]));
    SET.matcher(script).results().forEach(set -> settings.setString(set.group(1), set.group(2)));
    TableEnvironment tables = TableEnvironment.create(settings);
    TableResult last = null;
    for (String statement : SET.matcher(script).replaceAll("").strip().split(";")) {
      last = tables.executeSql(statement);
    }
    last.await();
  }

  private static Configuration tunedSettings() {
    Configuration settings = new Configuration();
    settings.setString("execution.checkpointing.mode", "EXACTLY_ONCE");
    settings.setString("execution.checkpointing.incremental", "true");
    settings.setString("state.backend.type", "rocksdb");
    settings.setString("state.backend.rocksdb.use-bloom-filter", "true");
    // RocksDB's budget, of the size of Freshet's.
    settings.setString("taskmanager.memory.managed.size", "256 mb");
    settings.setString("table.exec.mini-batch.enabled", "true");
    settings.setString("table.exec.mini-batch.size", "50000");
    settings.setString("table.exec.rank.topn-cache-size", "200000");
    settings.setString("table.local-time-zone", "UTC");
    settings.setString("pipeline.object-reuse", "true");
    // Event-time results wait for a watermark, which by default comes only every 200 ms.
    settings.setString("pipeline.auto-watermark-interval", "50 ms");
    // A restart would be timed as if it were work.
    settings.setString("restart-strategy.type", "none");
    settings.setString("rest.address", "127.0.0.1");
    settings.setString("rest.bind-address", "127.0.0.1");
    settings.setString("jobmanager.bind-host", "127.0.0.1");
    settings.setString("taskmanager.bind-host", "127.0.0.1");
    return settings;
  }
}
