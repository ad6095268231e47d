//! Casts from and to text, the ends of the calendar, and characters beyond U+FFFF.

use crate::harness::check;

#[test]
fn a_cast_never_wraps() {
    check(
        "CAST(2147483647 + CAST(seven AS BIGINT) AS INT) ==> fails: 2147483654 is not within the range of INT
        CAST(-2147483648.9e0 AS INT) ==> -2147483648
        CAST(2147483648e0 AS INT) ==> fails: range of INT
        CAST(9223372036854775807e0 AS BIGINT) ==> fails: range of BIGINT
        CAST(-9223372036854775808e0 AS BIGINT) ==> -9223372036854775808
        CAST(CAST('NaN' AS DOUBLE) AS INT) ==> fails: NaN is not within the range of INT
        CAST(CAST('-inf' AS DOUBLE) AS BIGINT) ==> fails: -Infinity is not within
        CAST(9223372036854775807.9 AS BIGINT) ==> 9223372036854775807
        CAST(9223372036854775808.0 AS BIGINT) ==> fails: range of BIGINT
        CAST(4294967297.0 AS INT) ==> fails: range of INT
        CAST(ARRAY[1, 4294967297] AS ARRAY<INT>) ==> fails: range of INT
        CAST(CAST('1e400' AS DECIMAL(401, 0)) AS DOUBLE) ==> fails: range of DOUBLE
        CAST('2147483648' AS INT) ==> fails: out of that type's range
        CAST('1e999' AS DOUBLE) ==> fails: out of that type's range",
    );
}

#[test]
fn a_cast_reads_text_as_people_write_it() {
    check(
        "CAST(' +003.0 ' AS INT) ==> 3
        CAST('1.2E3' AS BIGINT) ==> 1200
        CAST('3d' AS DOUBLE) ==> fails: with no unit
        CAST('1,5' AS DOUBLE) ==> fails: it has a comma
        CAST(' 9.995' AS DECIMAL(4, 2)) ==> 10.00
        CAST('9.995' AS DECIMAL(3, 2)) ==> fails: too many digits before the point
        CAST('t' AS BOOLEAN) AND CAST(' Yes' AS BOOLEAN) AND CAST('1' AS BOOLEAN) AND CAST('ON' AS BOOLEAN) ==> TRUE
        CAST('f' AS BOOLEAN) OR CAST('No' AS BOOLEAN) OR CAST('0' AS BOOLEAN) OR CAST('off' AS BOOLEAN) ==> FALSE
        CAST('maybe' AS BOOLEAN) ==> fails: not a BOOLEAN
        CAST('' AS BOOLEAN) ==> fails: not a BOOLEAN
        CAST('20240301' AS DATE) ==> '2024-03-01'
        CAST('2024/3/1' AS DATE) ==> '2024-03-01'
        CAST('2024-03-01 00:00:00' AS DATE) ==> '2024-03-01'
        CAST('01/03/2024' AS DATE) ==> fails: with the year first
        CAST('0000-00-00' AS DATE) ==> fails: no such date
        CAST('2100-02-29T10:00' AS TIMESTAMP) ==> fails: no such date
        CAST('20240301T103005Z' AS TIMESTAMP) ==> '2024-03-01T10:30:05'
        CAST('2024-03-01 9:30:05,25 +01' AS TIMESTAMP) ==> '2024-03-01T08:30:05.250'
        CAST('2024-07-01T12:00 Europe/Oslo' AS TIMESTAMP) ==> '2024-07-01T10:00'
        CAST('10:00:00+02:00' AS TIME) ==> '08:00'
        CAST('10:00 PM' AS TIME) ==> fails: 24-hour clock
        CAST('10:60' AS TIME) ==> fails: not a TIME",
    );
}

#[test]
fn a_time_as_text_keeps_its_milliseconds() {
    check(
        r#"CAST(CAST('10:00:00.001' AS TIME) AS STRING) ==> '10:00:00.001'
        CAST(CAST('10:00:05' AS TIME) AS STRING) ==> '10:00:05'
        CAST(CAST('10:00:00' AS TIME) AS STRING) ==> '10:00'
        TO_JSON_STRING(ARRAY[CAST('10:00:05.12' AS TIME)]) ==> '["10:00:05.120"]'"#,
    );
}

#[test]
fn the_last_day_works_in_every_zone() {
    check(
        "FORMAT_TIMESTAMP('9999-12-31T23:59:59.999', 'EEE yyyy-MM-dd HH:mm:ss.SSS z') ==> 'Fri 9999-12-31 23:59:59.999 GMT'
        FORMAT_TIMESTAMP('9999-12-31T23:59', 'yyyy-MM-dd HH:mm z', 'America/New_York') ==> '9999-12-31 18:59 EST'
        FORMAT_TIMESTAMP('9999-12-31T23:59', 'EEE yyyy-MM-dd HH:mm XXX', 'Australia/Sydney') ==> 'Sat 10000-01-01 10:59 +11:00'
        FORMAT_DATE('9999-12-31', 'yyyy-DDD') ==> '9999-365'
        STRINGTOTIMESTAMP('9999-12-31 23:59:59', 'yyyy-MM-dd HH:mm:ss') ==> 253402300799000
        STRINGTOTIMESTAMP('9999-12-31 23:59:59', 'yyyy-MM-dd HH:mm:ss', 'US/Pacific') ==> 253402329599000
        PARSE_DATE('Fri 9999-12-31', 'EEE yyyy-MM-dd') ==> FROM_DAYS(2932896)
        CAST(CONVERT_TZ('9999-12-31T23:00', 'UTC', 'Europe/Oslo') AS STRING) ==> '+10000-01-01T00:00:00.000'
        CONVERT_TZ('9999-12-31T23:00', 'Asia/Tokyo', 'UTC') ==> '9999-12-31T14:00'
        UNIX_TIMESTAMP('9999-12-31T23:59:59-01:00') ==> 253402304399000
        FORMAT_TIMESTAMP('0001-01-01T12:00', 'yyyy-MM-dd', '-05:00') ==> '0001-01-01'
        DATEADD(DAYS, 1, '9999-12-30') ==> '9999-12-31'
        DATEADD(DAYS, 1, '9999-12-31') ==> fails: years 1 to 9999
        DATESUB(DAYS, 1, '0001-01-01') ==> fails: years 1 to 9999
        TIMESTAMPADD(DAYS, 2147483647, '2024') ==> fails: years 1 to 9999
        FROM_UNIXTIME(1709251200123456) ==> fails: years 1 to 9999
        FROM_DAYS(20260302) ==> fails: years 1 to 9999",
    );
}

#[test]
fn no_pattern_reads_an_impossible_time() {
    check(
        "PARSE_DATE('2024-02-29', 'yyyy-MM-dd') ==> '2024-02-29'
        PARSE_TIMESTAMP('31.04.2024 10', 'dd.MM.yyyy HH') ==> fails: not a time
        STRINGTODATE('1900-02-29', 'yyyy-MM-dd') ==> fails: not a time
        STRINGTOTIMESTAMP('2023-366', 'yyyy-DDD') ==> fails: not a time
        PARSE_DATE('2024-060 03', 'yyyy-DDD MM') ==> fails: not a time
        PARSE_DATE('2024 53', 'YYYY w') ==> fails: not a time
        PARSE_DATE('2022 53', 'YYYY w') ==> '2022-12-25'
        PARSE_DATE('20240-01-01', 'yyyy-MM-dd') ==> fails: years 1 to 9999
        PARSE_TIME('02:00 PM', 'HH:mm a') ==> fails: not a time",
    );
}

#[test]
fn an_abbreviation_picks_its_pass_of_a_repeated_hour() {
    check(
        "PARSE_TIMESTAMP('2021-11-07 01:30 PDT', 'yyyy-MM-dd HH:mm z') ==> '2021-11-07T08:30'
        PARSE_TIMESTAMP('2021-11-07 01:30 PST', 'yyyy-MM-dd HH:mm z') ==> '2021-11-07T09:30'
        PARSE_TIMESTAMP('2021-11-07 01:30 Eastern Standard Time', 'yyyy-MM-dd HH:mm zzzz') ==> '2021-11-07T06:30'
        PARSE_TIMESTAMP('2024-10-27 02:30 CEST', 'yyyy-MM-dd HH:mm z') ==> '2024-10-27T00:30'
        PARSE_TIMESTAMP('2024-10-27 02:30', 'yyyy-MM-dd HH:mm', 'CET') ==> '2024-10-27T01:30'
        CAST('2024-04-07 02:30 AEST' AS TIMESTAMP) ==> '2024-04-06T16:30'",
    );
}

#[test]
fn every_function_counts_whole_characters() {
    check(
        "LEN('a😀b') ==> 3
        SUBSTRING('a😀b', 2, 1) ==> '😀'
        SUBSTRING('a😀b', -2) ==> '😀b'
        INSTR('😀😀b', 'b') ==> 3
        INSTR('😀a😀', '😀', -2) ==> 1
        LPAD('😀', 3, '🙂') ==> '🙂🙂😀'
        RPAD('😀😀', 1, 'x') ==> '😀'
        MASK('a1', '😀', '🙂', NULL, NULL) ==> '🙂1'
        MASK_KEEP_LEFT('😀😀', 1) ==> '😀-'
        MASK_RIGHT('a😀', 1) ==> 'a-'",
    );
}

#[test]
fn no_part_of_a_text_is_lost() {
    check(
        "SPLIT_TO_MAP('t=YQ==;u=', ';', '=') ==> MAP('t' := 'YQ==', 'u' := '')
        URL_EXTRACT_HOST('https://my_shop.example.com/a') ==> 'my_shop.example.com'
        URL_EXTRACT_PORT('http://my_db:5432') ==> 5432
        URL_EXTRACT_HOST('https://blåbær.example/100%?a=b|c') ==> 'blåbær.example'
        URL_EXTRACT_PARAMETER('/?f={a|b}&off=5%', 'f') ==> '{a|b}'",
    );
}
