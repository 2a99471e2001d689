"""The functions that agents' SQL may call. None reads a table, a file or a setting, or changes state."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SYNTAX = _names("""
    against all and any array as asymmetric between by case conflict cube distinct div else escape except
    exists filter first from glob group grouping having ilike in index intersect interval is join key
    lateral like limit match materialized next not offset on or over overlaps regexp returning rlike
    rollup row select set sets some symmetric then to union update using value values varying when where
    xor zone
""")
"""Words that come before a bracket without being a call."""

REPEATABLE = _names("""
    any_value array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every
    group_concat max min mode percentile_cont percentile_disc regr_intercept regr_r2 regr_slope std stddev
    stddev_pop stddev_samp string_agg sum total var_pop var_samp variance

    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number

    cast coalesce convert greatest if ifnull iif isnull least nullif num_nonnulls num_nulls typeof
    pg_typeof binary bit char character dec decimal float money numeric nvarchar timestamptz varchar xml

    abs acos asin atan atan2 cbrt ceil ceiling cos cot degrees exp floor gcd lcm ln log log10 log2 mod pi
    pow power radians round sign sin sqrt tan trunc truncate width_bucket

    ascii bit_length btrim char_length character_length chr concat concat_ws convert_from convert_to
    decode elt encode field find_in_set format from_base64 hex initcap instr lcase left length locate
    lower lpad ltrim md5 mid octet_length overlay position printf quote regexp_count regexp_instr
    regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table
    regexp_substr repeat replace reverse right rpad rtrim sha1 sha2 sha256 split_part starts_with
    string_to_array strpos substr substring substring_index to_base64 to_hex translate trim ucase unhex
    unicode upper

    adddate addtime convert_tz date date_add date_bin date_format date_part date_sub date_trunc datediff
    datetime day dayname dayofmonth dayofweek dayofyear extract from_unixtime hour isfinite julianday
    justify_interval last_day make_date make_interval make_time make_timestamp make_timestamptz makedate
    minute month monthname quarter sec_to_time second str_to_date strftime subdate time time_format
    time_to_sec timediff timestamp timestampadd timestampdiff timezone to_char to_date to_days to_number
    to_timestamp unix_timestamp unixepoch week weekday weekofyear year yearweek daterange int4range
    int8range numrange tsrange tstzrange

    array_append array_cat array_length array_lower array_position array_prepend array_remove
    array_replace array_to_string array_upper cardinality generate_series generate_subscripts unnest

    array_to_json json json_agg json_array json_array_elements json_array_elements_text json_array_length
    json_arrayagg json_build_array json_build_object json_contains json_contains_path json_each
    json_each_text json_extract json_extract_path json_extract_path_text json_group_array
    json_group_object json_insert json_keys json_length json_merge_patch json_object json_object_agg
    json_object_keys json_objectagg json_patch json_query json_quote json_remove json_replace json_set
    json_tree json_type json_typeof json_unquote json_valid json_value jsonb_agg jsonb_array_elements
    jsonb_array_elements_text jsonb_array_length jsonb_build_array jsonb_build_object jsonb_each
    jsonb_each_text jsonb_extract_path jsonb_extract_path_text jsonb_insert jsonb_object_agg
    jsonb_object_keys jsonb_path_exists jsonb_path_query jsonb_path_query_array jsonb_path_query_first
    jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_typeof row_to_json to_json to_jsonb

    phraseto_tsquery plainto_tsquery to_tsquery to_tsvector ts_headline ts_rank ts_rank_cd
    websearch_to_tsquery
""")

CHANGING = _names("""
    age clock_timestamp curdate current_date current_time current_timestamp curtime gen_random_uuid
    localtime localtimestamp now rand random randomblob statement_timestamp sysdate transaction_timestamp
    utc_date utc_time utc_timestamp uuid uuidv4 uuidv7
""")
"""These give another answer each time."""

CLOCK_BY_DEFAULT = _names("date datetime julianday strftime time unix_timestamp unixepoch")
"""These read the clock when they are given no time."""

ALLOWED = REPEATABLE | CHANGING
