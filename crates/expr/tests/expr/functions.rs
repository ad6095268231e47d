//! Edges of each family. The examples, and what holds for every function, are tested in `registry`.

use crate::harness::check;

#[test]
fn overloads() {
    check(
        "SQRT(2.25) ==> 1.5
        IFNULL(no_int, 3000000000) ==> 3000000000
        COALESCE(seven, 'a') ==> refused: does not accept (INTEGER, STRING)
        GREATEST(seven, 3000000000) ==> refused: ambiguous
        GREATEST(seven, 7.5, 1e0) ==> 7.5
        GREATEST(FROM_DAYS(0), '1970-01-03') ==> FROM_DAYS(2)
        LEAST(100.5, 0.25) ==> type: DECIMAL(5, 2)
        SUBSTRNG(word, 1) ==> refused: did you mean SUBSTRING?
        LEN(word, 1) ==> refused: use LEN(text STRING) or LEN(bytes BYTES)
        1 + SUM(seven) ==> refused: aggregate function
        EXPLODE(empty) ==> refused: table function",
    );
}

#[test]
fn conditionals() {
    check(
        "COALESCE(no_int, NULL) ==> NULL
        NULLIF(seven, no_int) ==> 7
        GREATEST(no_int, no_int) ==> NULL
        ELT(0, 'a') ==> NULL
        ELT(-2147483648, 'a') ==> NULL
        FIELD(no_text, no_text) ==> 0",
    );
}

#[test]
fn numbers() {
    check(
        "ABS(-2147483648) ==> fails: range of INTEGER
        SIGN(-0.001) ==> -1
        CEIL(-0.5) ==> 0.0
        CEIL(0.001) ==> 1.000
        FLOOR(-0.001) ==> -1.000
        FLOOR(-100000000000000000000.5) ==> -100000000000000000001.0
        ROUND(0.49999999999999994e0) ==> 0
        ROUND(-0.5e0) ==> 0
        ROUND(1e99) ==> fails: range of BIGINT
        ROUND(1.005e0, 2) ==> 1.01
        ROUND(-1.25, 1) ==> -1.20
        ROUND(1250, -2) ==> 1300
        ROUND(12.34, -2147483648) ==> 0.00
        ROUND(12.34, 2147483647) ==> 12.34
        TRUNC(-1299, -2) ==> -1200
        TRUNC(-1.9e0) ==> -1
        LN(0) ==> CAST('-Infinity' AS DOUBLE)
        LOG(1, 5) ==> CAST('NaN' AS DOUBLE)
        ROUND(GEO_DISTANCE(0, 0, 0, 180, 'miles')) ==> 12438
        GEO_DISTANCE(91, 0, 0, 0) ==> fails: latitude",
    );
}

#[test]
fn strings() {
    check(
        r"LEN('😀') ==> 1
        SUBSTRING(word, 3, 3) ==> 'åbæ'
        SUBSTRING('😀a', 2) ==> 'a'
        SUBSTRING(word, -99, 2) ==> 'bl'
        SUBSTRING(word, 99) ==> ''
        SUBSTRING(word, 2, -1) ==> ''
        INSTR(word, 'b', 2) ==> 4
        INSTR('aaa', 'aa', 1, 2) ==> 2
        INSTR(word, 'b', -4) ==> 1
        INSTR(no_text, 'a') ==> 0
        LPAD(word, 8, 'øx') ==> 'øxblåbær'
        RPAD(word, 3, 'x') ==> 'blå'
        LPAD(word, 9, '') ==> NULL
        RPAD(word, 2147483647, 'x') ==> fails: larger than 16 MB
        REPLACE('ab', '', '-') ==> '-a-b-'
        REPLACE(LPAD('', 5000, 'a'), 'a', LPAD('', 5000, 'b')) ==> fails: larger than 16 MB
        SPLIT('åb', '') ==> ARRAY['å', 'b']
        SPLIT('', comma) ==> ARRAY['']
        SPLIT(TO_BYTES('0102', 'hex'), TO_BYTES('', 'hex')) ==> ARRAY[TO_BYTES('01', 'hex'), TO_BYTES('02', 'hex')]
        SPLIT_TO_MAP('a=1,b,a=2', comma, '=') ==> MAP('a' := '2')
        SPLIT_TO_MAP('a=1', '', '=') ==> NULL
        CONCAT_WS(comma, '', no_text, 'a') ==> ',a'
        CONCAT_WS(no_text, 'a') ==> NULL
        INITCAP('øst ÆRE') ==> 'Øst Ære'
        LCASE('ΟΔΟΣ') ==> 'οδος'
        CHR('\ud83d\ude00') ==> '😀'
        CHR(55357) ==> NULL
        MASK('Ås 1😀') ==> 'Xx-n-'
        MASK_RIGHT(word, 99) ==> 'xxxxxx'
        MASK_LEFT(word, -1) ==> fails: negative
        UUID(TO_BYTES('000102030405060708090a0b0c0d0e0f', 'hex')) ==> '00010203-0405-0607-0809-0a0b0c0d0e0f'",
    );
}

#[test]
fn bytes() {
    check(
        "FROM_BYTES(TO_BYTES(word, 'ascii'), 'utf8') ==> 'bl?b?r'
        FROM_BYTES(TO_BYTES('ff41', 'hex'), 'utf8') ==> '\u{fffd}A'
        FROM_BYTES(TO_BYTES('w6U', 'base64'), 'utf8') ==> 'å'
        TO_BYTES('abc', 'hex') ==> fails: pairs of hex digits
        TO_BYTES(word, 'latin1') ==> fails: hex, utf8
        ENCODE('0xa41', 'hex', 'hex') ==> '0a41'
        ENCODE('', 'base64', 'hex') ==> ''
        INT_FROM_BYTES(TO_BYTES('ffffffff', 'hex')) ==> -1
        INT_FROM_BYTES(TO_BYTES('ff', 'hex')) ==> fails: 4 bytes",
    );
}

#[test]
fn regular_expressions_are_javas() {
    check(
        r"REGEXP_EXTRACT('\w+', word) ==> 'bl'
        REGEXP_EXTRACT('(?U)\w+', word) ==> 'blåbær'
        REGEXP_EXTRACT('(?i)\p{Alpha}\p{IsLatin}[^\d\s]', 'BLÅ') ==> 'BLÅ'
        REGEXP_EXTRACT('(?<=\$)(\d)\1', '12 $33') ==> '33'
        REGEXP_EXTRACT('\Qa.\E\<', 'ab< a.<') ==> 'a.<'
        REGEXP_EXTRACT('(?:[\w-]+)$', 'a b-c' + CHR(10)) ==> 'b-c'
        REGEXP_EXTRACT('[\w-.]+', 'a-b.c d') ==> 'a-b.c'
        REGEXP_EXTRACT('a.*', 'ab' + CHR(13)) ==> 'ab'
        REGEXP_EXTRACT('(a)|b', 'b', 1) ==> NULL
        REGEXP_EXTRACT('a', 'a', 1) ==> NULL
        REGEXP_EXTRACT('(', word) ==> fails: not a regular expression
        REGEXP_EXTRACT('(a+)+\1b', LPAD('', 60, 'a')) ==> fails: gave up
        REGEXP_EXTRACT_ALL(comma, '') ==> ARRAY[]
        REGEXP_REPLACE('baac', 'a*', '-') ==> '-b--c-'
        REGEXP_REPLACE(word, '(?<v>[åæ])', '${v}$10\$') ==> 'blåå0$bææ0$r'
        REGEXP_REPLACE(word, 'b', '$') ==> fails: replacement
        REGEXP_SPLIT_TO_ARRAY('åb', '') ==> ARRAY['å', 'b']
        REGEXP_SPLIT_TO_ARRAY(',a,', comma) ==> ARRAY['', 'a', '']",
    );
}

#[test]
fn arrays_and_maps() {
    check(
        "ARRAY_CONCAT(no_ints, empty) ==> ARRAY[]
        ARRAY_CONCAT(no_ints, no_ints) ==> NULL
        ARRAY_CONTAINS(no_ints, 1) ==> FALSE
        ARRAY_CONTAINS(ARRAY[1, NULL], NULL) ==> TRUE
        ARRAY_DISTINCT(ARRAY[MAP('a' := 1, 'b' := 2), MAP('b' := 2, 'a' := 1), NULL, NULL]) ==> ARRAY[MAP('a' := 1, 'b' := 2), NULL]
        ARRAY_EXCEPT(ARRAY[1, NULL], empty) ==> ARRAY[1, NULL]
        ARRAY_INTERSECT(empty, ARRAY[1]) ==> ARRAY[]
        ARRAY_MAX(empty) ==> NULL
        ARRAY_MAX(ARRAY[empty]) ==> refused: does not accept
        ARRAY_JOIN(ARRAY[1e0, 1e7], NULL) ==> '1.01.0E7'
        ARRAY_REMOVE(ARRAY[1, NULL], NULL) ==> ARRAY[1]
        ARRAY_SORT(ARRAY['å', NULL, 'Z', 'a']) ==> ARRAY['Z', 'a', 'å', NULL]
        SLICE(ARRAY[1, 2, 3], 2, NULL) ==> ARRAY[2, 3]
        SLICE(ARRAY[1, 2, 3], 2, 4) ==> NULL
        GENERATE_SERIES(2, 0) ==> ARRAY[2, 1, 0]
        GENERATE_SERIES(2147483646, 2147483647, 5) ==> ARRAY[2147483646]
        GENERATE_SERIES(0, 5, -1) ==> fails: do not lead
        GENERATE_SERIES(-9223372036854775808, 9223372036854775807) ==> fails: larger than 16 MB
        AS_MAP(ARRAY['a', 'a', 'b'], ARRAY[1, 2]) ==> MAP('a' := 2)
        MAP_UNION(NULL, MAP('a' := no_int)) ==> MAP('a' := NULL)",
    );
}

#[test]
fn lambdas() {
    check(
        "TRANSFORM(ARRAY[1, 2], x => REDUCE(ARRAY[10, 20], seven, (s, y) => s + x * y)) ==> ARRAY[37, 67]
        TRANSFORM(ARRAY[1], x => TRANSFORM(ARRAY['a'], x => x)) ==> ARRAY[ARRAY['a']]
        TRANSFORM(ARRAY[1, NULL], x => x + 1) ==> ARRAY[2, NULL]
        TRANSFORM(MAP('a' := 1, 'b' := 2), (k, v) => 'c', (k, v) => v) ==> fails: same key
        FILTER(ARRAY[1, NULL], x => x > 0) ==> ARRAY[1]
        FILTER(empty, x => x) ==> refused: expected the lambda to give BOOLEAN
        FILTER(empty, (x, y) => TRUE) ==> refused: a lambda of 2
        REDUCE(no_ints, 5, (s, x) => s + x) ==> 5
        REDUCE(ARRAY[1], no_int, (s, x) => x) ==> NULL
        TRANSFORM(GENERATE_SERIES(1, 1000), x => GENERATE_SERIES(x, 600000)) ==> fails: larger than",
    );
}

#[test]
fn json() {
    check(
        r#"EXTRACTJSONFIELD('{"a.b": {"c": [1.50, "\u00e5\n"]}}', '$["a.b"].c[0]') ==> '1.50'
        EXTRACTJSONFIELD('{"\u00e5": "\u00e6"}', '$.å') ==> 'æ'
        EXTRACTJSONFIELD('{"a": { "b" : "x \" y" }}', '$.a') ==> '{"b":"x \" y"}'
        EXTRACTJSONFIELD('{"a": null}', '$.a') ==> NULL
        EXTRACTJSONFIELD('{"a": 1}', '$.a.b') ==> NULL
        EXTRACTJSONFIELD('{"a": 1', '$.a') ==> fails: not JSON
        EXTRACTJSONFIELD('{}', 'a') ==> fails: JSON path
        IS_JSON_STRING(no_text) OR IS_JSON_STRING('') OR IS_JSON_STRING('1 2') ==> FALSE
        JSON_ARRAY_LENGTH(LPAD('', 99999, '[') + LPAD('', 99999, ']')) ==> 1
        JSON_ARRAY_LENGTH('{}') ==> NULL
        JSON_ARRAY_CONTAINS('["7", [7]]', seven) ==> FALSE
        JSON_ARRAY_CONTAINS('[null]', NULL) AND JSON_ARRAY_CONTAINS('[1.50]', 1.5) ==> TRUE
        JSON_CONCAT('{"a": 1}', '[]', ' null') ==> '[{"a":1},null]'
        JSON_CONCAT('1', no_text) ==> NULL
        JSON_KEYS('{"a": 1, "a": 2}') ==> ARRAY['a']
        JSON_ITEMS('["a"]') ==> ARRAY['"a"']
        TO_JSON_STRING(NULL) ==> 'null'
        TO_JSON_STRING(MAP(1 := 'å"' + CHR(1))) ==> '{"1":"å\"\u0001"}'
        TO_JSON_STRING(ARRAY[CAST('NaN' AS DOUBLE), 1]) ==> '["NaN",1.0]'"#,
    );
}

#[test]
fn urls() {
    check(
        "URL_ENCODE_PARAM('å~*') ==> '%C3%A5%7E*'
        URL_DECODE_PARAM('%c3%a5%FF') ==> 'å\u{fffd}'
        URL_DECODE_PARAM('5%') ==> fails: URL-encoded
        URL_EXTRACT_HOST('http://[::1]:80/') ==> '[::1]'
        URL_EXTRACT_HOST('example.com/a') ==> NULL
        URL_EXTRACT_HOST('http://a b/') ==> fails: not a URL
        URL_EXTRACT_PORT('http://a:99999999999') ==> NULL
        URL_EXTRACT_PATH('') ==> ''
        URL_EXTRACT_PATH('mailto:ada@example.com') ==> NULL
        URL_EXTRACT_PROTOCOL('/a:b') ==> NULL
        URL_EXTRACT_PARAMETER('/?a%20b=c%26d+e&f', 'a b') ==> 'c&d+e'
        URL_EXTRACT_PARAMETER('/?a=1&f', 'f') ==> NULL",
    );
}

#[test]
fn times_are_written_as_in_java() {
    check(
        "FORMAT_TIMESTAMP('2024-12-29T00:05:09.120', 'G yy YYYY w W D QQQ MMMM EEE e F') ==> 'AD 24 2025 1 5 364 Q4 December Sun 1 5'
        FORMAT_TIMESTAMP('2024-12-29T00:05:09.120', 'h K k a S SSSSSS A ppH') ==> '12 0 24 AM 1 120000 309120  0'
        FORMAT_TIMESTAMP('2024', 'X XX XXX x Z ZZZZ O VV', 'Asia/Kolkata') ==> '+0530 +0530 +05:30 +0530 +0530 GMT+05:30 GMT+5:30 Asia/Kolkata'
        FORMAT_TIMESTAMP('2024', 'X xxx Z O z', 'UTC') ==> 'Z +00:00 +0000 GMT UTC'
        FORMAT_TIMESTAMP('2024-07', 'zzzz', 'America/New_York') ==> 'Eastern Daylight Time'
        FORMAT_TIMESTAMP('2024', 'H ''o''''clock'' 年''''') ==> '0 o''clock 年'''
        FORMAT_TIMESTAMP('2024', 'yyyy-MM-ddTHH') ==> fails: plain text goes in quotes
        FORMAT_TIMESTAMP('2024', 'H', 'Mars/Olympus') ==> fails: not a time zone
        FORMAT_DATE('2024', 'yyyy[ HH]') ==> '2024'
        FORMAT_DATE('2024', 'HH') ==> fails: a DATE lacks
        TIMESTAMPTOSTRING(-1, 'yyyy ss.SSS') ==> '1969 59.999'
        TIMESTAMPTOSTRING(9223372036854775807, 'yyyy') ==> fails: too far",
    );
}

#[test]
fn times_are_read_as_in_java() {
    check(
        "PARSE_TIMESTAMP('20240701120005123', 'yyyyMMddHHmmssSSS') ==> '2024-07-01T12:00:05.123'
        PARSE_TIMESTAMP('1 jul 24 12:30 am -0130', 'd MMM yy hh:mm a Z') ==> '2024-07-01T02:00'
        PARSE_TIMESTAMP('2024-07-01 12 PST', 'yyyy-MM-dd HH z') ==> '2024-07-01T19:00'
        PARSE_TIMESTAMP('2024-03-31 02:30', 'yyyy-MM-dd HH:mm', 'Europe/Oslo') ==> '2024-03-31T01:30'
        PARSE_TIMESTAMP('2024-10-27 02:30', 'yyyy-MM-dd HH:mm', 'Europe/Oslo') ==> '2024-10-27T00:30'
        PARSE_TIMESTAMP('2024-07-01 12', 'yyyy-MM-dd HH', 'US/Pacific') ==> '2024-07-01T19:00'
        PARSE_TIMESTAMP('2024-07-01 12', 'yyyy-MM-dd HH', 'localtime') ==> fails: not a time zone
        PARSE_TIMESTAMP('2024 05', 'yyyy[-MM][ HH]') ==> '2024-01-01T05:00'
        PARSE_TIMESTAMP('2024-060 24:00', 'yyyy-DDD HH:mm') ==> '2024-03-01'
        PARSE_TIMESTAMP('2024 ', 'yyyy') ==> fails: not a time in the pattern
        PARSE_DATE('2023-02-31', 'yyyy-MM-dd') ==> fails: not a time
        PARSE_DATE('2023-13-01', 'yyyy-MM-dd') ==> fails: not a time
        PARSE_DATE('Tue 2024-07-01', 'EEE yyyy-MM-dd') ==> fails: not a time
        PARSE_DATE('2025 1 Sun', 'YYYY w EEE') ==> '2024-12-29'
        PARSE_DATE('12', 'HH') ==> fails: a DATE lacks
        PARSE_TIME('', 'HH') ==> fails: not a time
        CONVERT_TZ('2024', 'GMT+2', '-01:00') ==> '2023-12-31T21:00'
        DATEADD(HOURS, 23, '2024') ==> '2024'
        TIMESUB(DAYS, -2147483648, '10:00') ==> '10:00'
        TIMESTAMPADD(DAYS, 7, '9999-12-31') ==> fails: too far",
    );
}
