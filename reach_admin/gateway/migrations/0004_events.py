from django.db import migrations

# The lock lasts until the commit, so numbers become visible in order and a cursor passes over nothing.
# It is one for all streams because a group commit takes them in any order.
ADD = """
CREATE FUNCTION reach_event_add(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    added bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('reach_event'));
    INSERT INTO reach_event (stream, number, digest, type, expires_at, sealed)
    SELECT given->>'stream', coalesce(max(number), 0) + 1, given->>'digest', given->>'type',
        now() + make_interval(secs => (given->'keep')::float8), (given->>'sealed')::bytea
    FROM reach_event WHERE stream = given->>'stream'
    ON CONFLICT (stream, digest) DO NOTHING RETURNING number INTO added;
    RETURN json_build_object('number', added);
END $$;
"""


class Migration(migrations.Migration):
    dependencies = [("gateway", "0003_results_flows_events")]
    operations = [migrations.RunSQL([ADD])]
