CREATE SEQUENCE reach_ledger_id;

CREATE TABLE reach_ledger (
    id bigint NOT NULL DEFAULT nextval('reach_ledger_id'),
    at timestamptz NOT NULL,
    call_id uuid,
    event text NOT NULL,
    actor text NOT NULL,
    status text,
    team text,
    owner text,
    connector text,
    facts text NOT NULL,
    mac bytea NOT NULL,
    PRIMARY KEY (id, at)
) PARTITION BY RANGE (at);

CREATE INDEX reach_ledger_call ON reach_ledger (call_id) WHERE call_id IS NOT NULL;
CREATE INDEX reach_ledger_change ON reach_ledger (id) WHERE call_id IS NULL;
-- Inbound events can outnumber changes and sign-ins by far.
CREATE INDEX reach_ledger_by_people ON reach_ledger (id) WHERE call_id IS NULL AND event NOT LIKE 'event.%';
CREATE INDEX reach_ledger_subject ON reach_ledger (substring(facts, '"subject":"([^"]{1,200})"'), id)
    WHERE call_id IS NULL;

CREATE FUNCTION reach_ledger_refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the ledger is append-only: % is refused', TG_OP;
END $$;

-- Statement triggers are not inherited, so the parent and every partition gets its own.
CREATE FUNCTION reach_ledger_protect(ledger_table text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON %I '
        'FOR EACH STATEMENT EXECUTE FUNCTION reach_ledger_refuse()', ledger_table);
END $$;

-- Catches a month whose partition is missing, so that no call fails for it.
CREATE TABLE reach_ledger_default PARTITION OF reach_ledger DEFAULT;
SELECT reach_ledger_protect('reach_ledger'), reach_ledger_protect('reach_ledger_default');

-- Runs with its owner's rights, so that a runtime role that does not own the ledger can call it.
CREATE FUNCTION reach_ledger_make_partitions() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path FROM CURRENT SET timezone = 'UTC' AS $$
DECLARE
    first_day timestamptz;
    partition text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('reach_ledger_make_partitions'));
    FOR ahead IN 0..3 LOOP
        first_day := date_trunc('month', now()) + make_interval(months => ahead);
        partition := 'reach_ledger_' || to_char(first_day, 'YYYY_MM');
        CONTINUE WHEN to_regclass(partition) IS NOT NULL;
        BEGIN
            -- Attaching a finished table does not block inserts, as CREATE ... PARTITION OF would.
            EXECUTE format('CREATE TABLE %I (LIKE reach_ledger INCLUDING DEFAULTS)', partition);
            PERFORM reach_ledger_protect(partition);
            EXECUTE format('ALTER TABLE reach_ledger ATTACH PARTITION %I FOR VALUES FROM (%L) TO (%L)',
                partition, first_day, first_day + interval '1 month');
        EXCEPTION WHEN check_violation THEN
            NULL;  -- This month's entries began in the default partition, and stay there.
        END;
    END LOOP;
END $$;

SELECT reach_ledger_make_partitions();

CREATE FUNCTION reach_record(batch json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH given AS MATERIALIZED (
        SELECT nextval('reach_ledger_id') AS id, sent.*, fact.*
        FROM json_to_recordset(batch) AS sent (facts text, mac text, body text, exact text, terms text[]),
            json_to_record(sent.facts::json) AS fact (
                at timestamptz, call uuid, event text, actor text, status text, error text, team text,
                owner text, agent text, connector text, operation text, effect text, trace uuid,
                session text, parent uuid, purpose text, ms float8)
    ), entries AS (
        INSERT INTO reach_ledger (id, at, call_id, event, actor, status, team, owner, connector, facts, mac)
        SELECT id, at, call, event, actor, status, team, owner, connector, facts, decode(mac, 'hex') FROM given
    ), bodies AS (
        INSERT INTO reach_ledger_body (entry_id, text, exact) SELECT id, body, decode(exact, 'hex') FROM given
    )
    INSERT INTO reach_call AS known (id, at, status, error, team, owner, agent, connector, operation, effect,
        trace_id, session_id, parent_id, purpose, ms, terms)
    SELECT call, at, status, error, team, owner, agent, connector, operation, effect,
        trace, session, parent, purpose, ms, terms
    FROM given WHERE call IS NOT NULL AND status IS NOT NULL
    ON CONFLICT (id) DO UPDATE SET
        status = excluded.status,
        error = excluded.error,
        ms = coalesce(excluded.ms, known.ms),
        terms = CASE WHEN excluded.terms <@ known.terms THEN known.terms
            ELSE ARRAY(SELECT DISTINCT unnest(known.terms || excluded.terms)) END;
END $$;
