-- Unlogged: losing these in a crash only refills the buckets and frees the slots.
CREATE UNLOGGED TABLE reach_bucket (name text PRIMARY KEY, tokens float8 NOT NULL, at timestamptz NOT NULL);

CREATE UNLOGGED TABLE reach_slots (
    name text,
    holder text,
    held integer NOT NULL,
    wanted integer NOT NULL,
    until timestamptz NOT NULL,
    PRIMARY KEY (name, holder)
);

-- Leases up to `wanted` tokens from a bucket, and says how long it is until the next one.
CREATE FUNCTION reach_take_tokens(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    rate float8 := given->'rate';
    burst float8 := given->'burst';
    available float8;
    granted integer;
BEGIN
    INSERT INTO reach_bucket AS bucket VALUES (given->>'name', burst, clock_timestamp())
    ON CONFLICT (name) DO UPDATE SET at = clock_timestamp(),
        tokens = least(burst, bucket.tokens + rate * greatest(0, extract(epoch FROM clock_timestamp() - bucket.at)))
    RETURNING tokens INTO available;
    granted := least(floor(available), (given->'wanted')::integer);
    UPDATE reach_bucket SET tokens = available - granted WHERE name = given->>'name';
    RETURN json_build_array(granted, greatest(0, 1 - (available - granted)) / rate);
END $$;

-- How many of a connector's slots this process may use. It keeps those that it cannot yet give back
-- (`kept`), yields down to an even share while others want theirs, and gets spare ones only if nobody does.
CREATE FUNCTION reach_share_slots(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    cap integer := given->'cap';
    asked integer := given->'wanted';
    had integer;
    holders integer;
    share integer;
    others_hold integer;
    others_want integer;
    others_could_use integer;
    allowed integer;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended('reach_slots ' || (given->>'name'), 0));
    DELETE FROM reach_slots WHERE name = given->>'name' AND until < clock_timestamp();
    DELETE FROM reach_slots WHERE name = given->>'name' AND holder = given->>'holder' RETURNING held INTO had;
    SELECT count(*) + 1 INTO holders FROM reach_slots WHERE name = given->>'name' AND wanted > 0;
    share := cap / holders;
    SELECT coalesce(sum(held), 0), coalesce(sum(least(wanted, greatest(share, 1))), 0),
        coalesce(sum(greatest(held, wanted)), 0)
    INTO others_hold, others_want, others_could_use FROM reach_slots WHERE name = given->>'name';
    -- With fewer slots than processes, one that has none goes before one that has just had its turn.
    share := greatest(share, cap - others_want, CASE WHEN coalesce(had, 0) = 0 THEN 1 END);
    allowed := greatest(0, least(asked, share, cap - others_hold));
    allowed := greatest(allowed, least(asked + (given->'spare')::integer, cap - others_could_use));
    IF asked > 0 OR allowed > 0 OR (given->'kept')::integer > 0 THEN
        INSERT INTO reach_slots VALUES (given->>'name', given->>'holder', greatest(allowed, (given->'kept')::integer),
            asked, clock_timestamp() + make_interval(secs => (given->'seconds')::float8));
    END IF;
    RETURN to_json(allowed);
END $$;

-- Counts a call in its session, and answers with the seconds to wait, if any, and the session's person.
CREATE FUNCTION reach_touch_session(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    touched reach_session;
BEGIN
    DELETE FROM reach_session WHERE name = given->>'name' AND expires_at <= now();
    INSERT INTO reach_session AS known (name, agent, sealed_person, expires_at, minute_began_at, calls_this_minute)
    VALUES (given->>'name', given->>'agent', decode(given->>'person', 'hex'),
        now() + make_interval(secs => (given->'ttl')::float8), now(), 1)
    ON CONFLICT (name) DO UPDATE SET
        sealed_person = coalesce(known.sealed_person, excluded.sealed_person),
        expires_at = excluded.expires_at,
        minute_began_at = CASE WHEN known.minute_began_at > now() - interval '1 minute'
            THEN known.minute_began_at ELSE now() END,
        calls_this_minute = CASE WHEN known.minute_began_at > now() - interval '1 minute'
            THEN known.calls_this_minute + 1 ELSE 1 END
    RETURNING * INTO touched;
    RETURN json_build_array(
        CASE WHEN touched.calls_this_minute > (given->'per_minute')::integer
            THEN extract(epoch FROM touched.minute_began_at + interval '1 minute' - now()) END,
        encode(touched.sealed_person, 'hex'));
END $$;

ALTER TABLE reach_session_value ADD FOREIGN KEY (session) REFERENCES reach_session ON DELETE CASCADE;
