package freshet.standin;

import java.util.LinkedHashMap;
import java.util.Map;

/** Columns by name, in order. A struct is a map too. */
final class Row extends LinkedHashMap<String, Object> {
  private static final long serialVersionUID = 1;

  /** Takes names and values in turn. */
  static Row of(Object... parts) {
    return new Row().with(parts);
  }

  /** A copy with further columns, or other values. */
  Row with(Object... parts) {
    Row row = new Row();
    row.putAll(this);
    for (int at = 0; at < parts.length; at += 2) {
      row.put((String) parts[at], parts[at + 1]);
    }
    return row;
  }

  Row only(String... names) {
    Row row = new Row();
    for (String name : names) {
      row.put(name, get(name));
    }
    return row;
  }

  Row aliased(String alias) {
    Row row = new Row();
    forEach((name, value) -> row.put(alias + "_" + name, value));
    return row;
  }

  String text(String name) {
    return (String) get(name);
  }

  /** A column that is not there yet counts as 0. */
  long number(String name) {
    return ((Number) getOrDefault(name, 0L)).longValue();
  }

  Row struct(String name) {
    Row row = new Row();
    if (get(name) instanceof Map<?, ?> fields) {
      fields.forEach((field, value) -> row.put((String) field, value));
    }
    return row;
  }
}
